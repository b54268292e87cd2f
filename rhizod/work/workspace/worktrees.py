"""The life cycle of a worktree: create, prepare, move and remove.

Anything in a worktree may be somebody's work, so no step here overwrites a file that was changed.
The gate's worktree, in `gate_worktree.py`, is the one exception.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import trio

from rhizod.base import children, private_repositories
from rhizod.base.extension import Port
from rhizod.base.git import NO_HOOKS, Git, listed
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Checkout
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import (
    branches,
    files,
    linked,
    private,
    runner,
    secret_values,
    settings_links,
    submodules,
    unsaved,
)
from rhizod.work.workspace.edit_backups import EditBackups
from rhizod.work.workspace.exports import Exports
from rhizod.work.workspace.included import IncludedFiles
from rhizod.work.workspace.isolation import Isolation, virtualenvs_among
from rhizod.work.workspace.records import Owner, Preparation, WorktreeRecord, WorktreeRecords
from rhizod.work.workspace.setup import Setup
from rhizod.work.workspace.transcript import Transcript
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore
from rhizod.work.workspace.worktree_repository import REPAIR, WorktreeRepository

make_sandbox = Port[Callable[["Worktree", Mapping[str, str]], Awaitable[runner.Sandbox | None]]]()
"""Returns the sandbox in which setup and git's hooks run in a worktree, if they need one."""


