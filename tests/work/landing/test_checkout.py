"""The person's checkout. Work in the way holds a landing back, and is never touched."""

import shutil

import pytest

from tests.support.host import has_ended, until
from tests.work.landing.moves import add_filter, on_update_of_main, ref_formats, script
from tests.work.landing.support import HeldGate, Shop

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


@pytest.mark.parametrize("landed", [{"new": "ann\n"}, {"a": "ann\n"}, {"a": None, "a2/x": "\n"}])
def test_an_old_index_that_a_racing_commit_wrote_back_does_not_undo_it(rhizo, landed):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    shop.write({"b": "staged\n"})
    shop.git("add", "b")
    shutil.copy(shop.path / ".git/index", shop.path / ".git/as-read")
    on_update_of_main(shop, "committed", "mv .git/as-read .git/index")
    assert ann.land(landed)["state"] == "landed"
    assert not (shop.path / ".git/as-read").exists()
    assert shop.git("status", "-s") == "M  b"


def test_such_an_index_is_mended_after_a_crash_too(own):
    shop = Shop(own)
    ann = shop.author("ann")
    shutil.copy(shop.path / ".git/index", shop.path / ".git/as-read")
    on_update_of_main(
        shop, "committed", f"kill -9 {(pid := own.status['pid'])}; mv .git/as-read .git/index"
    )
    ann.commit({"new": "ann\n"})
    own("land", "--no-wait", "--agent-name=ann", cwd=ann.path, code=None)
    until(lambda: has_ended(pid), "the daemon to be killed")
    own("daemon", "start")
    assert ann.outcome(ann.call("land.list")[0])["state"] == "landed"
    assert shop.git("status", "-s") == ""


def test_a_revert_that_the_person_stages_at_once_is_left_alone(rhizo):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    on_update_of_main(shop, "committed", "git revert --no-commit HEAD")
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


def held_until(file):
    """Shell code that waits for a file, and makes another to say that it is waiting."""
    return f"touch {file}.waiting; until [ -e {file} ]; do sleep 0.02; done"


def await_hold(file):
    until(file.with_suffix(".waiting").exists, "the script to be reached")


def test_a_filter_that_fails_leaves_the_checkout_whole_and_it_then_lands(rhizo):
    shop, repaired = Shop(rhizo), rhizo.folder / "repaired"
    ann, before = shop.author("ann"), shop.tip
    add_filter(shop, f"[ $PWD != {shop.path} -o -e {repaired} ] && cat")
    landing = ann.submit({"a": "ann\n", "b": None, "c.big": "big\n", "d": "d\n"})
    assert "smudge filter f failed" in ann.blocked(landing)
    assert (shop.tip, shop.git("status", "-s")) == (before, "")
    repaired.touch()
    assert ann.outcome(landing)["tip"] == shop.tip
    assert (shop.read("c.big"), shop.git("status", "-s")) == ("big\n", "")


@ref_formats
def test_another_agent_commits_during_a_slow_move(rhizo, init):
    shop, go_on = Shop(rhizo, init=init), rhizo.folder / "go-on"
    ann, bob = shop.author("ann"), shop.author("bob")
    add_filter(shop, f"[ $PWD != {shop.path} ] || {{ {held_until(go_on)}; }}; cat")
    landing = ann.submit({"c.big": "big\n"})
    await_hold(go_on)
    try:
        bob.commit({"b": "bob\n"})
    finally:
        go_on.touch()
    assert ann.outcome(landing)["tip"] == shop.tip


def test_a_landing_that_is_cancelled_during_a_slow_move_leaves_nothing(rhizo):
    shop, never = Shop(rhizo), rhizo.folder / "never"
    ann, before = shop.author("ann"), shop.tip
    add_filter(shop, f"[ $PWD != {shop.path} ] || {{ {held_until(never)}; }}; cat")
    landing = ann.submit({"a": "ann\n", "c.big": "big\n"})
    await_hold(never)
    assert ann.call("land.cancel", id=landing["id"])["state"] == "cancelled"
    assert (shop.tip, shop.git("status", "-s")) == (before, "")
    assert not (shop.path / ".git/rhizo-move").exists()


