"""For everything that the daemon does, a private repository is the person's repository."""

import pytest

from tests.support.host import until
from tests.work.landing.support import Checkout

pytestmark = pytest.mark.slow


def test_an_agent_lands_from_it_and_the_person_sees_its_branch(crew, own):
    shop, started = crew.shop, crew.spawn("ann", mode="unattended", prompt="Go")
    ann = Checkout(own, started["worktree"])
    assert "rhizo-worktrees" in ann.git("rev-parse", "--git-dir")
    own("daemon", "restart")
    own("lock", "file:a", "--agent-name", "bob")
    found = own.client("cy", cwd=str(ann.path)).call("lock.conflicts", paths=["a"])
    assert [each["project"] for each in found] == ["shop"]
    call = crew.shell_of(started).call

    def land():
        return call("land.wait", id=call("land.submit")["id"], timeout=60)

    def report(kind):
        event = {"kind": kind, "session": crew.starts[-1]["id"], "cwd": str(ann.path)}
        call("harness.event", harness="pi", event=event)

    ann.commit({"b": "ann"})
    report("turn_end")
    until(lambda: shop.git("rev-parse", "rhizo/ann") == ann.head, "the branch to be exported")
    moved = shop.commit({"c": "person"})
    report("turn_start")
    until(lambda: ann.git("rev-parse", "main") == moved, "the agent to see main")

    shop.commit({"b": "person", ".codex/config.toml": ""})
    outcome = land()
    assert outcome["state"] == "conflict" and "resolve b, and commit" in outcome["detail"]
    ann.commit({"b": "both"})
    assert land()["state"] == "landed" and shop.read("b") == "both"
    assert ann.git("rev-parse", "main") == shop.tip

    last = ann.commit({"d": "unlanded"})
    assert "not landed" in own("stop", "ann", "--clean").text
    assert shop.git("rev-parse", "rhizo/ann") == last
    own("spawn", "ann")
    last = ann.commit({"e": "unlanded"})
    own("stop", "ann")
    assert shop.git("rev-parse", "rhizo/ann") == last
    shop.git("merge", "rhizo/ann")
    own("clean")
    assert (
        not ann.path.exists()
        and shop.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    )
