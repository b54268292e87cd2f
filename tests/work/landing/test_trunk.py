"""What was taken off the branch stays off, and what was submitted is never lost."""

import pytest

from tests.work.landing.support import HeldGate, Shop

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(rhizo):
    """Its last commit has a secret beside a wanted change."""
    shop = Shop(rhizo)
    shop.commit({"secret": "hunter2\n", "b": "wanted\n"}, "Configure")
    return shop


def amend_the_secret_away(shop):
    leaked = shop.tip
    shop.git("rm", "--quiet", "secret")
    shop.git("commit", "--amend", "--no-edit")
    return leaked


def has_secret(shop):
    return bool(shop.git("log", "--format=%H", "main", "--", "secret"))


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_secret_that_is_amended_away_after_a_submission_stays_away(rhizo, shop, is_purged):
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.write({"a": "ann\n"})
    ann.git("commit", "-am", "Mine", "--author", "Ann <ann@example.com>")
    landing = ann.submit({"more": ""}, reviewer="bob")
    amend_the_secret_away(shop)
    if is_purged:
        shop.git("reflog", "expire", "--expire=now", "--all")
        shop.git("gc", "--quiet", "--prune=now")
    bob.call("land.approve", id=landing["id"])
    assert "Copies of its own commits" in ann.outcome(landing)["detail"]
    assert not has_secret(shop) and (shop.read("a"), shop.read("b")) == ("ann\n", "wanted\n")
    assert shop.git("log", "--author=ann@", "--format=%s") == "Mine"
    assert ann.head == landing["commit"]

    assert ann.land({"a": "ann again\n"})["state"] == "landed"
    assert not has_secret(shop) and shop.git("log", "--format=%s").count("Mine") == 1


@pytest.mark.parametrize("catch_up", [["merge", "--no-edit", "main"], ["rebase", "main"]])
def test_it_stays_away_although_the_author_merges_or_rebases(shop, catch_up):
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    amend_the_secret_away(shop)
    ann.git(*catch_up)
    assert ann.read("secret") and ann.land()["state"] == "landed"
    assert not has_secret(shop) and shop.read("a") == "ann\n"


def test_on_a_conflict_the_author_is_told_a_way_that_leaves_it_out(rhizo, shop):
    ann = shop.author("ann")
    ann.commit({"secret": "hunter3\n", "a": "ann\n"})
    amend_the_secret_away(shop)
    conflict = ann.land()
    assert (conflict["state"], conflict["files"]) == ("conflict", ["secret"])
    rhizo.shell(conflict["detail"].split("`")[1], cwd=ann.path, code=1)
    ann.git("rm", "secret")
    ann.git("commit", "--no-edit")
    assert ann.land()["tip"] == ann.head and not has_secret(shop)


def test_a_change_that_only_a_merge_commit_has_is_not_dropped_in_silence(shop):
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    amend_the_secret_away(shop)
    ann.git("merge", "--no-commit", "main")
    ann.commit({"in-the-merge": "x\n"})
    assert ann.land()["files"] == ["in-the-merge"]


def test_a_landing_that_the_person_reset_comes_back_only_on_purpose(rhizo):
    shop = Shop(rhizo)
    ann, tip = shop.author("ann"), shop.tip
    ann.write({"a": "ann\n"})
    ann.git("commit", "-am", "Unwanted", "--date", "2020-01-01")
    ann.land()
    bob = shop.author("bob")
    shop.git("reset", "--hard", tip)
    assert bob.land({"b": "bob\n"})["state"] == "landed" and shop.read("a") == "a\n"
    failed = ann.land()
    assert failed["state"] == "failed" and ann.head[:12] in failed["detail"]
    rhizo.shell(failed["detail"].split("`")[1], cwd=ann.path)
    assert ann.land()["state"] == "landed" and shop.read("a") == "ann\n"


