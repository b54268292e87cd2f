"""A move of the checkout finishes or is undone, whatever stops it and whatever the person does."""

import itertools
import os
import shutil
import time
from unittest.mock import Mock

import pytest

from rhizod.work.landing.move.errors import Blocked
from tests.support.host import until
from tests.work.landing.moves import (
    Moves,
    add_filter,
    contents,
    needs_new_git,
    on_update_of_main,
    ref_formats,
    script,
)
from tests.work.landing.support import Checkout

pytestmark = pytest.mark.slow

# Conditions for `Moves.cut`.
SOME_FILES_MOVED = "[ -e new/deep/file.big ]"
INDEX_REPLACED = "[ ! -e .git/rhizo-move/index.new ]"


@pytest.fixture
def moves(rhizo, monkeypatch):
    return Moves(rhizo, monkeypatch)


def test_every_kind_of_file_follows_and_git_sees_no_edit(moves):
    add_filter(moves.shop, "sleep 1; cat")  # the files are renamed in a later second than written
    moves.make()
    assert moves.shop.git("diff-files") == ""
    moves.assert_whole(moves.new)


@ref_formats
@pytest.mark.parametrize("victims", ["0", "$2"], ids=["with its git", "alone"])
def test_the_mover_is_killed_at_each_step(rhizo, monkeypatch, init, victims):
    moves, outcomes = Moves(rhizo, monkeypatch, init=init), []
    for step in itertools.count(1):
        if not moves.make_with(f"[ $1 = {step} ] && kill -9 {victims}"):
            break
        outcomes.append(moves.shop.tip)
        moves.assert_whole(outcomes[-1])
        moves.shop.git("reset", "--hard", moves.old)
    assert outcomes.count(moves.old) > 20 and moves.new in outcomes


@ref_formats
def test_a_power_cut_leaves_a_ref_lock_with_nothing_in_it(rhizo, monkeypatch, init):
    moves = Moves(rhizo, monkeypatch, init=init)
    on_update_of_main(moves.shop, "prepared", "kill -9 0")
    assert moves.cut("false")
    locks = list(moves.git_dir.rglob("*.lock"))
    assert len(locks) > 1
    for lock in locks:
        if lock.name != "index.lock":
            lock.write_bytes(b"")
    moves.recover()
    moves.assert_whole(moves.old)


