"""Isolation of a worktree: nothing that runs in it reads code from another checkout.

`environment` redirects what can be redirected, and `verify` refuses the rest.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod import disk
from rhizod.git import Git
from rhizod.workspace.isolation import commands, interpreters, links, scratch, variables
from rhizod.workspace.isolation.overlays import Overlay
from rhizod.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.workspace.isolation.runtime.startup import RHIZO_PROGRAMS
from rhizod.workspace.isolation.scratch import Scratch


@dataclass(frozen=True)
class Isolation:
    folder: Path
    """The worktree."""
    checkouts: Sequence[Path]
    """The repository's other worktrees, the person's checkout included."""
    scratch: Path
    """A folder of Rhizo's for this worktree. It lies outside it, and is removed with it."""
    commands: Mapping[str, str] | None = None
    """The setup and gate commands that run in it, by the name of their setting."""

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

    async def verify_commands(self, env: Mapping[str, str]) -> None:
        """Raise `not_isolated` if a command names another checkout. Call it before setup."""

        def check() -> None:
            checkouts = self._checkouts(env)
            for key, command in (self.commands or {}).items():
                commands.check_paths(key, command, env, checkouts)

        await disk.read(self.folder, check)

    async def verify(self, git: Git, env: Mapping[str, str]) -> None:
        """Raise `not_isolated` if the prepared worktree can still read another checkout's code.

        `env` is what `environment` returned.
        """

        def check() -> None:
            checkouts, given = self._checkouts(env), self.commands or {}
            includes = (Path(each, ".worktreeinclude") for each in (self.folder, *self.checkouts))
            has_includes = any(os.access(each, os.F_OK) for each in includes)
            links.check_worktree(checkouts, has_includes or "worktree.setup" in given)
            links.check_node_modules(env, checkouts)
            interpreters.check(env, checkouts, given.values())

        await self.verify_commands(env)
        # With no deadline, since a search for links may have a large node_modules to walk.
        await trio.to_thread.run_sync(check, abandon_on_cancel=True)

    async def forget_installs(self) -> None:
        """Discard the Python packages that earlier commands installed outside the worktree."""

        def remove() -> None:
            overlays = Scratch(self.scratch).overlays
            for name in scratch.names_in(overlays):
                if not Overlay(overlays / name).is_unchanged:
                    scratch.remove(overlays / name)

        await trio.to_thread.run_sync(remove)

    def _checkouts(self, env: Mapping[str, str]) -> Checkouts:
        homes = [env[each] for each in ("HOME", "RHIZO_HOME") if env.get(each)]
        others = list(map(str, self.checkouts))
        return Checkouts(str(self.folder), others, [*homes, str(self.scratch)])
