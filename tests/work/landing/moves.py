"""A move of every kind of file, made without a daemon so that a test can stop it at any step."""

import os
import subprocess
from pathlib import Path

import pytest
import trio

from rhizod.base import children
from rhizod.work.landing.move import branch
from rhizod.work.landing.move.recovery import recover
from rhizod.work.workspace.trusted_settings import TrustedSettings
from tests.support.host import SYSTEM_PATH
from tests.work.landing.faults import tripwire
from tests.work.landing.support import Checkout, Shop

REFTABLE = ["--ref-format=reftable"]
_VERSION = subprocess.check_output(["git", "version"], env={"PATH": os.pathsep.join(SYSTEM_PATH)})
needs_new_git = pytest.mark.skipif(
    tuple(map(int, _VERSION.split()[2].split(b".")[:2])) < (2, 55),
    reason="needs a git with reftable and hooks in config",
)
ref_formats = pytest.mark.parametrize(
    "init",
    [pytest.param([], id="files"), pytest.param(REFTABLE, id="reftable", marks=needs_new_git)],
)


def contents(root):
    """Everything in a worktree: the mode and bytes of files, the targets of links, and folders."""

    def describe(path):
        if path.is_symlink():
            return f"-> {path.readlink()}"
        return "folder" if path.is_dir() else (path.stat().st_mode, path.read_bytes())

    found = {str(path.relative_to(root)): path for path in root.rglob("*")}
    return {name: describe(path) for name, path in found.items() if name.split("/")[0] != ".git"}


def script(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return file


def on_update_of_main(shop, state, text):
    """Run a script once, when an update of main is `prepared` or `committed`."""
    guard = f'[ $1 = {state} ] && grep -q refs/heads/main || exit 0\nrm "$0"\n'
    script(shop.path / ".git/hooks/reference-transaction", guard + text)


def add_filter(shop, smudge):
    """A required filter for the files `*.big`."""
    (shop.path / shop.git("rev-parse", "--git-path", "info/attributes")).write_text(
        "*.big filter=f"
    )
    for key, value in {"smudge": smudge, "clean": "cat", "required": "true"}.items():
        shop.git("config", f"filter.f.{key}", value)


class Moves:
    """`main` is at `old` in the checkout `shop`, and `new` is checked out in `side`."""

    def __init__(self, host, monkeypatch, **options):
        self._monkeypatch, self.mover = monkeypatch, branch._MOVER
        files = {"gone/deep/file": "gone\n", "to-folder": "file\n", "to-file/x": "x\n", "run": ""}
        self.shop = shop = Shop(host, files, **options)
        (shop.path / "link").symlink_to("to-file")
        shop.git("add", "link")
        self.old = shop.commit({"to-link": "file\n"})
        self.side = side = Checkout(host, host.cwd / "side")
        shop.git("worktree", "add", "--quiet", "--detach", side.path)
        side.git("rm", "-r", "gone", "to-folder", "to-file", "link", "to-link")
        (side.path / "to-link").symlink_to("a")
        (side.path / "run").chmod(0o755)
        side.write({"to-folder/x": "x\n", "to-file": "file\n", "link/x": "in a folder\n"})
        side.git("add", "--all")
        self.new = side.commit({"a": "landed\n", "new/deep/file.big": "new\n"})
        self.before, self.after = contents(shop.path), contents(side.path)

    @property
    def git_dir(self):
        return Path(self.shop.git("rev-parse", "--absolute-git-dir"))

    def make(self):
        self._run(lambda *held: branch.Move(*held, "main", self.old, self.new).make("test"))

    def recover(self):
        self._run(recover)

    def make_with(self, text, recovers=True):
        """Make the move, with a script run before each step. Returns why it stopped, if it did."""
        *python, code = self.mover
        code = f"{Path(tripwire.__file__).read_text()}\nbefore_each_step({text!r})\n{code}"
        with self._monkeypatch.context() as patch:
            patch.setattr(branch, "_MOVER", (*python, code))
            if not recovers:
                patch.setattr(branch, "recover", lambda *_: trio.lowlevel.checkpoint())
            try:
                return self.make()
            except branch.Blocked as blocked:
                return str(blocked)

    def cut(self, condition):
        """Kill the mover and its git at the first step where a shell condition holds."""
        return self.make_with(f"{condition} && kill -9 0", recovers=False)

    def assert_whole(self, commit):
        """The branch, the index and the files are all at `commit`, and nothing is left over."""
        expected = self.after if commit == self.new else self.before
        assert not (differing := contents(self.shop.path).items() ^ expected.items()), differing
        assert not (status := self.shop.git("status", "--short")), status
        assert self.shop.tip == commit
        self.assert_tidy()

    def assert_tidy(self):
        left = [*self.git_dir.rglob("*.lock"), *self.git_dir.glob("rhizo-move")]
        assert not left, left

    def _run(self, function):
        host = self.shop.host
        team = TrustedSettings.model_construct(
            repository=self.git_dir, checkout=self.shop.path, git_env=host.env, umask=0o022
        )

        async def locked():
            async with children.exclusive(host.folder / "queue-lock") as lock:
                await function(team, lock)

        trio.run(locked)
