"""The person's checkout. Work in the way holds a landing back, and is never touched."""

import shutil

import pytest

from tests.landing.support import HeldGate, Shop
from tests.support.host import has_ended, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("landed", "mine", "staged"),
    [
        ({"a": "ann\n"}, {"a": "mine\n"}, False),
        ({"a": "ann\n"}, {"a": "mine\n"}, True),
        ({"a": None}, {"a": "mine\n"}, False),
        ({"new": "ann\n"}, {"new": "mine\n"}, False),
        ({"x.log": "ann\n"}, {"x.log": "ignored\n"}, False),
        ({"x.log/file": "ann\n"}, {"x.log": "ignored, where a folder is wanted\n"}, False),
        ({"dir": "ann\n"}, {"dir/x.log": "ignored, where a file is wanted\n"}, False),
    ],
)
def test_a_file_in_the_way_blocks_it_until_it_has_gone(rhizo, landed, mine, staged):
    shop = Shop(rhizo, {".gitignore": "*.log\n"})
    ann, tip = shop.author("ann"), shop.tip
    shop.write(mine)
    if staged:
        shop.git("add", *mine)
    landing = ann.submit(landed)
    ((name, text),) = mine.items()
    assert f": {name}." in ann.blocked(landing)
    assert (shop.tip, shop.read(name)) == (tip, text)
    shop.git("stash", "--all")
    assert ann.outcome(landing)["tip"] == shop.tip
    assert shop.git("status", "-s") == ""


def once_main_has_moved(shop, script):
    hook = shop.path / ".git/hooks/reference-transaction"
    hook.write_text(
        f'#!/bin/sh\n[ $1 = committed ] && grep -q refs/heads/main || exit 0\nrm "$0"\n{script}\n'
    )
    hook.chmod(0o755)


@pytest.mark.parametrize("landed", [{"new": "ann\n"}, {"a": "ann\n"}, {"a": None, "a2/x": "\n"}])
def test_an_old_index_that_a_racing_commit_wrote_back_does_not_undo_it(rhizo, landed):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    shop.write({"b": "staged\n"})
    shop.git("add", "b")
    shutil.copy(shop.path / ".git/index", shop.path / ".git/as-read")
    once_main_has_moved(shop, "mv .git/as-read .git/index")
    assert ann.land(landed)["state"] == "landed"
    assert not (shop.path / ".git/as-read").exists()
    assert shop.git("status", "-s") == "M  b"


def test_such_an_index_is_mended_after_a_crash_too(own):
    shop = Shop(own)
    ann = shop.author("ann")
    shutil.copy(shop.path / ".git/index", shop.path / ".git/as-read")
    once_main_has_moved(shop, f"kill -9 {(pid := own.status['pid'])}; mv .git/as-read .git/index")
    ann.commit({"new": "ann\n"})
    own("land", "--no-wait", "--agent-name=ann", cwd=ann.path, code=None)
    until(lambda: has_ended(pid), "the daemon to be killed")
    own("daemon", "start")
    assert ann.outcome(ann.call("land.list")[0])["state"] == "landed"
    assert shop.git("status", "-s") == ""


def test_a_revert_that_the_person_stages_at_once_is_left_alone(rhizo):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    once_main_has_moved(shop, "git revert --no-commit HEAD")
    assert ann.land({"a": "ann\n", "new": "ann\n"})["state"] == "landed"
    assert shop.git("status", "-s").splitlines() == ["M  a", "D  new"]


def test_other_work_stays_and_a_blocked_landing_holds_up_no_other(rhizo):
    gate = HeldGate(rhizo)
    gate.release()
    shop = Shop(rhizo, {"dir/file": "", "touched": ""}, gate_command=gate.command)
    ann, bob = shop.author("ann"), shop.author("bob")
    shop.write({"a": "unstaged\n", "b": "staged\n", "untracked": "", "touched": ""})
    shop.git("add", "b")
    held = ann.submit({"a": "ann\n"})
    ann.blocked(held)
    shutil.rmtree(bob.path / "dir")
    assert bob.land({"dir": "now a file\n", "touched": "bob\n"})["state"] == "landed"
    assert shop.git("status", "-s").split() == ["M", "a", "M", "b", "??", "untracked"]
    assert (shop.read("a"), shop.read("dir"), len(gate.pids)) == ("unstaged\n", "now a file\n", 2)
    assert ann.call("land.cancel", id=held["id"])["state"] == "cancelled"


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        (["rebase", "--exec", "false", "HEAD~"], ["rebase", "--abort"]),
        (["merge", "--no-ff", "--no-commit", "side"], ["merge", "--abort"]),
        (["bisect", "start", "HEAD", "HEAD~2"], ["bisect", "reset"]),
    ],
)
def test_it_waits_for_a_rebase_merge_or_bisect_of_the_branch(rhizo, begin, end):
    shop = Shop(rhizo)
    shop.author("side").commit({"side": ""})
    shop.commit({"one": ""})
    tip, ann = shop.commit({"two": ""}), shop.author("ann")
    shop.git(*begin, check=False)
    landing = ann.submit({"a": "ann\n"})
    assert f"A {begin[0]} on main is in progress in {shop.path}" in ann.blocked(landing)
    assert shop.tip == tip
    shop.git(*end)
    assert ann.outcome(landing)["tip"] == shop.head


def test_it_waits_for_the_persons_own_git_command(rhizo):
    shop = Shop(rhizo)
    ann, lock = shop.author("ann"), shop.path / ".git/index.lock"
    lock.touch()
    landing = ann.submit({"a": "ann\n"})
    assert "index.lock" in ann.blocked(landing)
    lock.unlink()
    assert ann.outcome(landing)["tip"] == shop.head


def test_files_that_followed_before_a_power_cut_are_not_in_the_way(rhizo):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    shop.git("read-tree", "-m", "-u", "HEAD", ann.commit({"a": "ann\n", "b": None, "new": ""}))
    assert ann.land()["tip"] == shop.head
    assert shop.git("status", "-s") == ""


def test_a_move_that_has_begun_finishes_although_the_daemon_dies(own):
    shop = Shop(own)
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    hook = shop.path / ".git/hooks/reference-transaction"
    hook.write_text(
        f'#!/bin/sh\ngrep -q refs/heads/main && [ "$1" = prepared ] || exit 0\n'
        f"kill -9 {own.status['pid']}; sleep 0.5\n"
    )
    hook.chmod(0o755)
    assert own("land", "--json", cwd=ann.path).json["tip"] == shop.tip == ann.head
    assert (shop.git("status", "-s"), shop.git("reflog", "main").count("rhizo: land_")) == ("", 1)
