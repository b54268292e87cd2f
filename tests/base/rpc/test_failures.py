"""A handler that fails, in whatever way, costs its own call and nothing else."""

import sys

import pytest
import trio

from rhizod.base.rpc import registry
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Params, method
from tests.base.rpc.support import ask, client_of


class Misbehave(Params):
    how: str


async def in_a_child_task():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.to_thread.run_sync, lambda: 1 / 0)


async def misbehave(caller, params: Misbehave) -> object:
    match params.how:
        case "raise":
            raise KeyError("bug")
        case "exit":
            sys.exit(1)
        case "recurse":
            return await misbehave(caller, params)
        case "group":
            await in_a_child_task()
        case "bad result":
            return object()
        case "bad error":
            raise Refused("no", "No.", detail=object())
    return "fine"


@pytest.mark.parametrize("kind", [{}, {"ordered": True}, {"waits": True}], ids=str)
async def test_each_failure_is_an_internal_error(nursery, monkeypatch, caplog, kind):
    monkeypatch.setitem(registry.METHODS, "client", {})
    method("misbehave", **kind)(misbehave)
    client = await client_of(nursery, lambda connection: connection.serve(None))
    async with client:
        for how in ("raise", "exit", "recurse", "group", "bad result", "bad error"):
            assert (await ask(client, "misbehave", how=how))["error"]["code"] == -32603, how
            assert (await ask(client, "misbehave", how="well"))["result"] == "fine"
    assert len(caplog.records) == 6
