"""Task boards, and work that is under way at an upgrade."""

import pytest

from tests.support.host import kill, until
from tests.upgrade.everything import assert_kept
from tests.upgrade.released import upgrade
from tests.work.landing.support import Checkout, Shop
from tests.work.spawning.conftest import Crew
from tests.work.tasks.support import Worker, after_a_pass, task_when, worker_in


def upgrade_keeping_tasks(host, client):
    """Upgrade, check that every field of every task is kept, and return the tasks' stages."""
    before = [client.call("task.get", id=each["id"]) for each in client.call("task.list")]
    upgrade(host)
    assert {each["id"] for each in client.call("task.list")} == {each["id"] for each in before}
    stages = {}
    for old in before:
        new = client.call("task.get", id=old["id"])
        if old.pop("stalled", ""):  # the wording is new
            assert new["stalled"]
        assert_kept(old, new, old["id"])
        stages[old["id"]] = new["stage"]
    return stages


def test_every_task_keeps_its_fields_and_its_state(own, released):
    released.start_on(own)
    lead, ann = own.agent("lead"), own.agent("ann", owner=own.owner())
    for id in ("done", "held", "waiting"):
        fields = {"title": f"Title of {id}", "spec": f"Spec of\n{id}", "deliverable": "A file"}
        lead.call("task.create", id=id, target="bob" if id == "waiting" else "ann", **fields)
    lead.call("task.create", id="blocked", depends_on=["done", "held"])
    for number in range(60):  # more than are migrated at once
        lead.call("task.create", id=f"later-{number}", depends_on=["blocked"])
    ann.call("task.claim", id="done")
    ann.call("task.complete", id="done")
    ann.call("task.claim", id="held", lease=3600)
    ann.call("task.progress", id="held", progress="Halfway", lease=3600)

    stages = upgrade_keeping_tasks(own, lead)
    assert [stages[id] for id in ("done", "held", "blocked")] == ["completed", "working", "blocked"]
    assert ann.call("task.complete", id="held")["unblocked"] == ["blocked"]
    own("task", "wait", "done", "held")

    bob = Worker(own, "bob")
    if released.release == "format-1":  # it had no dispatch, so its tasks may be out of date
        after_a_pass(lead, bob, "marker")
        assert lead.call("task.get", id="waiting")["stage"] == "stalled"
        lead.call("task.reopen", id="waiting")
    assert "Spec of" in bob.takes("waiting")


def test_cancelled_and_stalled_tasks_and_a_paused_project_stay_so(own, format_2):
    lead = format_2.start_on(own).agent("lead")
    bob = Worker(own, "bob")
    lead.call("task.create", id="cancelled")
    lead.call("task.create", id="stalled", target="bob")
    lead.call("task.cancel", id="cancelled")
    bob.takes("stalled")
    bob.call("task.yield", id="stalled")
    bob.rests()
    until(lambda: lead.call("task.get", id="stalled")["stalled"], "the task to stall")
    own("pause", "--all")

    assert upgrade_keeping_tasks(own, lead) == {"cancelled": "cancelled", "stalled": "stalled"}
    assert "cancelled" in own("task", "wait", code=1).err
    assert own.row("bob")["condition"] == "paused"
    own.call("agent.unpause")
    after_a_pass(lead, bob, "marker")
    lead.call("task.reopen", id="stalled")
    bob.takes("stalled")


@pytest.mark.parametrize("author_leaves", ["never", "before", "after"])
def test_a_task_in_review_goes_to_nobody_else_and_is_completed_on_approval(
    own, format_2, author_leaves
):
    shop = Shop(format_2.start_on(own))
    own.cwd, owner = shop.path, own.owner()
    lead, ann = own.agent("lead"), shop.author("ann")
    ann.client = own.agent("ann", cwd=str(ann.path), owner=owner)
    lead.call("task.create", id="t", target="@backend")
    ann.client.call("task.claim", id="t")
    ann.commit({"a": "ann\n"})
    landing = ann.client.call("land.submit", task="t", reviewer="human")
    until(lambda: lead.call("land.list")[0]["state"] == "in_review", "the review")
    if author_leaves == "before":
        kill(owner.pid)
        task_when(lead, "t", lease=None)

    upgrade(own)
    if author_leaves == "after":
        kill(owner.pid)
        task_when(lead, "t", lease=None)
    bob, _ = worker_in(shop, "bob", "backend")
    after_a_pass(lead, bob, "marker")
    task = lead.call("task.get", id="t")
    assert (task["stage"], task["landing"], task["holders"]) == (
        "in_review",
        landing["id"],
        ["ann"],
    )

    own("--agent-name=pat", "land", "approve", landing["id"])
    assert task_when(lead, "t", state="COMPLETED")["commit"] == shop.tip
    assert shop.read("a") == "ann\n"


def test_a_spawned_agent_goes_on_with_its_task_and_lands_it(own, format_2):
    crew = Crew(format_2.start_on(own))
    try:
        lead = own.agent("lead")
        lead.call("task.create", id="t", spec="Change a")
        lead.call("task.create", id="next", depends_on=["t"], target="nobody")
        ann = Checkout(own, crew.spawn("ann", task="t")["worktree"])
        crew.await_harness("ann", "pi")
        ann.commit({"a": "ann\n"})
        ann.write({"b": "uncommitted\n"})

        assert upgrade_keeping_tasks(own, lead)["next"] == "blocked"
        crew.await_harness("ann", "pi")
        assert lead.call("task.get", id="t")["owner"] == "ann"
        finish = "git commit -qam More && rhizoctl land --task t"
        crew.make("pi", "sh", f"export PATH={own.env['PATH']}; {finish}")
        assert task_when(lead, "t", state="COMPLETED")["commit"] == crew.shop.tip
        assert (crew.shop.read("a"), crew.shop.read("b")) == ("ann\n", "uncommitted\n")
        assert lead.call("task.get", id="next")["state"] == "QUEUED"
        assert len(crew.starts) == 1
    finally:
        own("stop", "--all")