def test_it_waits_for_a_commit_that_has_read_the_index_and_stalled(rhizo):
    shop, go_on = Shop(rhizo), rhizo.folder / "go-on"
    ann = shop.author("ann")
    shop.write({"b": "mine\n"})
    shop.git("add", "b")
    # Git runs this after it has read the index, and before it locks that.
    stall = script(rhizo.folder / "stall", held_until(go_on))
    shop.git("config", "alias.save", "commit -m Mine")
    commit = rhizo.spawn("git", "-c", f"core.fsmonitor={stall}", "save", cwd=shop.path)
    await_hold(go_on)
    landing = ann.submit({"a": "ann\n"})
    try:
        assert "`git commit` (process " in ann.blocked(landing)
    finally:
        go_on.touch()
    commit.finish()
    assert ann.outcome(landing)["tip"] == shop.tip
    assert (shop.read("a"), shop.read("b"), shop.git("status", "-s")) == ("ann\n", "mine\n", "")


def test_it_does_not_wait_for_a_git_command_that_only_reads(rhizo):
    shop = Shop(rhizo)
    reader = rhizo.spawn("git", "cat-file", "--batch", cwd=shop.path)
    assert shop.author("ann").land({"a": "ann\n"})["tip"] == shop.tip
    assert reader.poll() is None


@ref_formats
@pytest.mark.parametrize("operation", ["cherry-pick", "revert"])
def test_it_waits_for_a_cherry_pick_or_revert(rhizo, init, operation):
    shop = Shop(rhizo, init=init)
    first = shop.commit({"b": "one\n"})
    tip, ann = shop.commit({"b": "two\n"}), shop.author("ann")
    shop.git(operation, first, check=False)
    shop.git("add", "b")
    landing = ann.submit({"a": "ann\n"})
    assert f"A {operation} on main is in progress" in ann.blocked(landing)
    assert shop.tip == tip
    shop.git(operation, "--abort")
    assert ann.outcome(landing)["tip"] == shop.head


def test_a_branch_that_is_checked_out_nowhere_needs_no_discovery_of_the_repository(rhizo):
    shop = Shop(rhizo, init=["--separate-git-dir", rhizo.folder / "elsewhere"])
    shop.git("config", "--global", "safe.bareRepository", "explicit")
    shop.git("switch", "--detach")
    assert shop.author("ann").land({"a": "ann\n"})["tip"] == shop.tip
    assert shop.read("a") == "a\n"


def land_until_killed(shop, author, state, others=""):
    """Submit a landing, and kill the daemon when the update of main reaches `state`."""
    pid, submitted = shop.host.status["pid"], shop.host.folder / "submitted"
    on_update_of_main(shop, state, f"{held_until(submitted)}; kill -9 {pid} {others}")
    author.submit({"a": "ann\n", "b": None, "new": "ann\n"})
    submitted.touch()
    until(lambda: has_ended(pid), "the daemon to be killed")


def cut_the_power_during_a_move(shop, author):
    """The files have moved, and the index and the branch are locked."""
    land_until_killed(shop, author, "prepared", others="0")


@ref_formats
def test_it_lands_after_a_power_cut_during_the_move(own, init):
    shop = Shop(own, init=init)
    cut_the_power_during_a_move(shop, ann := shop.author("ann"))
    own("daemon", "start")
    assert ann.outcome(ann.call("land.list")[0])["tip"] == shop.tip == ann.head
    assert shop.git("status", "-s") == ""


def test_a_move_is_undone_although_its_landing_was_cancelled_first(own):
    shop = Shop(own)
    before = shop.tip
    cut_the_power_during_a_move(shop, ann := shop.author("ann"))
    (lock := shop.path / ".git/index.lock").unlink(missing_ok=True)
    lock.write_text("another program's")
    own("daemon", "start")
    (landing,) = ann.call("land.list")
    assert "cannot be undone yet" in ann.blocked(landing)
    assert ann.call("land.cancel", id=landing["id"])["state"] == "cancelled"
    lock.unlink()
    until(lambda: not (shop.path / ".git/rhizo-move").exists(), "the move to be undone")
    assert (shop.tip, shop.git("status", "-s")) == (before, "")


def test_a_landing_that_the_person_resets_before_a_restart_does_not_land_again(own):
    shop = Shop(own)
    ann, before = shop.author("ann"), shop.tip
    land_until_killed(shop, ann, "committed")
    shop.git("reset", "--hard", before)
    own("daemon", "start")
    assert "been on main before" in ann.outcome(ann.call("land.list")[0])["detail"]
    assert shop.tip == before