def test_what_enters_the_checkout_is_on_the_disk_first(moves, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    assert moves.cut(INDEX_REPLACED)
    written = ("a", "run", "new/deep/file.big", ".git/index", ".git/rhizo-move/journal")
    assert {(moves.shop.path / name).stat().st_ino for name in written} <= synced


def test_a_mover_that_is_told_to_stop_undoes_its_work_itself(moves):
    stop = f"{SOME_FILES_MOVED} && mkdir .git/once && kill -TERM $2"
    assert "interrupted" in moves.make_with(stop, recovers=False)
    assert contents(moves.shop.path) == moves.before
    assert not (moves.git_dir / "index.lock").exists()


def test_a_hook_that_refuses_the_update_undoes_it_without_the_filter(moves):
    add_filter(moves.shop, "cat")
    on_update_of_main(moves.shop, "prepared", "git config filter.f.smudge false; echo no; exit 1")
    with pytest.raises(Blocked, match=r"no\n.*hook"):
        moves.make()
    moves.assert_whole(moves.old)


@pytest.mark.parametrize("when", [SOME_FILES_MOVED, INDEX_REPLACED])
def test_files_that_the_person_edits_after_a_cut_stay(moves, when):
    assert moves.cut(when)
    mine = {"a": "mine\n", "new/deep/mine": "mine\n", "gone/deep/file": "mine\n", "b": "mine\n"}
    moves.shop.write(mine)
    moves.recover()
    edited = dict.fromkeys(mine, (0o100644, b"mine\n"))
    folders = {"new": "folder", "new/deep": "folder"}
    assert contents(moves.shop.path) == moves.before | edited | folders
    assert moves.shop.git("diff", "--cached") == ""
    moves.assert_tidy()


@pytest.mark.parametrize("when", [SOME_FILES_MOVED, INDEX_REPLACED])
@pytest.mark.parametrize("command", ["commit -m Mine b", "commit -m Mine a b", "add b", "stash"])
def test_what_the_person_stages_or_commits_after_a_cut_stays(moves, when, command):
    shop = moves.shop
    assert moves.cut(when)
    for lock in moves.git_dir.rglob("*.lock"):  # as git advises
        lock.unlink()
    shop.write({"b": "mine\n"})
    shop.git(*command.split())
    tip = shop.tip
    moves.recover()
    if command == "stash":
        assert shop.git("show", "stash:b") == "mine"
    else:
        assert shop.read("b") == "mine\n"
    assert (shop.tip, shop.git("status", "-s")) == (tip, "M  b" if command == "add b" else "")
    assert shop.read("a") == ("landed\n" if " a " in command else "a\n")
    moves.assert_tidy()


def test_an_edit_after_a_cut_in_the_middle_of_an_undo_stays_in_its_file(moves):
    on_update_of_main(moves.shop, "prepared", "exit 1")
    assert moves.cut("find a -links 2 | xargs grep -qx a")  # it is back, and still set aside too
    assert (moves.shop.path / "a").stat().st_nlink == 2
    moves.shop.write({"a": "mine\n"})
    moves.recover()
    assert contents(moves.shop.path) == moves.before | {"a": (0o100644, b"mine\n")}


def test_an_index_lock_that_is_not_ours_stays_and_recovery_waits_for_it(moves):
    assert moves.cut(SOME_FILES_MOVED)
    (lock := moves.git_dir / "index.lock").unlink()
    lock.touch()
    with pytest.raises(Blocked, match=r"index\.lock exists"):
        moves.recover()
    lock.unlink()
    moves.recover()
    moves.assert_whole(moves.old)


@ref_formats
@pytest.mark.parametrize("when", [SOME_FILES_MOVED, INDEX_REPLACED])
def test_a_ref_lock_that_is_not_ours_stays(rhizo, monkeypatch, init, when):
    moves = Moves(rhizo, monkeypatch, init=init)
    assert moves.cut(when)
    lock = moves.git_dir / ("reftable/tables.list.lock" if init else "refs/heads/main.lock")
    lock.unlink(missing_ok=True)
    lock.touch()
    moves.recover()
    lock.unlink()
    moves.assert_whole(moves.old)


def test_a_repository_that_was_renamed_after_a_cut_is_recovered(moves):
    assert moves.cut(INDEX_REPLACED)
    moves.shop.path = moves.shop.path.rename(moves.shop.path.with_name("renamed"))
    moves.recover()
    moves.assert_whole(moves.old)


@pytest.mark.parametrize("name", ["a", "to-link", "gone/deep/file", "new", "to-file/mine"])
def test_a_file_that_the_person_writes_after_the_check_stays(moves, name):
    assert "during the move" in moves.make_with(f"[ $1 = 1 ] && echo mine > {name}")
    assert contents(moves.shop.path) == moves.before | {name: (0o100644, b"mine\n")}
    assert moves.shop.tip == moves.old


def test_a_write_to_a_file_that_was_open_during_the_move_is_kept_beside_it(moves):
    os.link(moves.shop.path / "a", moves.git_dir / "open")
    on_update_of_main(moves.shop, "prepared", "echo mine >> .git/open")
    moves.make()
    assert (moves.shop.read("a"), moves.shop.read("a.rhizo-kept")) == ("landed\n", "a\nmine\n")


@pytest.mark.parametrize("command", ["add b", "commit -qm Mine b", "switch -qc other"])
def test_a_git_command_while_files_are_staged_succeeds_and_stays(moves, command):
    shop = moves.shop
    shop.write({"b": "mine\n"})
    add_filter(shop, f"env -i HOME=$HOME PATH=$PATH git {command} && cat")
    with pytest.raises(Blocked, match="has just"):
        moves.make()
    assert contents(shop.path) == moves.before | {"b": (0o100644, b"mine\n")}
    assert shop.git("diff", "--name-only", "--cached", moves.old) == (
        "" if "switch" in command else "b"
    )
    moves.assert_tidy()


@ref_formats
def test_no_commit_comes_between_the_files_and_the_branch(rhizo, monkeypatch, init):
    moves = Moves(rhizo, monkeypatch, init=init)
    moves.shop.write({"b": "mine\n"})
    attempt = "git commit -qam Mine || git commit -qm Mine"
    assert not moves.make_with(f"[ $1 != 1 -a $(git rev-parse main) = {moves.old} ] && ({attempt})")
    assert (moves.shop.tip, moves.shop.git("status", "-s")) == (moves.new, "M b")


@ref_formats
def test_a_commit_that_begins_during_the_move_and_stalls_undoes_it(rhizo, monkeypatch, init):
    moves = Moves(rhizo, monkeypatch, init=init)
    begun, go_on = rhizo.folder / "begun", rhizo.folder / "go-on"
    # Git asks this program what has changed after it has read the index, and before it locks that.
    stall = script(
        rhizo.folder / "stall", f"touch {begun}; until [ -e {go_on} ]; do sleep 0.02; done"
    )
    command = f"git -c core.fsmonitor={stall} commit --allow-empty -m Mine"
    start = f"setsid {command} > /dev/null 2>&1 & until [ -e {begun} ]; do sleep 0.02; done"
    on_update_of_main(moves.shop, "prepared", start)
    try:
        with pytest.raises(Blocked, match="`git commit`"):
            moves.make()
    finally:
        go_on.touch()
    until(lambda: moves.shop.tip != moves.old, "the commit to be made")
    assert moves.shop.git("diff", moves.old, "main") == ""
    assert contents(moves.shop.path) == moves.before


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_status_does_not_show_is_in_the_way(moves, mark):
    moves.shop.git("update-index", mark, "a", "to-link", "link")
    moves.shop.write({"a": "mine\n"})
    with pytest.raises(Blocked, match="not committed: a\\."):
        moves.make()
    moves.shop.write({"a": "a\n"})
    moves.make()
    moves.assert_whole(moves.new)


def test_an_edit_in_the_same_second_as_the_index_is_still_seen(moves):
    shop, then = moves.shop, (time.time() - 60,) * 2
    shop.git("config", "core.trustCtime", "false")
    os.utime(shop.path / "b", then)
    shop.git("update-index", "--refresh")
    shop.write({"b": "B\n"})
    for name in ("b", ".git/index"):
        os.utime(shop.path / name, then)
    moves.make()
    assert shop.git("status", "-s") == "M b"


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_stays_sparse(moves, index):
    shop = moves.shop
    shop.git(
        "sparse-checkout", "set", "--cone", index, "--skip-checks", "to-file", "to-folder", "link"
    )
    before = contents(shop.path)
    assert moves.cut(INDEX_REPLACED)
    moves.recover()
    assert (contents(shop.path), shop.git("status", "-s")) == (before, "")
    moves.make()
    moves.after = {name: each for name, each in moves.after.items() if not name.startswith("new")}
    moves.assert_whole(moves.new)


def test_submodules_come_and_go_as_in_git(moves):
    def point(*paths):
        for path in paths:
            moves.side.git("update-index", "--add", "--cacheinfo", f"160000,{moves.old},{path}")
        moves.side.git("commit", "-m", "Change the submodules")
        moves.new = moves.side.head
        moves.make()
        moves.old = moves.new

    point("b", "libs/empty", "libs/used", "to-be-file", "to-be-folder")
    assert {contents(moves.shop.path)[name] for name in ("b", "libs/empty")} == {"folder"}
    moves.shop.write({"libs/used/work": "mine\n"})
    moves.side.git("rm", "-r", "--cached", "libs", "to-be-file", "to-be-folder")
    moves.side.write({"to-be-file": "file\n", "to-be-folder/file": "file\n"})
    moves.side.git("add", "to-be-file", "to-be-folder")
    point()
    assert moves.shop.git("status", "-s", "-uall") == "?? libs/used/work"
    assert not (moves.shop.path / "libs/empty").exists()


def test_a_filter_is_run_from_the_checkout(rhizo, monkeypatch):
    moves = Moves(rhizo, monkeypatch, name="100%f's shop")
    script(moves.shop.path / "filter", "echo $1")
    add_filter(moves.shop, "./filter %f")
    moves.make()
    assert moves.shop.read("new/deep/file.big") == "new/deep/file.big\n"


def test_a_file_system_without_hard_links(moves, monkeypatch):
    refusal = "import os\ndef link(*_, **__): raise PermissionError\nos.link = link\n"
    *python, code = moves.mover
    moves.mover = (*python, refusal + code)
    monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))
    assert moves.cut(INDEX_REPLACED)
    assert (moves.git_dir / "index.lock").stat().st_nlink == 1
    moves.recover()
    moves.assert_whole(moves.old)
    assert not moves.make_with("true")
    moves.assert_whole(moves.new)


