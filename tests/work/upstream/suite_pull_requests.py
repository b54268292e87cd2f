"""A landing's way through a pull request, with the real gh."""

import pytest

from tests.support.host import until
from tests.work.landing.support import HeldGate, add_hook
from tests.work.upstream.support import PULL_REQUESTS, Shop


def task(shop, task_id):
    return shop.person.call("task.get", id=task_id)


def items(shop):
    return [each["text"] for each in shop.person.call("overview.now")["needs_you"]]


def claimed(shop, name, task_id, **fields):
    shop.person.call("task.create", id=task_id, **fields)
    (author := shop.author(name)).call("task.claim", id=task_id)
    return author


def test_a_task_goes_out_with_its_result_and_verdict_and_lands_when_merged(own, github):
    shop = Shop(own, github, gate_command="test ! -e bad", **PULL_REQUESTS)
    ann = claimed(shop, "ann", "orders", title="Add orders", spec="Keep them in a list.")
    start = shop.head

    assert ann.land({"bad": ""})["state"] == "failed"
    assert not github.pushes
    ann.commit({"bad": None, "orders": "1\n"})
    printed = own(
        "land",
        "--task",
        "orders",
        "--result",
        "They are in a list.",
        cwd=ann.path,
        env={"RHIZO_AGENT_NAME": "ann"},
    )
    pull = github.pull(1)
    assert pull.url in printed.out
    assert (pull.title, pull.head) == ("Add orders", ann.head)
    assert pull.branch.startswith("rhizo/orders-")
    for text in ("Keep them in a list.", "They are in a list.", "test ! -e bad"):
        assert text in pull.body
    assert (task(shop, "orders")["stage"], task(shop, "orders")["url"]) == ("in_review", pull.url)
    assert not items(shop)

    merge = pull.merge("squash", delete_branch=True)
    assert shop.sync()["tip"] == merge
    assert (task(shop, "orders")["stage"], task(shop, "orders")["commit"]) == ("completed", merge)
    assert shop.head == start
    assert not shop.git(
        "for-each-ref",
        "refs/rhizo/pull-requests",
        "refs/rhizo/landings",
        "refs/remotes/origin/rhizo",
    )


