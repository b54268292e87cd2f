"""A gate that exits with 127 is named as the cause, by the task and by `now`."""

import pytest

from tests.support.attention import await_item
from tests.work.landing.support import Shop
from tests.work.tasks.support import task_when, worker_in

pytestmark = pytest.mark.slow

CAUSE = "failed with exit code 127, which means that a program was not found"


def working_on_a_task(rhizo, **settings):
    shop = Shop(rhizo, {"check": "true"}, **settings)
    rhizo.cwd = shop.path
    ann, worktree = worker_in(shop, "ann")
    rhizo.call("task.create", id="t", target="ann")
    ann.takes("t")
    return ann, worktree


def test_when_its_holder_cannot_complete_the_task(rhizo, refused):
    ann, _ = working_on_a_task(rhizo, gate_command="no-such-program", land_branch=None)
    with refused("gate_failed"):
        ann.call("task.complete", id="t")
    ann.call("task.yield", id="t")
    assert f"`no-such-program` {CAUSE}" in task_when(rhizo, "t", stage="stalled")["stalled"]
    await_item(rhizo, "stalled", CAUSE)


def test_when_the_branch_cannot_run_it_either(rhizo):
    ann, worktree = working_on_a_task(rhizo, gate_command="no-such-program")
    worktree.commit({"a": "ann\n"})
    ann.call("land.wait", id=ann.call("land.submit", task="t")["id"])
    await_item(rhizo, "broken", CAUSE)
    assert CAUSE in task_when(rhizo, "t", stage="landing")["history"][-1]["text"]


def test_when_only_the_change_cannot_run_it(rhizo):
    ann, worktree = working_on_a_task(rhizo, gate_command="sh check", gate_retries=0)
    for number in range(3):
        worktree.commit({"check": f"no-such-program {number}"})
        ann.call("land.wait", id=ann.call("land.submit", task="t")["id"])
    stalled = task_when(rhizo, "t", stage="stalled")["stalled"]
    assert "failed to land 3 times" in stalled and CAUSE in stalled
    await_item(rhizo, "stalled", CAUSE)
