"""Mended work goes to the same pull request, on top of its head, whatever each side has done."""

import pytest

from tests.support.host import until
from tests.work.landing.support import HeldGate
from tests.work.upstream.support import PULL_REQUESTS, Shop


@pytest.fixture(autouse=True)
def nothing_is_forced(github):
    yield
    assert not any(each.is_forced for each in github.pushes)


def amend(author, files):
    author.write(files)
    author.git("add", "--all")
    author.git("commit", "--quiet", "--amend", "--no-edit")


def sent_back(shop, pull):
    pull.review("ann", "CHANGES_REQUESTED", "Again, please.")
    shop.sync()


def test_amends_and_rebases_keep_what_a_reviewer_did_and_never_stall_the_task(own, github):
    shop = Shop(own, github, gate_command="test ! -e bad", **PULL_REQUESTS)
    shop.person.call("task.create", id="orders")
    (bob := shop.author("bob")).call("task.claim", id="orders")
    _, pull = shop.opened(bob, {"orders": "1\n", "extra": "x\n"}, task="orders")
    pull.push({"extra": None, "notes": "n\n"})

    for number, before in enumerate(("nothing", "rebase", "their rebase", "their merge"), 2):
        github.colleague_pushes({f"theirs-{number}": "t\n"})
        if before.startswith("their"):
            pull.update_branch(before.split()[1])
        sent_back(shop, pull)
        if before == "rebase":
            bob.git("rebase", "--quiet", "origin/main")
        head = pull.head
        amend(bob, {"orders": f"{number}\n"})
        assert shop.opened(bob, task="orders")[1] is pull
        assert pull.changed == ["notes", "orders"]
        assert pull.files["orders"].strip() == str(number)
        assert github.origin.contains(pull.head, head)
    assert len(github.pulls) == 1