def test_the_path_of_an_imported_plan_is_not_published(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    (plan := own.folder / "private-plan.md").write_text("## Orders\n- [ ] Keep them in a list.\n")
    (imported,) = own("task", "import", plan, "--json", cwd=shop.path).json
    ann = shop.author("ann")
    assert "private-plan.md" in ann.call("task.claim", id=imported["id"])["spec"]
    ann.commit({"orders": "1\n"})
    own("land", "--task", imported["id"], cwd=ann.path, env={"RHIZO_AGENT_NAME": "ann"})
    body = github.pull(1).body
    assert "Keep them in a list." in body and "private-plan" not in body


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_a_branch_goes_on_after_a_merge_which_can_be_reverted(own, github, method):
    shop = Shop(own, github, **PULL_REQUESTS)
    (ann := shop.author("ann")).commit({"one": "1\n"}, "One")
    first, pull = shop.opened(ann, {"two": "2\n", "dropped": "x\n"})
    pull.push({"dropped": None})
    github.colleague_pushes({"theirs": "t\n"})
    pull.merge(method)
    shop.sync()
    assert ann.now(first)["state"] == "landed"

    _, second = shop.opened(ann, {"three": "3\n"})
    assert (second.number, second.changed) == (2, ["three"])
    assert "dropped" not in github.origin.files(second.merge(method))

    shop.person.call("land.revert", id=first["id"])
    assert github.pull(3).changed == ["one", "two"]


def test_work_on_top_of_an_open_pull_request_waits_for_it(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    ann = shop.author("ann")
    _, pull = shop.opened(ann, {"one": "1\n"})
    ann.git("checkout", "--quiet", "-b", "next")
    stacked = ann.submit({"two": "2\n"})
    until(lambda: pull.url in ann.blocked(stacked), "it to wait for the first")

    pull.merge("squash")
    shop.sync()
    assert github.pull(2).changed == ["two"]


def test_stacked_work_neither_blocks_a_mend_nor_brings_back_a_closed_pull_request(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    for name in ("orders", "prices"):
        shop.person.call("task.create", id=name)
    ann = shop.author("ann")
    _, pull = shop.opened(ann, {"orders": "1\n"}, task="orders")
    ann.blocked(stacked := ann.submit({"prices": "1\n"}, task="prices"))
    pull.fail_check()
    shop.sync()

    mend = ann.land({"orders": "2\n"}, task="orders")
    assert (mend["state"], pull.branch in mend["detail"]) == ("failed", True)
    pull.close()
    shop.sync()
    assert "was closed" in ann.outcome(stacked)["detail"]
    assert len(github.pushes) == 1


def test_a_new_upstream_does_not_wait_for_pull_requests_to_the_old(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    ann = shop.author("ann")
    landing, _ = shop.opened(ann, {"one": "1\n"})
    github.colleague_pushes({"two": "2\n"}, branch="release/next")
    shop.write(
        {".rhizo.toml": shop.read(".rhizo.toml").replace("origin/main", "origin/release/next")}
    )
    shop.trust()
    [item] = items(shop)
    assert landing["id"] in item

    shop.person.call("land.cancel", id=landing["id"])
    shop.sync()
    assert shop.opened(ann)[1].base == "release/next"


def test_a_closed_pull_request_stalls_its_task_even_during_rework(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    ann = claimed(shop, "ann", "orders")
    _, pull = shop.opened(ann, {"orders": "1\n"}, task="orders")
    pull.fail_check()
    shop.sync()
    pull.close()
    shop.sync()

    assert [each["state"] for each in ann.call("land.list")] == ["failed", "rejected"]
    ann.call("task.yield", id="orders")
    assert "its pull request was closed" in task(shop, "orders")["stalled"]

    shop.person.call("task.reopen", id="orders", note="Try again")
    ann.call("task.claim", id="orders")
    assert shop.opened(ann, task="orders")[1].number == 2


def test_a_merge_during_rework_completes_only_the_revision_that_was_submitted(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    for name, stage in (("kept", "completed"), ("edited", "working")):
        _, pull = shop.opened(claimed(shop, name, name), {name: "1\n"}, task=name)
        pull.fail_check()
        shop.sync()
        if name == "edited":
            shop.person.call("task.edit", id=name, spec="And more.")
        pull.pass_check()
        pull.merge("squash")
        shop.sync()
        assert task(shop, name)["stage"] == stage


def test_a_force_push_gives_open_work_a_new_pull_request(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    clean = github.tip
    github.colleague_pushes({"secret": "hunter2\n"})
    shop.sync()
    ann = shop.author("ann")
    landing, old = shop.opened(ann, {"one": "1\n"})

    github.force_push(clean)
    shop.sync()
    new = github.pull(2)
    assert (new.changed, "secret" in new.files) == (["one"], False)
    [item] = items(shop)
    assert old.url in item

    old.close()
    until(lambda: ann.now(landing)["url"] == new.url, "the landing to be in the new one")
    shop.sync()
    assert (ann.now(landing)["state"], items(shop)) == ("in_review", [])
    assert not any(each.is_forced for each in github.pushes)


def test_nothing_is_pushed_that_was_checked_on_a_removed_commit(own, github):
    gate = HeldGate(own)
    shop = Shop(own, github, gate_command=gate.command, **PULL_REQUESTS)
    clean = github.tip
    github.colleague_pushes({"secret": "hunter2\n"})
    shop.sync()
    shop.author("ann").submit({"one": "1\n"})
    gate.await_run()
    github.force_push(clean)
    gate.release()

    assert "secret" not in github.pull(1).files
    assert len(github.pushes) == 1


def test_review_and_the_pre_push_hook_come_before_any_push(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    add_hook(shop, "pre-push", 'read ref commit rest; ! git grep AKIA "$commit"')
    ann = shop.author("ann")
    refused = ann.land({"keys": "AKIA123\n"})
    assert refused["state"] == "failed"
    assert "pre-push" in refused["detail"]

    ann.git("reset", "--quiet", "--hard", "origin/main")
    protected = ann.submit({".github/workflows/ci.yml": "on: push\n"})
    shop.sync()
    assert (ann.now(protected)["reviewer"], github.pushes) == ("human", [])
    shop.person.call("land.approve", id=protected["id"])
    until(lambda: ann.now(protected)["url"], "its pull request")
    assert not items(shop)

    github.pull(1).review("ann", "CHANGES_REQUESTED", "These are not the person's words.")
    shop.sync()
    assert (ann.now(protected)["state"], ann.now(protected)["decided_by"]) == ("rejected", None)


def test_checks_that_the_author_cannot_mend_go_to_the_person(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    ann = shop.author("ann")
    landing, pull = shop.opened(ann, {"one": "1\n"})
    _, other = shop.opened(shop.author("bob"), {"two": "2\n"})
    github.check(github.tip, "tests", "FAILURE")
    pull.fail_check("tests")
    other.fail_check("tests")
    shop.sync()
    [item] = items(shop)
    assert all(each in item for each in ("origin/main fails these checks too", pull.url, other.url))

    other.pass_check("tests")
    pull.pass_check("tests")
    pull.check("deploy", "CANCELLED")
    shop.sync()
    [item] = items(shop)
    assert "deploy" in item

    pull.pass_check("deploy")
    shop.sync()
    assert (ann.now(landing)["state"], items(shop)) == ("in_review", [])


def test_only_the_text_of_people_with_write_access_reaches_the_author(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = claimed(shop, "bob", "orders")
    landing, pull = shop.opened(bob, {"orders": "1\n"}, task="orders")
    pull.comment("mallory", "STRANGER one")
    pull.review("rita", "CHANGES_REQUESTED", "STRANGER two")
    pull.comment("ann", "Thanks for this.")
    shop.sync()
    assert bob.now(landing)["state"] == "in_review"
    [need] = shop.person.call("overview.now")["needs_you"]
    assert pull.url in need["text"]
    assert "STRANGER" not in need["text"]
    own("answer", need["id"], "--dismiss", cwd=shop.path)
    assert not items(shop)

    pull.review("ann", "CHANGES_REQUESTED", "Sort them.<!-- HIDDEN -->", [("orders", 1, "Not 1.")])
    pull.reply(pull.threads[0], "mallory", "STRANGER three")
    shop.sync()
    mail = bob.mail("review-feedback")
    assert all(f"> {text}" in mail["body"] for text in ("Thanks for this.", "Sort them.", "Not 1."))
    everything = str([mail, task(shop, "orders"), bob.call("land.list")])
    assert "STRANGER" not in everything
    assert "HIDDEN" not in everything


def test_the_person_sends_back_or_withdraws_from_a_terminal(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    ann = shop.author("ann")
    landing, pull = shop.opened(ann, {"one": "1\n"})
    assert pull.url in own("land", "approve", landing["id"], cwd=shop.path, code=1).err
    shop.person.call("land.reject", id=landing["id"], body="Make it two.")
    assert ann.mail("review-feedback")["body"] == "Make it two."

    mended, same = shop.opened(ann, {"one": "2\n"})
    assert same is pull
    assert pull.url in own("land", "cancel", mended["id"], cwd=shop.path).err
    pull.close()
    shop.sync()
    assert [each["state"] for each in ann.call("land.list")] == ["rejected", "cancelled"]


def test_settings_that_contradict_each_other_are_not_trusted(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    for lines, fix in (
        ('land.via = "Pull Request"', "land.upstream"),
        ('land.upstream = "origin/main"', "land.branch"),
        (
            'land.via = "pull-request"\nland.upstream = "origin/main"\nland.branch = "main"',
            "Remove",
        ),
        ('land.via = "pull-request"\nland.upstream = "main"', "origin/main"),
    ):
        shop.write({".rhizo.toml": lines})
        assert fix in own("config", "trust", cwd=shop.path, code=2).err
    shop.git("checkout", ".rhizo.toml")
    assert shop.sync()["branch"] == "origin/main"


def test_an_agent_takes_another_task_while_its_pull_request_is_open(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    bob = claimed(shop, "bob", "orders")
    shop.person.call("task.create", id="prices")
    _, pull = shop.opened(bob, {"orders": "1\n"}, task="orders")
    until(lambda: task(shop, "orders")["url"], "the task to be in the pull request")

    taken = bob.call("task.next")
    assert (taken["id"], task(shop, "orders")["stage"]) == ("prices", "in_review")
    assert "new branch" in taken["notes"][-1]
    pull.fail_check()
    shop.sync()
    assert "task claim orders" in bob.mail("landing")["body"]