def test_an_amend_during_the_gate_is_respected(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    shop.commit({"secret": "hunter2\n", "b": "wanted\n"})
    ann = shop.author("ann")
    landing = ann.submit({"a": "ann\n"})
    gate.await_run()
    amend_the_secret_away(shop)
    gate.release()
    assert ann.outcome(landing)["state"] == "landed" and not has_secret(shop)


def test_commits_that_the_person_moved_off_the_branch_are_never_discarded(rhizo, shop):
    pat, moved = shop.author("pat"), shop.tip
    shop.git("branch", "rhizo/kept")
    shop.git("reset", "--hard", "HEAD~")
    pat.call("task.create", id="t")
    assert "were taken off main" in pat.call("task.claim", id="t")["notes"][0]
    assert rhizo("clean", cwd=shop.path).text == "Nothing to clean." and pat.head == moved


@pytest.mark.parametrize("kind", ["large", "in a folder that is then renamed"])
def test_a_rebase_does_not_disguise_it(rhizo, kind):
    text = "".join(f"setting {number}\n" for number in range(30))
    shop = Shop(rhizo, {"conf/app": text})
    secrets = "".join(f"hunter2 {n}\n" for n in range(200_000 if kind == "large" else 1))
    shop.commit({"conf/app": text + secrets, "b": "wanted\n"}, "Configure")
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    shop.write({"conf/app": text})
    shop.git("commit", "--all", "--amend", "--no-edit")
    if kind != "large":
        shop.git("mv", "conf", "config")
        shop.commit({"config/app": text.replace("setting 0", "first")})
    ann.git("rebase", "main")
    assert ann.land()["state"] == "landed"
    assert not shop.git("grep", "-l", "hunter2", "main", check=False)


def test_an_author_who_has_amended_the_removed_commit_is_asked(shop):
    ann = shop.author("ann")
    ann.write({"a": "ann\n"})
    ann.git("commit", "--all", "--amend", "--no-edit")
    amend_the_secret_away(shop)
    assert "would bring back its changes to: b, secret." in ann.land()["detail"]
    ann.git("rm", "secret")
    ann.git("commit", "--amend", "--no-edit", "--reset-author", "--date=2020-01-01")
    assert ann.land()["state"] == "landed" and not has_secret(shop)


def test_a_commit_that_only_resembles_a_removed_one_lands(rhizo):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    for checkout, name in ((shop, "one"), (ann, "two")):
        checkout.write({f"{name}/index.html": f"{name}\n"})
        checkout.git("add", name)
        checkout.git("commit", "--message", "Add a page", "--date", "2020-01-01T00:00:00Z")
    shop.git("reset", "--hard", "HEAD~")
    assert ann.land()["tip"] == ann.head


def test_it_is_no_part_of_a_review(shop):
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    amend_the_secret_away(shop)
    diff = bob.call("land.diff", id=ann.submit({"a": "ann\n"}, reviewer="bob")["id"])["diff"]
    assert "+ann" in diff and "hunter2" not in diff
    assert cy.land({"unrelated": "cy\n"})["state"] == "landed"


def test_a_secret_in_the_very_first_commit(rhizo):
    shop = Shop(rhizo, {"secret": "hunter2\n"})
    ann, bob = shop.author("ann"), shop.author("bob")
    amend_the_secret_away(shop)
    bob.git("rebase", "main")
    assert ann.land({"a": "ann\n"})["state"] == bob.land({"b": "bob\n"})["state"] == "landed"
    assert not has_secret(shop)


def test_a_submitted_commit_has_a_ref_until_its_landing_ends(rhizo):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    landing = ann.submit({"a": "ann\n"}, reviewer="bob")
    shop.git("worktree", "remove", ann.path)
    shop.git("branch", "-D", "ann")
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "--quiet", "--prune=now")
    bob.call("land.approve", id=landing["id"])
    assert bob.outcome(landing)["tip"] == landing["commit"] == shop.tip
    assert shop.git("for-each-ref", "refs/rhizo") == ""
