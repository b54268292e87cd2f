"""A connection is freed as it closes. The collector's full passes are too rare to rely on."""

import gc
import tempfile
import weakref
from pathlib import Path

import trio
import trio.testing

from rhizod.rpc.server import Server


async def test_a_closed_connection_needs_no_collector(nursery):
    served, ended = weakref.WeakSet(), trio.Event()

    async def serve(connection):
        served.add(connection)
        await connection.serve(None)
        ended.set()

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        await Server(path := Path(folder, "socket"), serve, 4096, 8).listen(nursery)
        client = await trio.open_unix_socket(path)
    gc.disable()
    try:
        async with client:
            await client.send_all(b'{"jsonrpc": "2.0", "id": 1, "method": "rpc.nothing"}\n')
            assert await client.receive_some()
            assert len(served) == 1
        await ended.wait()
        await trio.testing.wait_all_tasks_blocked()
        assert not served
    finally:
        gc.enable()
