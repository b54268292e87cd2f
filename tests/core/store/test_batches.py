"""The task that sends every batch, on a real server, with a link that is made to misbehave."""

import pytest
import trio

from rhizod.core.store._remote_link import RemoteLink
from rhizod.core.store.scripts import Script
from rhizod.core.store.server import Server
from tests.support.servers import RedisServer


@pytest.fixture
async def server(nursery):
    with RedisServer() as running:
        server = Server(running.url, cluster=False)
        nursery.start_soon(server.run_batches)
        await server.execute("PING")
        yield server


async def test_a_fault_in_the_link_costs_one_try(server, monkeypatch, caplog):
    async def fail_once(*arguments):
        monkeypatch.undo()
        raise TypeError

    monkeypatch.setattr(RemoteLink, "exchange", fail_once)
    with trio.fail_after(60):
        assert await server.execute("ECHO", "served") == b"served"
    assert caplog.messages == ["a batch failed"]


async def test_a_script_rings_although_its_caller_was_cancelled(server, monkeypatch):
    script, exchange, caller = Script("store/join"), RemoteLink.exchange, trio.CancelScope()
    await server.execute("SCRIPT", "LOAD", script.source)

    async def cancel_and_exchange(*arguments):
        caller.cancel()
        await exchange(*arguments)

    monkeypatch.setattr(RemoteLink, "exchange", cancel_and_exchange)
    keys = ["s:call", *script.keys_in("s:")]
    arguments = ['{"fingerprint": "f", "ttl": 1}', "request", "daemon", "boot", "bell", "s:", 1, 0]
    with trio.fail_after(60), server.doorbell.listening("s:", ["anything"]) as rung:
        with caller:
            await server.evaluate(script, "s:", *keys, *arguments)
        await rung.wait()
    assert caller.cancelled_caught
