"""Cargo's build folders, which worktrees must not share.

Cargo judges by relative paths and modification times whether a build is current, so in a shared
folder it runs the tests that were built from another checkout.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from rhizod.work.workspace.isolation.scratch import read

_VARIABLES = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}


def own_build_folders(env: Mapping[str, str], worktree: Path) -> dict[str, str]:
    """Return the variables that keep Cargo's output in the worktree, if any are needed."""
    configured = _configured(env, worktree)
    found = {}
    for key, names in _VARIABLES.items():
        folder = next((worktree / env[each] for each in names if env.get(each)), None)
        folder = folder or configured.get(key)
        if folder and not folder.resolve().is_relative_to(worktree):
            found[names[0]] = str(worktree / "target")
    return found


def _configured(env: Mapping[str, str], worktree: Path) -> dict[str, Path]:
    """Return the folders that Cargo's config files name. The nearest file wins."""
    home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo"))
    found: dict[str, Path] = {}
    for folder in (*(each / ".cargo" for each in (worktree, *worktree.parents)), home):
        text = read(folder / "config") or read(folder / "config.toml")
        try:
            build = tomllib.loads(text).get("build", {}) if text else {}
            found = {key: folder.parent / build[key] for key in _VARIABLES if key in build} | found
        except (ValueError, TypeError):
            continue  # Cargo reports that itself
    return found
