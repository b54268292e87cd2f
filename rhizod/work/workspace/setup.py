"""Running `worktree.setup`, recording what it leaves, and using that again in place of a run."""

import hashlib
import json
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.base.extension import Port
from rhizod.base.git import SUBMODULE_MODE, Git
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import files, runner, submodules
from rhizod.work.workspace.included import IncludedFiles
from rhizod.work.workspace.records import Preparation, SetupResult
from rhizod.work.workspace.transcript import Transcript
from rhizod.work.workspace.trusted_settings import TrustedSettings

inputs_in_force = Port[
    Callable[[Daemon, TrustedSettings, Git, list[str]], Awaitable[list[str] | None]]
]()
"""Given the trusted inputs, returns those that hold for a worktree's commit. None is any file."""


@dataclass(frozen=True)
class Setup:
    """The `worktree.setup` command, for one worktree."""

    daemon: Daemon
    team: TrustedSettings
    command: str
    git: Git
    is_alone: bool
    """Whether nothing else can be at work in the worktree, so that every change is setup's."""
    transcript: Transcript
    sandbox_for: Callable[[Mapping[str, str]], Awaitable[runner.Sandbox | None]]

    async def inputs(self, included: dict[str, str]) -> str:
        """Return a digest of what setup may read: `worktree.setup_inputs`, or else the commit.

        `included` has the digests of the included files.
        """
        patterns = self.team.settings.worktree_setup_inputs
        if patterns is not None:
            patterns = await inputs_in_force.call(self.daemon, self.team, self.git, patterns)
        if patterns is None:
            tracked = [await self.git.text("rev-parse", "HEAD")]
        else:
            entries = await self.git.fields("ls-files", "--stage", "-z")
            tracked = [each for each in entries if each.startswith(SUBMODULE_MODE)]
            tracked += await self.git.tracked_matching(patterns)
        read = [self.command, self.team.env, self.team.settings.gate_keep, tracked, included]
        read += ["confined"] if self.team.is_confined else []  # it then has other caches
        return hashlib.sha256(json.dumps(read, sort_keys=True).encode()).hexdigest()

    async def run(self, env: dict[str, str], inputs: str, state: Preparation) -> SetupResult:
        """Run setup, and return what it left, as opposed to what an agent had changed before."""
        commit, root = await self.git.text("rev-parse", "HEAD"), self.git.folder
        folders, before = await self._scan(state, {})
        existing = await trio.to_thread.run_sync(_entries_of, [root / each for each in folders])
        timeout, sandbox = self.team.settings.land_timeout, await self.sandbox_for(env)
        await runner.Runner(self.git, env, timeout, self.transcript, sandbox).run_setup(
            self.command
        )
        folders, after = await self._scan(state, existing)
        changed_by_agent = {
            name for name, digest in before.items() if not state.is_untouched(name, digest)
        }
        if not self.is_alone:  # an agent's command may have written the others meanwhile
            known = {*state.included, *(state.setup.files if state.setup else ())}
            changed_by_agent |= after.keys() - known
        left = {
            name: digest
            for name, digest in after.items()
            if name not in changed_by_agent and digest != files.NOT_A_FILE
        }
        return SetupResult(self.command, commit, inputs, folders, left)

    async def save(self, result: SetupResult, store: Path) -> None:
        """Copy the files that setup left to the folder `store`, since a gate may change them."""

        def save() -> None:
            files.delete(store)
            for name in _outside_folders(result):
                source = self.git.folder / name
                if files.is_inside(self.git.folder, name) and (
                    source.is_symlink() or source.is_file()
                ):
                    files.copy(source, store / name)

        await trio.to_thread.run_sync(save)

    async def restore(self, result: SetupResult, store: Path) -> bool:
        """Put setup's files back from `store`. Return False if setup must run again instead."""
        root, names = self.git.folder, _outside_folders(result)
        if not await self.git.commit(result.commit):
            return False
        if any(str(parent) in result.files for name in names for parent in Path(name).parents):
            return False  # it replaced a folder, perhaps with a link that leads out of the worktree
        if not set(names).isdisjoint(await self.git.changed(result.commit, "HEAD")):
            return False  # setup's version of a tracked file would hide the commit's

        def restore() -> bool:
            if not all((root / name).is_dir() for name in result.folders):
                return False
            if not all(files.is_inside(root, name) for name in names):
                return False
            for name in names:
                if result.files[name] == files.MISSING:
                    files.delete(root / name)
                elif os.path.lexists(store / name):
                    files.copy(store / name, root / name)
            return True

        return await trio.to_thread.run_sync(restore)

    async def _scan(
        self, state: Preparation, existing: dict[Path, set[Path]]
    ) -> tuple[list[str], dict[str, str]]:
        """The untracked folders, and the digests of the other files that HEAD does not explain."""
        root, included = self.git.folder, IncludedFiles(self.team.checkout, self.git)
        untracked = await self._untracked()
        folders, names = await trio.to_thread.run_sync(
            _split_folders_and_files, root, untracked, state, existing
        )
        names += [
            *await submodules.uncommitted(self.git),
            *state.included,
            *await included.in_worktree(),
        ]
        return folders, await trio.to_thread.run_sync(files.digests, root, set(names))

    async def _untracked(self) -> list[Path]:
        """The outermost untracked folders and files, in submodules too, apart from build caches."""
        caches = self.team.settings.gate_keep or []
        options = ("-z", "--others", "--directory", *(f"--exclude={each}" for each in caches))
        return [
            folder / name
            for folder in (self.git.folder, *await submodules.checked_out_in(self.git))
            for name in await self.git.at(folder).fields("ls-files", *options)
        ]


def _entries_of(folders: list[Path]) -> dict[Path, set[Path]]:
    return {folder: set(folder.iterdir()) for folder in folders}


def _split_folders_and_files(
    root: Path, untracked: list[Path], state: Preparation, existing: dict[Path, set[Path]]
) -> tuple[list[str], list[str]]:
    """Split untracked paths into the folders that setup made, and single files.

    A folder that was there before, for an included file or a cache, is not setup's own. What is new
    in it is listed instead.
    """
    around_included = {parent for name in state.included for parent in (root / name).parents}
    folders, names = [], []
    while untracked:
        name = str((path := untracked.pop()).relative_to(root))
        if path.is_symlink() or not path.is_dir():
            names.append(name)
        elif path in around_included or path in existing:
            untracked += set(path.iterdir()) - existing.get(path, set())
        elif f"{name}/" not in state.included:
            folders.append(f"{name}/")
    return folders, names


def _outside_folders(result: SetupResult) -> list[str]:
    return [name for name in result.files if not name.startswith(tuple(result.folders))]
