"""Agents that have gone cost the living nothing."""

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import kill, send, until


def bury(host, names):
    owner = host.owner()
    with host.client(owner=owner) as client:
        for name in names:
            client.call("agent.open", agent=name)
    kill(owner.pid)
    until(lambda: not host.redis().zscore(host.key("alive"), names[-1]), "their departure")


@pytest.mark.slow
def test_who_shows_only_the_latest_of_the_dead_and_says_so(host, work):
    bury(host, [f"old{n}" for n in range(250)])
    until(lambda: not host.redis().zcard(host.key("alive")))
    bury(host, ["latest"])
    notices = []
    ana = host.agent("ana", on_notice=notices.append)
    names = [row["agent"] for row in ana.call("agent.list")]
    assert len(names) == 51
    assert {"ana", "latest"} <= set(names)
    assert "Left out 201 agents" in notices[-1]

    with work() as scripts:
        Window(host).start()("SessionEnd")
        ana.call("overview.now", here=True)  # as the notifier does after each event
    assert max(scripts) < 400, "nothing that happens often reads them all"

    assert send(ana, "old0")["recipient_status"] == "OFFLINE"
    assert len(ana.call("agent.sweep")["pruned_agents"]) >= 251
    assert [row["agent"] for row in ana.call("agent.list")] == ["ana"]
    assert not host.redis().exists(host.key("offline"))