class Worktree(WorktreeRepository):
    """A worktree that Rhizo has made or runs something in, with its record and its settings."""

    def __init__(self, daemon: Daemon, team: TrustedSettings, record: WorktreeRecord) -> None:
        super().__init__(daemon, team, record)
        self.transcript = Transcript()
        self._scratch = self._records.scratch_of(record)
        self._move_warnings: list[str] = []

    @classmethod
    async def at(
        cls, daemon: Daemon, team: TrustedSettings, folder: Path, owner: Owner = "person"
    ) -> Self:
        """The worktree in a folder. `owner` counts only if Rhizo has no record of that folder."""
        record = await daemon.service(WorktreeRecords).register(team.repository, folder, owner)
        return cls(daemon, team, record)

    @classmethod
    async def of_checkout(cls, daemon: Daemon, checkout: Checkout) -> Self:
        team = daemon.service(TrustedSettingsStore).of_checkout(checkout)
        return await cls.at(daemon, team, checkout.repository.worktree)

    def step(self, text: str) -> AbstractContextManager[None]:
        """Report slow work, with its latest output, to those who follow this worktree's folder."""
        return self.daemon.progress.step(self.folder, text, self.transcript.latest_line)

    async def create(self, branch: str) -> None:
        """Create the worktree on a branch. A new branch starts from the trunk."""
        repository = self.team.git()
        if await trio.to_thread.run_sync(files.is_occupied, self.folder):
            hint = "Move it away, choose another name, or set worktree.folder."
            raise Refused("folder_taken", f"{self.folder} exists, and is no worktree.", hint)
        if self.record.is_private:  # its repository has outlasted its folder
            await private.attach(self._private)
        elif await self._has_stranded_commits():
            message = f"{self.folder} is gone, and git's record of it may hold work."
            raise Refused("worktree_missing", message, f"Run {REPAIR}.")
        elif await repository.tip(branch):
            await self._add("agent", branch)
        else:
            await branches.require_room(repository)
            head = await (self.trunk.ensure_branch() if self.trunk.branch else self.trunk.start())
            await self._add("agent", head, "--no-track", "-b", branch)
        head = await self.git.text("rev-parse", "HEAD")
        await Preparation(moved_from="0" * len(head)).save(self._scratch)
        await self.git.text(*NO_HOOKS, "reset", "--hard", "--quiet")

    async def prepare(self) -> list[str]:
        """Make submodules, included files and setup follow the last move, and return warnings."""
        await self._finish_conversion()
        try:
            async with children.exclusive(self._scratch / "lock") as lock:
                state = await Preparation.load(self._scratch)
                warnings, self._move_warnings = self._move_warnings, []
                warnings += await self._recover_edits(state)
                warnings += await self._update_submodules(old := state.moved_from)
                warnings += await self._copy_and_set_up(state, lock)
                if not old:
                    return warnings
                state.moved_from = ""
                await state.save(self._scratch)
        except OSError as error:
            message = f"Cannot prepare {self.folder}: {error}."
            raise Refused("setup_failed", message, "Fix that, and try again.") from None
        return [*warnings, *await self._run_checkout_hook(old)]

    async def repeat_setup(self) -> list[str]:
        """Prepare the worktree, and run setup even though nothing has moved. Return warnings."""
        async with children.exclusive(self._scratch / "lock"):
            state = await Preparation.load(self._scratch)
            if state.setup:
                state.setup.command = ""  # so that it counts as out of date
                await state.save(self._scratch)
        return await self.prepare()

    async def move(self, commit: str, branch: str) -> None:
        """Put a branch at `commit`, and check it out. Call `prepare` afterwards.

        The commit must be in the person's repository, or in this worktree's private one.
        """
        state, git = await Preparation.load(self._scratch), self.git.with_options(*NO_HOOKS)
        old = await git.text("rev-parse", "HEAD")
        changed = set(await git.changed(old, commit))
        in_the_way = changed and changed.intersection(await submodules.uncommitted(git))
        if own := await unsaved.not_left_by_rhizo(git, sorted(in_the_way), state):
            raise Refused("uncommitted_changes", unsaved.not_committed(self.folder, own), "")
        if in_the_way and state.setup:  # setup made them, and will make them again
            await branches.restore(git, in_the_way)
            state.setup.inputs = ""
        state.moved_from = state.moved_from or old
        await state.save(self._scratch)
        if private_repositories.within(self.team.repository):
            await submodules.supply(git, self.team.git(self.team.checkout), commit)
        if self.record.is_private:
            self._move_warnings += await self._switch_private(branch, commit, changed)
        else:
            await branches.switch(git, branch, commit, changed)

    async def put_on_branch(self, branch: str) -> None:
        """Put a branch at HEAD and check it out. The files and the index stay as they are."""
        git, ref = self.git.with_options(*NO_HOOKS), f"refs/heads/{branch}"
        await git.text("update-ref", ref, "HEAD")
        await git.text("symbolic-ref", "HEAD", ref)
        if self.record.is_private:
            async with self._private_lock:
                Exports(self.daemon, self.team, self._private).give(branch)

    async def note_move(self, old: str) -> None:
        """Have the next `prepare` follow a move from the commit `old` that `move` did not make."""
        state = await Preparation.load(self._scratch)
        state.moved_from = state.moved_from or old
        await state.save(self._scratch)

    async def unsaved_work(self) -> str | None:
        """Say what `remove` would lose, as a clause that begins with "it"."""
        await self._finish_conversion()
        await self.export()
        if not await self.exists():
            return await self._unsaved_without_folder()
        git_dir = await self.git.text("rev-parse", "--absolute-git-dir")
        if await trio.Path(git_dir, "locked").exists():
            return "it is locked with `git worktree lock`"
        if remaining := await self._backups.describe_remaining():
            return remaining
        state = await Preparation.load(self._scratch)
        found = await unsaved.describe(self.git, self.trunk, self.team.checkout, state)
        if found or not self.record.is_private:
            return found
        return await unsaved.in_private_repository(self.git, self.team.git())

    async def size(self) -> int:
        """The bytes that `remove` would free."""
        folders = filter(None, (self.folder, self._scratch, self.record.git_dir))
        return await trio.to_thread.run_sync(lambda: sum(map(files.size_on_disk, folders)))

    async def remove(self) -> None:
        """Delete the worktree whatever it holds, so ask `unsaved_work` first. Its branch stays."""
        assert self.record.owner != "person"
        await linked.delete(self.team.git(), self.folder)
        async with self._private_lock:
            await private.delete(self.team, self._private)
            Exports(self.daemon, self.team, self._private).forget()
            await self._records.forget(self.record)
        await trio.to_thread.run_sync(
            settings_links.remove_if_alone, self.team.checkout, self.folder.parent
        )
        with suppress(OSError):
            await trio.Path(self.folder.parent).rmdir()

    async def has_landed(self) -> bool:
        """Whether all of its commits are in the trunk."""
        return not (head := await self.git.commit("HEAD")) or await self.trunk.has(head)

    async def uncommitted(self) -> list[str]:
        """Changed and untracked files, apart from those that are still as setup left them."""
        if not (names := await submodules.uncommitted(self.git)):
            return []
        return await unsaved.not_left_by_rhizo(
            self.git, names, await Preparation.load(self._scratch)
        )

    async def environment(
        self, env: Mapping[str, str], programs: Sequence[str] = ()
    ) -> dict[str, str]:
        """Return `env` as it must be for anything that runs in this worktree.

        `programs` stay the ones that `env` finds, even if they lie in another checkout.
        """
        env = children.without_confined_programs(env)
        own = {"RHIZO_SLOT": str(self.record.slot), "RHIZO_PORT": str(self.record.port)}
        return await (await self._isolation()).environment(env, programs) | own

    async def git_for_hooks(self) -> Git:
        """A git whose hooks run in this worktree's own environment."""
        return replace(self.git, env=await self.environment(self.git.env))

    async def require_isolated(self, env: Mapping[str, str], gate: str | None = None) -> None:
        """Refuse if something that runs here with `env` would read another checkout's code."""
        setup = self.team.settings.worktree_setup if self.record.owner != "person" else None
        await (await self._isolation()).verify(env, gate, setup)

    async def hide_own_secrets(self) -> None:
        """Keep the secrets of the included files, as they are here, out of the transcript."""
        await self._hide_secrets(self.folder, await self._included.in_worktree())

    async def _isolation(self) -> Isolation:
        others = [each for each in await self.team.checkouts() if each != self.folder]
        return Isolation(self.folder, others, self._isolation_files)

    @property
    def _isolation_files(self) -> Path:
        return self._scratch / "isolation"

    async def _add(self, owner: Owner, start: str, *options: str) -> None:
        """Have git add the worktree, with no files yet, in place of whatever was there."""
        repository = self.git.at_git_dir(self.team.repository)
        await linked.delete(repository, self.folder)
        await trio.to_thread.run_sync(files.delete, self._scratch)
        git_dir = await linked.add(repository, self.folder, start, *options)
        self._update(owner=owner, git_dir=git_dir)

    @property
    def _included(self) -> IncludedFiles:
        return IncludedFiles(self.team.checkout, self.git)

    @property
    def _backups(self) -> EditBackups:
        return EditBackups(self.folder, self._scratch / "backups")

    async def _recover_edits(self, state: Preparation) -> list[str]:
        await self._backups.recover(state)
        if not (remaining := await self._backups.describe_remaining()):
            return []
        hint = "Copy back what you need, and delete those backups."
        return [f"Check {self.folder}, since {remaining}. {hint}"]

    async def _update_submodules(self, old: str) -> list[str]:
        warnings = []
        try:
            if old.strip("0"):
                await submodules.follow(self.git, old)
        except Refused as refusal:  # the agent can deal with it, so it stops nothing
            warnings.append(f"Run `git submodule update --recursive` there. {refusal.message}")
        await submodules.check_out(self.git, self.team.checkout)
        return warnings

    async def _copy_and_set_up(self, state: Preparation, lock: children.Lock) -> list[str]:
        """Update the included files, run setup if it is out of date, and return warnings."""
        earlier, last = state.included, state.setup
        await self._copy_included(await self._included.in_checkout(), state)
        is_new = bool(state.moved_from) and not state.moved_from.strip("0")
        if not (setup := self._setup(lock, is_alone=is_new)):
            return []
        inputs = await setup.inputs(state.included)
        # The agent's own commits are no move, and do not make setup run again.
        is_current = last and (not state.moved_from or last.inputs == inputs)
        if last and is_current and last.command == setup.command and state.included == earlier:
            return []
        if last:  # a run that is cut short leaves nothing to rely on
            last.command = last.inputs = ""
            await state.save(self._scratch)
        edited = await unsaved.edited_included(self.git, self.team.checkout, state)
        async with self._backups.protecting([*edited, *await self.uncommitted()]) as undone:
            with self.step("Running setup"):
                state.setup = await setup.run(await self.environment(self.team.env), inputs, state)
        await state.save(self._scratch)
        warning = f"Setup's changes to files that were edited there are undone: {listed(undone)}."
        return [warning] if undone else []

    async def _copy_included(self, names: list[str], state: Preparation) -> None:
        await self._hide_secrets(self.team.checkout, names)
        by_setup = state.setup.files if state.setup else {}
        copied = await self._included.copy(names, state.included, by_setup)
        if found := virtualenvs_among(names):
            written = await (await self._isolation()).repair_virtualenvs(found, self.team.env)
            copied |= await trio.to_thread.run_sync(files.digests, self.folder, written)
        if copied != state.included:
            state.included = copied
            await state.save(self._scratch)

    async def _hide_secrets(self, root: Path, included: list[str]) -> None:
        """Keep the secrets in included files, and in `land.env`, out of the transcript."""
        if included:
            self.transcript.hide(
                await trio.to_thread.run_sync(secret_values.in_files, root, included)
            )
        for name in self.team.settings.land_env or ():
            self.transcript.hide(secret_values.in_variable(name, self.team.env.get(name, "")))

    def _setup(self, lock: children.Lock | None, *, is_alone: bool) -> Setup | None:
        if not (command := self.team.settings.worktree_setup):
            return None
        git, sandbox_for = self.git.with_lock(lock), partial(make_sandbox.call, self)
        return Setup(self.daemon, self.team, command, git, is_alone, self.transcript, sandbox_for)

    async def _run_checkout_hook(self, old: str) -> list[str]:
        """Run git's post-checkout hook, and return a warning if it fails.

        The hook comes after setup, which it may need. As in git, its failure undoes nothing.
        """
        if not await runner.has_hook(self.git, "post-checkout"):
            return []
        git, new = await self.git_for_hooks(), await self.git.text("rev-parse", "HEAD")
        command = ["hook", "run", "--ignore-missing", "post-checkout", "--", old, new, "1"]
        if (sandbox := await make_sandbox.call(self, git.env)) or not self.record.is_private:
            ran = await runner.run_hooks(["git", *command], git, sandbox)
        else:  # its agent may have written the hook, and `Git.run` confines that
            ran = await git.run(*command)
        warning = runner.describe_failure(f"In {self.folder}, the post-checkout hook", ran, sandbox)
        return [] if ran.ok else [warning]