def test_a_conflict_with_the_upstream_is_resolved_by_a_rebase(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = shop.author("bob")
    landing, pull = shop.opened(bob, {"a": "ours\n"})
    github.colleague_pushes({"a": "theirs\n", "c": "c\n"})
    shop.sync()
    assert (bob.now(landing)["state"], bob.now(landing)["files"]) == ("conflict", ["a"])

    bob.git("reset", "--quiet", "--hard", "origin/main")
    assert shop.opened(bob, {"a": "both\n"})[1] is pull
    assert (pull.has_conflict, pull.changed) == (False, ["a"])


def test_a_conflict_with_a_reviewer_names_the_branch_to_merge(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = shop.author("bob")
    _, pull = shop.opened(bob, {"a": "ours\n"})
    pull.push({"a": "the reviewer's\n"})
    sent_back(shop, pull)

    conflict = bob.land({"a": "ours again\n"})
    assert (conflict["state"], conflict["files"]) == ("conflict", ["a"])
    command = conflict["detail"].split("`")[1].split()
    bob.git(*command[1:], check=False)
    bob.commit({"a": "agreed\n"})
    assert shop.opened(bob)[1].head == bob.head


def test_what_a_reviewer_pushes_during_the_gate_is_checked_too(own, github):
    gate = HeldGate(own)
    shop = Shop(
        own,
        github,
        gate_command=f"test ! -e slow || {{ {gate.command}; }}; test ! -e bad",
        **PULL_REQUESTS,
    )
    bob = shop.author("bob")
    first, pull = shop.opened(bob, {"one": "1\n"})
    second = bob.submit({"slow": ""})
    gate.await_run()
    head = pull.push({"bad": ""})
    gate.release()

    assert bob.outcome(second)["state"] == "failed"
    assert (pull.head, bob.now(first)["state"]) == (head, "in_review")


def test_a_later_landing_takes_the_place_of_an_open_one(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    own.env["GIT_AUTHOR_DATE"] = "2026-01-02T03:04:05Z"  # so only their files tell commits apart
    shop.person.call("task.create", id="orders")
    (bob := shop.author("bob")).call("task.claim", id="orders")
    first, pull = shop.opened(bob, {"one": "1\n"}, task="orders")
    second, _ = shop.opened(bob, {"two": "2\n"})
    assert (bob.now(first)["state"], second["task"]) == ("cancelled", "orders")

    bob.git("checkout", "--quiet", "-b", "apart", "origin/main")
    shop.opened(bob, {"three": "3\n"}, task="orders")
    assert pull.changed == ["one", "three", "two"]


def test_an_amend_on_another_branch_replaces_the_earlier_work(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    shop.person.call("task.create", id="orders")
    (bob := shop.author("bob")).call("task.claim", id="orders")
    _, pull = shop.opened(bob, {"orders": "1\n", "extra": "x\n"}, task="orders")

    bob.git("checkout", "--quiet", "-b", "apart")
    amend(bob, {"orders": "2\n", "extra": None})
    shop.opened(bob, task="orders")
    assert (pull.changed, pull.files["orders"].strip()) == (["orders"], "2")


def test_a_branch_that_is_used_again_gets_a_new_pull_request(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = shop.author("bob")
    _, pull = shop.opened(bob, {"one": "1\n"})
    bob.git("reset", "--quiet", "--hard", "origin/main")
    assert (shop.opened(bob, {"two": "2\n"})[1].changed, pull.changed) == (["two"], ["one"])


def test_work_that_is_pushed_just_after_the_merge_is_not_lost(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = shop.author("bob")
    _, pull = shop.opened(bob, {"one": "1\n"})
    sent_back(shop, pull)
    github.on("push", lambda: pull.merge("squash"))
    late, _ = shop.opened(bob, {"two": "2\n"})
    shop.sync()

    assert github.pull(2).changed == ["two"]
    until(lambda: bob.now(late)["url"] == github.pull(2).url, "it to be in a new pull request")


def test_the_same_commit_again_is_not_sent_back_for_the_same_failure(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = shop.author("bob")
    first, pull = shop.opened(bob, {"one": "1\n"})
    pull.fail_check("tests", "E   assert 1 == 2")
    shop.sync()
    assert "> E   assert 1 == 2" in bob.now(first)["detail"]

    again, _ = shop.opened(bob)
    shop.sync()
    assert (bob.now(again)["state"], len(github.pushes)) == ("in_review", 1)
    assert "tests" in bob.now(again)["blocked"]


def test_work_begun_afresh_removes_nothing_from_the_pull_request(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    shop.person.call("task.create", id="orders")
    _, pull = shop.opened(shop.author("bob"), {"a": "bob's\n", "b": "bob's\n"}, task="orders")
    sent_back(shop, pull)

    (cleo := shop.author("cleo")).commit({"a": "bob's\n", "c": "cleo's\n"}, "Begin again")
    shop.opened(cleo, task="orders")
    assert pull.changed == ["a", "b", "c"]


def test_a_pull_request_without_a_task_is_mended_from_any_branch_that_has_it(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    _, pull = shop.opened(shop.author("bob"), {"one": "1\n"})
    sent_back(shop, pull)

    (cleo := shop.author("cleo")).git("merge", "--quiet", f"origin/{pull.branch}")
    assert shop.opened(cleo, {"one": "2\n"})[1] is pull


def test_a_correction_that_fails_sends_its_task_back_and_a_merge_still_completes_it(own, github):
    gate = HeldGate(own)
    command = f"test ! -e slow || {{ {gate.command}; }}; test ! -e bad"
    shop = Shop(own, github, gate_command=command, **PULL_REQUESTS)
    shop.person.call("task.create", id="orders")
    bob = shop.author("bob")
    _, pull = shop.opened(bob, {"one": "1\n"}, task="orders")

    assert bob.land({"bad": ""}, task="orders")["state"] == "failed"
    shop.sync()
    assert shop.person.call("task.get", id="orders")["stage"] == "ready"

    bob.submit({"slow": ""}, task="orders")
    gate.await_run()
    pull.merge("squash")
    shop.sync()
    assert shop.person.call("task.get", id="orders")["stage"] == "completed"