def test_the_branch_may_be_checked_out_in_a_linked_worktree(moves):
    linked = Checkout(moves.shop.host, moves.shop.path.with_name("linked"))
    moves.shop.git("switch", "--detach")
    moves.shop.git("worktree", "add", linked.path, "main")
    assert moves.cut(f"[ ! -e {moves.git_dir}/rhizo-move/index.new ]")
    moves.recover()
    assert (contents(linked.path), linked.git("status", "-s")) == (moves.before, "")
    moves.make()
    assert (contents(linked.path), linked.git("status", "-s")) == (moves.after, "")
    assert contents(moves.shop.path) == moves.before
    moves.assert_tidy()


@pytest.mark.parametrize("setting", ["core.splitIndex", "feature.manyFiles", "core.untrackedCache"])
def test_settings_that_change_the_index(moves, setting):
    moves.shop.git("config", setting, "true")
    moves.shop.git("status")
    moves.make()
    moves.assert_whole(moves.new)


@needs_new_git
def test_hooks_defined_in_config_neither_break_it_nor_edit_its_files(moves):
    seen = moves.git_dir / "seen"
    hooks = {
        "post-index-change": "echo edited | tee a stray; false",
        "reference-transaction": f"printf 'no newline'; echo >> {seen}",
    }
    for event, command in hooks.items():
        moves.shop.git("config", f"hook.my-{event}.event", event)
        moves.shop.git("config", f"hook.my-{event}.command", command)
    moves.make()
    assert contents(moves.shop.path) == moves.after
    assert "committed" in seen.read_text()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_a_file_in_lfs_arrives_with_its_content(moves):
    moves.shop.git("lfs", "install", "--local")
    attributes = {".gitattributes": "*.bin filter=lfs -text\n"}
    moves.new = moves.side.commit(attributes | {"large.bin": "large\n"})
    moves.after = contents(moves.side.path)
    assert "oid sha256:" in moves.side.git("show", "HEAD:large.bin")
    moves.make()
    moves.assert_whole(moves.new)
