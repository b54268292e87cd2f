"""A connection is freed as it closes, because full garbage collections are too rare to rely on."""

import gc
import weakref

import trio
import trio.testing

from tests.base.rpc.support import ask, client_of


async def test_a_closed_connection_needs_no_collector(nursery):
    served, ended = weakref.WeakSet(), trio.Event()

    async def serve(connection):
        served.add(connection)
        await connection.serve(None)
        ended.set()

    client = await client_of(nursery, serve)
    gc.disable()
    try:
        async with client:
            assert await ask(client, "rpc.nothing")
            assert len(served) == 1
        await ended.wait()
        await trio.testing.wait_all_tasks_blocked()
        assert not served
    finally:
        gc.enable()
