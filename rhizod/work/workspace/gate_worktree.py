"""The gate's worktree, which is made equal to a fresh clone before every run.

Making a real clone each time would be too slow, so this one is kept and reset. Only two things
survive a reset: the caches in `gate.keep`, and setup's folders while its inputs are unchanged.
"""

import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Self

import trio

from rhizoctl.common.files import write_atomically
from rhizod.base import children
from rhizod.base.concurrency import gather
from rhizod.base.git import NO_HOOKS, SUBMODULE_MODE, Change, Git
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import files, gate_sandbox, isolation, runner, submodules
from rhizod.work.workspace.records import Preparation
from rhizod.work.workspace.setup import Setup
from rhizod.work.workspace.trusted_settings import TrustedSettings
from rhizod.work.workspace.worktrees import Worktree

_EVERY_FILE = ("-c", "core.sparseCheckout=false", "-c", "core.ignoreStat=false")
_FOLDER_MODE = "040000"
_AFFECTS_OTHER_FILES = (".gitattributes", ".gitmodules", ".lfsconfig")

Announce = Callable[[str], Awaitable[None]]


def folder_of(daemon: Daemon, repository: Path) -> Path:
    """Return the folder of a repository's gate worktree."""
    name = hashlib.sha256(bytes(repository)).hexdigest()[:12]
    return Path(daemon.home.data, "landing", name, "worktree").resolve()


def lock_file(daemon: Daemon, repository: Path) -> Path:
    """Return the file that must be locked while a repository's gate worktree is used."""
    return folder_of(daemon, repository).with_name("lock")


