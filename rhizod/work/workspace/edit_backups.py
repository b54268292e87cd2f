"""Backups of the files that were edited in a worktree, kept for as long as setup runs there."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.base.git import listed
from rhizod.work.workspace import files
from rhizod.work.workspace.fsync import sync
from rhizod.work.workspace.records import Preparation


@dataclass(frozen=True)
class EditBackups:
    """Protects the edited files of one worktree from being changed by setup."""

    worktree: Path
    store: Path
    """The folder of backups. Each run has a subfolder, so none overwrites a crashed run's."""

    @asynccontextmanager
    async def protecting(self, names: list[str]) -> AsyncIterator[list[str]]:
        """Undo what the block does to these files. The yielded list then names those restored."""
        backup, restored = self.store / secrets.token_hex(4), list[str]()

        def restore() -> None:
            for name in (differing := self._differing_in(backup)):
                if files.is_inside(self.worktree, name):  # else a link would lead the write out
                    self._restore(backup, name)
                    restored.append(name)
            if restored == differing:
                files.delete(backup)

        await trio.to_thread.run_sync(self._back_up, names, backup)
        try:
            yield restored
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(restore)

    async def recover(self, state: Preparation) -> None:
        """Restore the backups that a crash left, where that overwrites nobody's work.

        A file with unknown content may have been edited since the crash, so it and its backup stay.
        """

        def recover() -> None:
            for backup in self._backups():
                for name in _names_in(backup):
                    self._recover_file(backup, name, state)
                if not _names_in(backup):
                    files.delete(backup)

        await trio.to_thread.run_sync(recover)

    async def describe_remaining(self) -> str | None:
        """Name the backups that differ from the worktree, as a clause that begins with "it"."""

        def find() -> list[str]:
            backups = self._backups()
            return [str(each / name) for each in backups for name in self._differing_in(each)]

        if not (found := await trio.to_thread.run_sync(find)):
            return None
        return f"it has edits from before an interrupted setup only in backups: {listed(found)}"

    def _backups(self) -> list[Path]:
        return sorted(self.store.glob("*"))

    def _back_up(self, names: list[str], backup: Path) -> None:
        inside = (name for name in names if files.is_inside(self.worktree, name))
        if not (names := [name for name in inside if _has_content(self.worktree / name)]):
            return
        # Made aside and renamed, since half of a backup must never be restored.
        draft = self.store.with_suffix(".draft")
        files.delete(draft)
        draft.mkdir(parents=True)
        for name in names:
            files.copy_inside(self.worktree / name, draft, name)
        for each in (draft, *files.walk(draft)):
            if not each.is_symlink():
                sync(each)
        self.store.mkdir(exist_ok=True)
        draft.rename(backup)
        sync(self.store)

    def _recover_file(self, backup: Path, name: str, state: Preparation) -> None:
        if (found := files.digest(self.worktree / name)) != files.digest(backup / name):
            is_replaceable = found == files.MISSING or state.is_untouched(name, found)
            if not (is_replaceable and files.is_inside(self.worktree, name)):
                return
            self._restore(backup, name)
        files.delete(backup / name)

    def _differing_in(self, backup: Path) -> list[str]:
        saved = files.digests(backup, _names_in(backup))
        return [name for name in saved if files.digest(self.worktree / name) != saved[name]]

    def _restore(self, backup: Path, name: str) -> None:
        files.copy_inside(backup / name, self.worktree, name)
        if not (target := self.worktree / name).is_symlink():
            sync(target)


def _names_in(backup: Path) -> list[str]:
    found = filter(_has_content, files.walk(backup))
    return sorted(str(each.relative_to(backup)) for each in found)


def _has_content(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
