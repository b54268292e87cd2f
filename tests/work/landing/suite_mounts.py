"""Moves on a disk that fills, and across mounts. Run it under `unshare --map-root-user --mount`."""

import itertools
import shutil
import subprocess

import pytest

from rhizod.work.landing.move.errors import Blocked
from tests.work.landing.moves import Moves, add_filter, ref_formats
from tests.work.landing.support import Shop, add_hook


@pytest.fixture
def mount(rhizo):
    """Mounts a small disk, or with `source` another folder, and keeps what was there."""
    mounted = []

    def mount(folder, source=None):
        shutil.copytree(folder, copy := rhizo.folder / f"copy-{len(mounted)}", symlinks=True)
        kind = ["--bind", source] if source else ["-t", "tmpfs", "-o", "size=4m,mode=755", "t"]
        subprocess.run(["mount", *kind, folder], check=True)
        mounted.append(folder)
        if not source:
            shutil.copytree(copy, folder, symlinks=True, dirs_exist_ok=True)

    yield mount
    for folder in reversed(mounted):
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_the_disk_fills_while_files_are_written(rhizo, monkeypatch, mount):
    mount(rhizo.cwd)
    moves, filler = Moves(rhizo, monkeypatch), rhizo.cwd / "filler"
    add_filter(moves.shop, f"cat /dev/zero > {filler}; cat")
    with pytest.raises(Blocked, match="unable to write"):
        moves.make()
    moves.assert_whole(moves.old)
    filler.unlink()
    add_filter(moves.shop, "cat")
    moves.make()
    moves.assert_whole(moves.new)


@ref_formats
def test_the_disk_fills_at_each_step(rhizo, monkeypatch, mount, init):
    mount(rhizo.cwd)
    moves, filler, outcomes = Moves(rhizo, monkeypatch, init=init), rhizo.cwd / "filler", []
    for step in itertools.count(1, 3):
        moves.make_with(f"[ $1 -ge {step} ] && cat /dev/zero >> {filler}")
        if not filler.exists():
            break
        outcomes.append(moves.shop.tip)
        moves.assert_whole(outcomes[-1])
        filler.unlink()
        moves.shop.git("reset", "--hard", moves.old)
    assert outcomes.count(moves.old) > 5 and moves.new in outcomes


@pytest.mark.parametrize("place", ["git folder", "bound git folder", "subfolder"])
def test_a_part_of_the_repository_is_on_another_mount(rhizo, monkeypatch, mount, place):
    moves = Moves(rhizo, monkeypatch)
    if place == "subfolder":
        moves.shop.write({"new/.keep": ""})
        (moves.git_dir / "info/exclude").write_text(".keep")
        mount(moves.shop.path / "new")
        for expected in (moves.before, moves.after):
            expected |= {"new": "folder", "new/.keep": (0o100644, b"")}
    else:
        mount(moves.git_dir, moves.git_dir if place == "bound git folder" else None)
    assert moves.cut("[ ! -e .git/rhizo-move/index.new ]")
    assert ".rhizo-move" not in moves.shop.git("status", "-s", "-uall")
    moves.recover()
    moves.assert_whole(moves.old)
    moves.make()
    assert moves.shop.git("diff-files") == ""
    moves.assert_whole(moves.new)


@pytest.mark.parametrize("has_hook", [False, True])
def test_a_merge_that_meets_a_full_disk_waits_for_space(rhizo, mount, has_hook):
    mount(rhizo.cwd)
    shop = Shop(rhizo, {f"many/{n}": "" for n in range(500)}, gate_command="true")
    ann, bob = shop.author("ann"), shop.author("bob")
    bob.commit({"b": "bob\n"})
    ann.land({"a": "ann\n"})
    if has_hook:  # `git merge` then meets it, and otherwise the move does
        add_hook(shop, "pre-merge-commit", "true")
    rhizo.shell("cat /dev/zero > filler; truncate -s -16K filler")  # too little for an index
    landing = bob.submit()
    assert "Free some space" in bob.blocked(landing)
    (rhizo.cwd / "filler").unlink()
    assert bob.outcome(landing)["tip"] == shop.tip