class GateWorktree(Worktree):
    """The worktree in which landings are checked. It holds nobody's work, so resets are safe."""

    authors = ""
    """The names of the agents whose landings are being checked, for those who wait."""
    _announce: Announce | None = None
    _has_run_setup = False

    @classmethod
    async def of(
        cls,
        daemon: Daemon,
        team: TrustedSettings,
        lock: children.Lock,
        announce: Announce | None = None,
    ) -> Self:
        """The repository's gate worktree. `announce` is told of each slow step as it begins."""
        worktree = await cls.at(daemon, team, folder_of(daemon, team.repository), "gate")
        worktree.git = worktree.git.with_lock(lock).with_options(*_EVERY_FILE)
        if team.is_confined:  # `core.hooksPath` may name a folder of the worktree
            worktree.git = worktree.git.with_options(*NO_HOOKS)
        worktree._announce = announce
        return worktree

    def step(self, text: str) -> AbstractContextManager[None]:
        return super().step(f"{text} for {self.authors}" if self.authors else text)

    async def reset(self, commit: str) -> None:
        """Check out a commit, whatever a crash or the last gate has done to the worktree."""
        with suppress(Refused):
            await self._check_out(commit)
            return
        await self._rebuild(commit)

    async def prepare(self) -> list[str]:
        """Remove what earlier runs left, and add submodules, included files and setup's work."""
        try:
            await self._prepare()
        except Refused as refusal:
            if refusal.code != "git_failed":
                raise
            # A gate may have damaged the worktree.
            await self._rebuild((await Preparation.load(self._scratch)).commit)
            await self._prepare()
        return []

    async def remove_leftovers(self) -> None:
        """Remove untracked files, apart from those that the next `prepare` may keep."""
        await self.discard_changed_submodules()
        result = (await Preparation.load(self._scratch)).setup
        await self._remove_untracked(result.folders if result else [])

    async def discard_changed_submodules(self) -> None:
        """Empty the submodules' folders, if a confined command has run with other submodules.

        The sandbox protects only the submodules of its own run. At any other path it may have left
        a repository with a config of its own, which git would take for a new submodule's.
        """
        if not self.team.is_confined:
            return
        entries, record = await gate_sandbox.gitlinks(self.git), self._scratch / "submodules.json"

        def discard() -> None:
            if not (record.exists() and json.loads(record.read_text()) == entries):
                for name in entries:
                    files.delete_inside(self.folder, name)
                    gate_sandbox.ensure_folder(self.folder, name)
                write_atomically(record, json.dumps(entries))

        await trio.to_thread.run_sync(discard)

    async def run_gate(self) -> None:
        """Run the gate on what `prepare` has made ready, and raise unless it passes."""
        command = self.team.gate
        assert command
        env, timeout = await self.environment(self.team.env), self.team.settings.land_timeout
        await self.require_isolated(env, runner.name_of(command))
        await self._say(f"Running the gate, `{runner.name_of(command)}`.")
        is_clean = not self.team.settings.worktree_setup
        sandbox = await gate_sandbox.for_gate(self, env)
        gate = runner.Runner(self.git, env, timeout, self.transcript, sandbox)
        with self.step("Running the gate"):
            await gate.run_gate(command, is_clean=is_clean)

    @asynccontextmanager
    async def watching_setup(self) -> AsyncIterator[None]:
        """Have setup run again if the block writes to any of its folders, or is cut short."""
        state = await Preparation.load(self._scratch)
        if not (result := state.setup):
            yield
            return
        inputs, result.inputs = result.inputs, ""
        await state.save(self._scratch)
        began = (await trio.Path(self._scratch).stat()).st_ctime_ns  # by the clock that files use
        yield
        folders = [self.folder / name for name in result.folders]
        if not await trio.to_thread.run_sync(_is_written_since, folders, began):
            result.inputs = inputs
            await state.save(self._scratch)

    async def require_intact(self) -> None:
        if not (self.record.git_dir and await self.exists()):
            message = f"Rhizo's worktree {self.folder} was damaged while it was in use."
            raise Refused("worktree_damaged", message, "Land it again.")

    async def unsaved_work(self) -> None:
        return None

    async def _say(self, text: str) -> None:
        await self.transcript.note(f"[rhizo] {text}")
        if self._announce:
            await self._announce(text)

    async def _rebuild(self, commit: str) -> None:
        await self._add("gate", commit, "--detach")
        await self._check_out(commit)

    async def _check_out(self, commit: str) -> None:
        """Check out a commit in the existing worktree. Raises `Refused` if a rebuild is needed."""
        await self.require_intact()
        state, git = await Preparation.load(self._scratch), self.git.with_options(*NO_HOOKS)
        settings, changes = await gather(
            lambda: _checkout_settings(git), lambda: _changes_since(git, state.commit, commit)
        )
        if state.commit and state.settings != settings:
            raise Refused("settings_changed", "Git would now check it out differently.")
        for name in state.included:  # inside a cache, the gate's edits to one would survive
            await trio.to_thread.run_sync(files.delete_inside, self.folder, name)
        state.included, state.settings = {}, settings
        if state.setup and any(
            e.path.startswith(tuple(state.setup.folders)) for e in changes or ()
        ):
            state.setup.inputs = ""  # the checkout is about to change one of its folders
        # Setup or a gate may have told git to overlook a file, which a checkout would then skip.
        is_index_ours = state.index == await self._index_stamp()
        if changes is None or (not is_index_ours and await git.hidden_from_status()):
            state.commit, changes = "", []
            await state.save(self._scratch)
            await git.text("read-tree", "--empty")
            await _clean(git, self.team.settings.gate_keep or [])
        # Not `reset --hard`, which would move any branch that a gate had checked out.
        await git.text("checkout", "--detach", "--force", "--quiet", commit)
        await self.discard_changed_submodules()
        for each in changes:
            # A cache would keep the folder there, and Python imports even an empty folder.
            if each.old_mode == _FOLDER_MODE and each.letter == "D":
                await trio.to_thread.run_sync(_delete_folder, self.folder, each.path)
        state.commit, state.index = commit, await self._index_stamp()
        await state.save(self._scratch)

    async def _index_stamp(self) -> str:
        """A text that changes whenever git writes the index."""
        with suppress(FileNotFoundError):
            if self.record.git_dir:
                found = await trio.Path(self.record.git_dir, "index").stat()
                return f"{found.st_ino} {found.st_ctime_ns}"
        return "none"

    async def _prepare(self) -> None:
        await self.require_intact()
        state = await Preparation.load(self._scratch)
        setup = self._setup(self.git.lock, is_alone=True)
        await submodules.check_out(self.git, self.team.checkout, force=True)
        names = await self._included.in_checkout()
        inputs = await setup.inputs(await self._included.digests(names)) if setup else ""
        may_skip = self._has_run_setup or self.team.settings.worktree_setup_inputs is not None
        if setup and may_skip and (result := state.setup) and result.inputs == inputs:
            await self._remove_untracked(result.folders)
            await self._copy_included(names, state)
            if await setup.restore(result, self._saved_files):
                if not self._has_run_setup:
                    await self._say("Skipping setup, whose inputs are unchanged.")
                await self._hide_secrets(self.folder, names)  # setup may have changed them
                return
        await self._forget_setup(state)
        await trio.to_thread.run_sync(isolation.forget_installs, self._isolation_files)
        await trio.to_thread.run_sync(files.delete, self._scratch / "tmp")  # the sandbox's /tmp
        await self._remove_untracked([])
        await self._copy_included(names, state)
        if setup:
            await self._set_up_afresh(setup, inputs, state)
            await self._hide_secrets(self.folder, names)

    async def _set_up_afresh(self, setup: Setup, inputs: str, state: Preparation) -> None:
        if changed := await self.git.unstaged():  # by a filter, or a hook that cannot be turned off
            await self.git.text(*NO_HOOKS, "checkout-index", "--force", "--index", "--", *changed)
        await self._say(f"Running setup, `{setup.command}`.")
        with self.step("Running setup"):
            result = await setup.run(await self.environment(self.team.env), inputs, state)
        await setup.save(result, self._saved_files)
        state.setup, self._has_run_setup = result, True
        await state.save(self._scratch)

    async def _forget_setup(self, state: Preparation) -> None:
        if state.setup:
            state.setup = None
            await state.save(self._scratch)
            await trio.to_thread.run_sync(files.delete, self._saved_files)

    @property
    def _saved_files(self) -> Path:
        """The folder with copies of the files that setup left."""
        return self._scratch / "left-by-setup"

    async def _remove_untracked(self, setup_folders: list[str]) -> None:
        keep = [*(self.team.settings.gate_keep or []), *map(files.ignore_pattern, setup_folders)]
        await _clean(self.git, keep)
        for folder in await submodules.checked_out_in(self.git):
            await _clean(self.git.at(folder), _patterns_in(folder.relative_to(self.folder), keep))
        for folder in await submodules.not_checked_out_in(self.git):
            await trio.to_thread.run_sync(_empty, folder)


