"""Isolation of a worktree: nothing that runs in it reads code from another checkout.

`environment` redirects what can be redirected, and `verify` refuses the rest.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.base import disk
from rhizod.work.workspace.isolation import (
    commands,
    copies,
    interpreters,
    links,
    scratch,
    variables,
)
from rhizod.work.workspace.isolation.installations import Installation
from rhizod.work.workspace.isolation.overlays import Overlay
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.runtime.startup import RHIZO_PROGRAMS
from rhizod.work.workspace.isolation.scratch import Scratch


@dataclass(frozen=True)
class Isolation:
    """Builds and checks the environment that isolates one worktree."""

    folder: Path
    """The worktree."""
    checkouts: Sequence[Path]
    """The repository's other worktrees, the person's checkout included."""
    scratch: Path
    """Rhizo's own folder for this worktree.

    It lies outside the worktree, and is removed with it.
    """

    async def environment(
        self, env: Mapping[str, str], programs: Sequence[str] = ()
    ) -> dict[str, str]:
        """Return the environment in which to run setup, the gate or an agent.

        `env` may itself be a result of this method, for any worktree. Rhizo's programs, and those
        named in `programs`, stay the ones that `env` finds, even inside another checkout.
        """

        def build() -> dict[str, str]:
            kept = (*RHIZO_PROGRAMS, *programs)
            return variables.isolated(env, self._checkouts(env), Scratch(self.scratch), kept)

        return await disk.read(self.folder, build)

    async def verify(self, env: Mapping[str, str], gate: str | None, setup: str | None) -> None:
        """Raise `not_isolated` if the prepared worktree can still read another checkout's code.

        `env` is what `environment` returned. `gate` and `setup` are the commands that run here.
        """
        given = {
            key: text for key, text in (("gate.command", gate), ("worktree.setup", setup)) if text
        }

        def check() -> None:
            checkouts = self._checkouts(env)
            for key, command in given.items():
                commands.check_paths(key, command, env, checkouts)
            includes = (Path(each, ".worktreeinclude") for each in (self.folder, *self.checkouts))
            has_untracked_files = bool(setup) or any(os.access(each, os.F_OK) for each in includes)
            links.check_worktree(checkouts, has_untracked_files)
            links.check_node_modules(env, checkouts)
            interpreters.check(env, checkouts, given.values())

        # With no deadline, since a search for links may have a large node_modules to walk.
        await trio.to_thread.run_sync(check, abandon_on_cancel=True)

    async def repair_virtualenvs(self, prefixes: list[str], env: Mapping[str, str]) -> list[str]:
        """Make copied virtualenvs the worktree's own, and return the files that were written.

        The paths that it takes and returns are relative to the worktree.
        """

        def repair() -> list[str]:
            checkouts, files = self._checkouts(env), Scratch(self.scratch)
            files.install_hook(checkouts)
            found = (Installation(Path(checkouts.own, each)) for each in prefixes)
            written = (path for each in found for path in copies.repair(each, checkouts, files))
            return [str(each.relative_to(checkouts.own)) for each in written]

        return await disk.read(self.folder, repair)

    def _checkouts(self, env: Mapping[str, str]) -> Checkouts:
        homes = [env[each] for each in ("HOME", "RHIZO_HOME") if env.get(each)]
        others = list(map(str, self.checkouts))
        return Checkouts(str(self.folder), others, [*homes, str(self.scratch)])


def virtualenvs_among(names: Iterable[str]) -> list[str]:
    """Return the folders of the virtualenvs that some of these files belong to."""
    return [name.removesuffix("/pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")]


def forget_installs(folder: Path) -> None:
    """Discard the Python packages that a worktree's commands installed outside the worktree.

    `folder` is its `Isolation.scratch`. This writes to the disk, so call it in a thread.
    """
    overlays = Scratch(folder).overlays
    for name in scratch.names_in(overlays):
        if not Overlay(overlays / name).is_unchanged:
            scratch.remove(overlays / name)


def install_folders(folder: Path) -> list[Path]:
    """Return the folders outside a worktree in which its commands install Python packages.

    `folder` is its `Isolation.scratch`. Inner folders that Rhizo itself writes to are listed too,
    so that a sandbox keeps a command from replacing them with links. Reads the disk.
    """
    overlays = Scratch(folder).overlays
    prefixes = [Overlay(overlays / name).prefix for name in scratch.names_in(overlays)]
    found = (path for each in prefixes for path in (each, each / "bin", Installation(each).site))
    return [path for path in found if path and path.resolve() == path]
