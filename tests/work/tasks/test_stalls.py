"""A task that cannot go on says why, to everyone who looks, and only while that is so."""

import pytest

from tests.app.diagnosis.support import altered
from tests.support.attention import await_item, await_nothing, needs
from tests.support.host import kill, until
from tests.work.tasks.support import Worker, task_when


def stages(client):
    return {task["id"]: task["stage"] for task in client.call("task.list")}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_reopened_dependency_blocks_a_reopened_dependant(rhizo, refused, order):
    ana = rhizo.agent("ana")
    ana.call("task.create", id="a")
    ana.call("task.create", id="b", depends_on=["a"])
    for method, names in (("complete", "ab"), ("reopen", order)):
        for name in names:
            ana.call(f"task.{method}", id=name)
    assert stages(ana) == {"a": "ready", "b": "blocked"}
    with refused("task_blocked"):
        ana.call("task.claim", id="b")


def test_work_under_way_outlasts_the_reopening_of_its_dependency_until_it_is_given_up(rhizo):
    ana = rhizo.agent("ana")
    ana.call("task.create", id="a")
    ana.call("task.create", id="b", depends_on=["a"])
    ana.call("task.complete", id="a")
    ana.call("task.claim", id="b")
    ana.call("task.reopen", id="a")
    assert ana.call("task.progress", id="b")["stage"] == "working"
    assert ana.call("task.yield", id="b")["stage"] == "blocked"


def test_a_dependency_that_was_cancelled_on_an_earlier_board_is_an_item(rhizo):
    ana = rhizo.agent("ana")
    ana.call("task.create", id="a")
    ana.call("task.create", id="b", depends_on=["a"])
    for method, name in (("cancel", "a"), ("cancel", "b"), ("reopen", "b")):
        ana.call(f"task.{method}", id=name)
    (item,) = needs(rhizo, "stalled")
    assert "'b' waits for 'a', which was cancelled" in item["text"]
    assert "which was cancelled" in rhizo("task", "wait", "--timeout", "0.01", code=1).err
    ana.call("task.edit", id="b", depends_on=[])
    assert not needs(rhizo, "stalled")


def test_a_stall_names_its_cause_and_ends_when_a_worker_appears(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana", "dev")
    lead.call("task.create", id="a", target="@dev")
    lead.call("task.create", id="b", depends_on=["a"])
    lead.call("task.create", id="other")
    ana.takes("a")
    kill(ana.process.pid)
    cause = "ana went away or let its lease run out, and no other agent can take it"
    task_when(lead, "a", stage="stalled", stalled=cause)
    assert cause in await_item(rhizo, "stalled")["text"]
    assert cause in rhizo("task", "list", "--stage", "stalled").out
    for awaited, is_told in (([], True), (["b"], True), (["other"], False)):
        waited = rhizo("task", "wait", *awaited, "--timeout", "0.01", code=1)
        assert waited.err.count(cause) == is_told

    Worker(rhizo, "ben", "dev").takes("a")
    task_when(lead, "a", stage="working", stalled="")
    assert not needs(rhizo, "stalled")


def test_a_script_gets_a_task_that_is_stalled_only_for_lack_of_workers(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana")
    lead.call("task.create", id="a", target="ana")
    ana.takes("a")
    ana.call("task.yield", id="a")
    until(lambda: lead.call("events.recent", kinds=["task.stalled"]), "the stall's event")
    lead.call("task.edit", id="a", target="")
    assert lead.call("task.next")["id"] == "a"


def test_a_sessions_tasks_are_one_item_when_no_agent_is_spawned(own):
    own.spawn(*altered("rhizod.work.tasks.snapshot", "UNWANTED_AFTER", 0.2, "rhizod"))
    own.await_daemon()
    boss = Worker(own, "boss")
    for name in "abc":
        boss.call("task.create", id=name)
    await_item(own, "stalled", "no agent is spawned. Run `rhizoctl spawn`, or edit its --target.")
    assert len(needs(own, "stalled")) == 1
    own.agent("script").call("task.next")
    await_nothing(own)


@pytest.mark.parametrize("target", ["api@devbxo", "a b", "@two words", "a,b", "shop/api", "@"])
def test_a_target_that_can_mean_nobody_is_refused(rhizo, target):
    assert rhizo("task", "create", "a", "--target", target, code=2).err
    rhizo("task", "create", "a", "--target", " <API> ")
    rhizo("task", "edit", "a", "--target", target, code=2)
    assert rhizo.call("task.get", id="a")["target"] == "api"
