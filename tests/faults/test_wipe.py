from tests.bus.coordination.support import await_notice
from tests.support.host import send


def test_after_a_wipe_agents_return_holders_are_told_and_tokens_still_rise(new_host):
    host = new_host(RHIZO_HEARTBEAT_TTL="3")
    holder = host.agent("holder", "backend", owner=host.owner())
    before = holder.call("lock.acquire", name="db", ttl=3600)["fencing_token"]
    listener = host.listen("listener")

    host.redis().flushall()

    host.await_row("holder", status="ACTIVE", tags=["backend", "default"])
    host.await_row("listener", status="ACTIVE")
    assert "Redis lost its data" in await_notice(holder)
    assert host.agent("next").call("lock.acquire", name="db")["fencing_token"] > before
    send(holder, "listener", "still here?")
    assert listener.finish().json["body"] == "still here?"
