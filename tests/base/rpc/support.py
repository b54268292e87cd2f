"""The RPC server alone, inside the test's own process."""

import json
import tempfile
from pathlib import Path

import trio

from rhizod.base.rpc.server import Server
from tests.support.wire import request


async def client_of(nursery, serve):
    """A stream to a new server, which gives each connection to `serve`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "socket")
        await Server(path, serve, 4096, 8).listen(nursery)
        return await trio.open_unix_socket(path)


async def ask(client, method, **params):
    await client.send_all(json.dumps(request(method, **params)).encode() + b"\n")
    return json.loads(await client.receive_some())
