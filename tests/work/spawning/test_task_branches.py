"""Each of a spawned agent's tasks has a branch, and rework returns to it."""

import pytest

from tests.support.host import until
from tests.work.spawning.test_worktrees import spawned


def begin(shell, task_id):
    shell.call("task.create", id=task_id, target="nobody")
    shell.call("task.claim", id=task_id)


def branches(crew):
    return crew.shop.git("for-each-ref", "--format=%(refname:short)", "refs/heads/rhizo").split()


@pytest.mark.parametrize("mode", [None, "unattended"])
def test_landed_branches_go_and_rework_finds_its_branch_and_uncommitted_files(crew, mode):
    ann, shell = spawned(crew, prompt="Wait", mode=mode)
    begin(shell, "landed")
    ann.commit({"one": ""})
    assert (
        shell.call("land.wait", id=shell.call("land.submit", task="landed")["id"])["state"]
        == "landed"
    )

    begin(shell, "left")
    ann.git("switch", "--create", "my-feature")  # as models do
    ann.commit({"two": ""})
    head = ann.head
    ann.write({"scratch": "notes"})
    shell.call("task.yield", id="left")

    begin(shell, "next")
    assert ann.head == crew.shop.tip and not ann.git("status", "--short")
    until(lambda: branches(crew) == ["rhizo/ann", "rhizo/ann-left", "rhizo/ann-next"])
    shell.call("task.yield", id="next")

    shell.call("task.claim", id="left")
    assert (ann.git("branch", "--show-current"), ann.head) == ("rhizo/ann-left", head)
    assert ann.git("status", "--short") == "?? scratch"
    head = ann.commit({"scratch": "notes"})
    shell.call("task.yield", id="left")
    shell.call("task.claim", id="next")
    assert crew.shop.git("rev-parse", "rhizo/ann-left") == head


@pytest.mark.parametrize(("operation", "mode"), [("rebase", "unattended"), ("merge", None)])
def test_an_operation_that_was_left_midway_is_kept_and_does_not_hold_up_the_next_task(
    crew, own, operation, mode
):
    ann, shell = spawned(crew, prompt="Wait", mode=mode)
    begin(shell, "stuck")
    ann.commit({"a": "ann\n"})
    head = ann.head
    crew.shop.commit({"a": "main\n"})
    own.shell(f"git {operation} {crew.shop.tip}", 1, cwd=ann.path)
    ann.write({"a": "half resolved\n"})
    shell.call("task.yield", id="stuck")

    begin(shell, "next")
    assert ann.head == crew.shop.tip
    assert ann.git("status").splitlines() == [
        "On branch rhizo/ann-next",
        "nothing to commit, working tree clean",
    ]
    assert crew.shop.git("rev-parse", "rhizo/ann-stuck") == head
    assert crew.shop.git("show", "rhizo/ann-stuck-unfinished:a") == "half resolved"


def test_with_context_keep_tasks_share_a_branch(crew):
    ann, shell = spawned(crew, prompt="Wait", context="keep")
    begin(shell, "one")
    assert ann.git("branch", "--show-current") == "rhizo/ann"


def test_a_task_that_returns_from_another_agent_brings_that_work(crew):
    ann, anns = spawned(crew, prompt="Wait")
    bob, bobs = spawned(crew, "bob", prompt="Wait")
    begin(anns, "shared")
    ann.commit({"one": ""})
    anns.call("task.yield", id="shared")
    bobs.call("task.claim", id="shared")
    head = bob.commit({"two": ""})
    bobs.call("task.yield", id="shared")
    anns.call("task.claim", id="shared")
    assert ann.head == head and (ann.path / "one").exists()