async def _changes_since(git: Git, old: str, new: str) -> list[Change] | None:
    """Return the changes between two commits, or None if every file must be written anew."""
    if not old:
        return None
    changes = list((await git.raw_diff("diff-tree", "-t", old, new)).values()) if old != new else []
    is_special = (
        Path(each.path).name in _AFFECTS_OTHER_FILES or SUBMODULE_MODE in (each.old_mode, each.mode)
        for each in changes
    )
    return None if any(is_special) else changes


async def _checkout_settings(git: Git) -> str:
    """A digest of the settings and variables on which the files of a checkout depend."""
    keys = r"^(filter\.|core\.(autocrlf|eol|symlinks|attributesfile)$|submodule\..*\.url$)"
    variables = sorted(pair for pair in git.env.items() if pair[0].startswith("GIT_LFS_"))
    found = ascii([await git.ask("config", "--get-regexp", keys), variables])
    return hashlib.sha256(found.encode()).hexdigest()


def _is_written_since(folders: list[Path], nanoseconds: int) -> bool:
    paths = (path for folder in folders for path in (folder, *files.walk(folder)))
    try:
        return any(each.lstat().st_ctime_ns >= nanoseconds for each in paths)
    except FileNotFoundError:
        return True


def _empty(folder: Path) -> None:
    if files.is_occupied(folder):
        files.delete(folder)
        folder.mkdir()


async def _clean(git: Git, keep: list[str]) -> None:
    await git.text("clean", "-ffdxq", *(f"--exclude={each}" for each in keep))


def _patterns_in(submodule: Path, patterns: list[str]) -> list[str]:
    """The worktree's ignore patterns, as they are written from inside one of its submodules."""
    prefix = f"{files.ignore_pattern(str(submodule))}/"
    anywhere = [each for each in patterns if "/" not in each.rstrip("/")]
    anchored = (f"/{each.lstrip('/')}" for each in patterns)
    return [*anywhere, *(f"/{p.removeprefix(prefix)}" for p in anchored if p.startswith(prefix))]


def _delete_folder(root: Path, name: str) -> None:
    """Delete a folder, unless a tracked file or link has taken its place."""
    if (root / name).is_dir() and not (root / name).is_symlink():
        files.delete_inside(root, name)
