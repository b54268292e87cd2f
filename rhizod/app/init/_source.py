"""Reading a commit as toolchain detection needs it."""

import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import trio

from rhizod.app.init._toolchains.interface import Source
from rhizod.base.git import Git


async def source_at(git: Git, commit: str, env: Mapping[str, str]) -> Source:
    """Return a commit's files and a shell's programs, for use in a thread that trio started."""
    listed = await git.fields("ls-tree", "-r", "-z", "--full-tree", "--name-only", commit)
    paths = frozenset(listed)

    @cache
    def read(path: str) -> str:
        if path not in paths:
            return ""
        ran = trio.from_thread.run(git.run, "cat-file", "blob", f"{commit}:{path}")
        return ran.stdout.decode("utf-8-sig", errors="replace") if ran.ok else ""

    def has_program(name: str) -> bool:
        return bool(shutil.which(name, path=env.get("PATH", "")))

    python = await trio.to_thread.run_sync(lambda: shutil.which("python", path=env.get("PATH", "")))
    is_virtual = bool(python and await trio.Path(Path(python).parents[1], "pyvenv.cfg").exists())
    return Source(paths, read, has_program, has_virtualenv=is_virtual)
