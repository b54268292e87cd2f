"""The files that Rhizo generates for one worktree, in a folder outside it."""

import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from rhizod.base import private_repositories
from rhizod.work.workspace.isolation import runtime
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.runtime.startup import SETTINGS_FILE

_PACKAGE = "_rhizo_isolation"
_HOOK, _PROGRAMS = "rhizo-python", "rhizo-programs"
_SITECUSTOMIZE = f"""\
import sys

if sys.version_info >= (3, 7):
    from {_PACKAGE}.startup import from_sitecustomize

    from_sitecustomize()
"""
PTH_FILE = "zz_rhizo_isolation.pth"


class Scratch:
    """One worktree's generated files: the import hook, the overlays and folders for PATH."""

    def __init__(self, folder: Path) -> None:
        self.hook = folder / _HOOK
        """The entry for PYTHONPATH, which holds `sitecustomize`."""
        self.overlays = folder / "rhizo-venvs"
        self._programs = folder / _PROGRAMS

    def install_hook(self, checkouts: Checkouts) -> None:
        """Write the code that redirects Python's imports, and the paths that it goes by."""
        settings = [f"own={checkouts.own}", f"rhizo={Path(sys.prefix).resolve()}"]
        settings += [f"other={each}" for each in checkouts.others]
        settings += [f"exempt={each}" for each in checkouts.exempt]
        if registry := _worktree_registry(Path(checkouts.own)):
            names = ("worktrees", private_repositories.FOLDER)
            settings += [f"registry={registry.with_name(name)}" for name in names]
        for name, source in (_runtime_sources() | {SETTINGS_FILE: "\0".join(settings)}).items():
            write(self.hook / _PACKAGE / name, source)
        write(self.hook / "sitecustomize.py", _SITECUSTOMIZE)

    def pth_text(self, site: Path, borrowed: Path | None = None) -> str:
        """Return a .pth file for `site` that runs the hook, and adds the packages in `borrowed`."""
        # Each folder gets its own line, so that pip leaves it out of an isolated build.
        folders = [each for each in (borrowed, self.hook) if each]
        arguments = f"{str(site)!a}, {str(borrowed or '')!a}"
        call = f"import {_PACKAGE}.startup as startup; startup.from_pth({arguments})"
        return "".join(f"{line}\n" for line in (*folders, call))

    def programs(self, targets: Mapping[str, str], *, as_links: bool) -> str:
        """Return an entry for PATH that has these programs, by name.

        A shell skips a broken link and searches on, so a target that may be absent needs a script.
        """
        folder = self._programs / digest(sorted(targets.items()), as_links)
        folder.mkdir(parents=True, exist_ok=True)
        for name, target in targets.items():
            if not as_links:
                write(folder / name, forwarding_script(target), 0o755)
            elif not (folder / name).is_symlink():
                (folder / name).symlink_to(target)
        return str(folder)


def is_hook(entry: str) -> bool:
    """Whether an entry of PYTHONPATH is any worktree's `Scratch.hook`."""
    return Path(entry).name == _HOOK


def is_programs(entry: str) -> bool:
    """Whether an entry of PATH came from any worktree's `Scratch.programs`."""
    return Path(entry).parent.name == _PROGRAMS


def forwarding_script(program: str | Path) -> str:
    return f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


def read(path: Path, limit: int = -1) -> str:
    """Return a file's text, or nothing if it cannot be read. Any bytes survive `write`."""
    try:
        with path.open("rb") as file:
            return os.fsdecode(file.read(limit))
    except OSError:
        return ""


def write(path: Path, text: str, mode: int = 0o644) -> None:
    """Replace a file in one step, if it differs. A link is replaced, never written through."""
    if text and read(path) == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    with os.fdopen(descriptor, "wb") as file:
        os.fchmod(descriptor, mode)
        file.write(os.fsencode(text))
    Path(draft).replace(path)


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def names_in(folder: Path) -> list[str]:
    """Return a folder's entries in order, or none if it cannot be read."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (a Path for each entry is slow)
    except OSError:
        return []


@cache
def _runtime_sources() -> dict[str, str]:
    return {each.name: read(each) for each in Path(runtime.__file__).parent.glob("*.py")}


def _worktree_registry(worktree: Path) -> Path | None:
    """Return the folder in which git lists the linked worktrees of this one's repository."""
    _, found, git_dir = read(worktree / ".git").rstrip("\n").partition("gitdir: ")
    return (worktree / git_dir).resolve().parent if found else None
