"""Included files: the ignored files that `.worktreeinclude` has copied from the main checkout."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.git import Git
from rhizod.rpc.errors import Refused
from rhizod.workspace import files

INCLUDE_FILE = ".worktreeinclude"


@dataclass(frozen=True)
class IncludedFiles:
    checkout: Path
    worktree: Git

    async def in_checkout(self) -> list[str]:
        """The names to copy. A git clone has one name, which ends in `/`."""
        source = self.worktree.at(self.checkout)
        return await _ignored(self.worktree, await self._matching(source))

    async def in_worktree(self) -> list[str]:
        """The worktree's own files that match, whether they were copied or made there."""
        found = await self._matching(self.worktree)
        return [name for name in found if not name.endswith("/") and "__pycache__/" not in name]

    async def copy(self, names: list[str], earlier: dict[str, str]) -> dict[str, str]:
        """Bring the copies up to date, except those that were changed in the worktree.

        `earlier` is what the last call returned: the digest of each file as it was copied.
        """
        if not (names or earlier):
            return {}
        try:
            return await trio.to_thread.run_sync(self._copy, names, earlier)
        except OSError as error:
            message = f"Cannot copy {error.filename}, which {INCLUDE_FILE} names: {error.strerror}."
            raise Refused("setup_failed", message, "Fix that, and try again.") from None

    @asynccontextmanager
    async def protected(self, names: list[str], store: Path) -> AsyncIterator[list[str]]:
        """Undo what the block does to these files. The list that it gives then names them."""
        root, restored = self.worktree.folder, list[str]()

        def back_up() -> None:
            for name in names:
                files.copy(root / name, store / name)

        def restore() -> None:
            for name in names:
                if files.digest(root / name) != files.digest(store / name):
                    files.copy(store / name, root / name)
                    restored.append(name)
            files.delete(store)

        await trio.to_thread.run_sync(back_up)
        try:
            yield restored
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(restore)

    async def _matching(self, git: Git) -> list[str]:
        if not await trio.Path(patterns := self.checkout / INCLUDE_FILE).is_file():
            return []
        options = ("-z", "--others", "--ignored", f"--exclude-from={patterns}")
        return await _ignored(git, await git.fields("ls-files", *options))

    def _copy(self, names: list[str], earlier: dict[str, str]) -> dict[str, str]:
        root, copied = self.worktree.folder, {}
        for name in earlier.keys() - set(names):  # the person has deleted it
            if not name.endswith("/") and files.digest(root / name) == earlier[name]:
                files.delete_inside(root, name)
            elif os.path.lexists(root / name):
                copied[name] = earlier[name]
        for name in names:
            if name.endswith("/"):
                self._copy_clone(name)
                copied[name] = files.digest(root / name)
                continue
            present, original = files.digest(root / name), files.digest(self.checkout / name)
            if present == files.MISSING or (present == earlier.get(name) and present != original):
                self._copy_file(name)
                copied[name] = files.digest(root / name)
            else:
                copied[name] = present if present == original else earlier.get(name, original)
        return copied

    def _copy_clone(self, name: str) -> None:
        """A clone is copied whole and once, since a mix of two states would be corrupt."""
        source, target = self.checkout / name, self.worktree.folder / name
        if target.exists():
            return
        # A linked worktree's `.git` is a file, and a copy of that would act on the original.
        link = None if (source / ".git").is_dir() else source / ".git"
        try:
            for each in files.walk(source):
                if each != link and (each.is_symlink() or each.is_file()):
                    self._copy_file(str(each.relative_to(self.checkout)))
                elif each.is_dir():
                    (target / each.relative_to(source)).mkdir(parents=True, exist_ok=True)
        except OSError:
            files.delete(target)
            raise

    def _copy_file(self, name: str) -> None:
        """A link into the checkout is pointed into the worktree. Any other keeps its target."""
        source, target = self.checkout / name, self.worktree.folder / name
        files.copy(source, target)
        if source.is_symlink():
            linked = Path(os.path.normpath(source.parent / source.readlink()))
            is_inside = linked.is_relative_to(self.checkout)
            target.unlink()
            target.symlink_to(os.path.relpath(linked, source.parent) if is_inside else linked)


async def _ignored(git: Git, names: list[str]) -> list[str]:
    if not names:
        return []
    asked = b"".join(os.fsencode(name) + b"\0" for name in names)
    found = await git.ask("check-ignore", "-z", "--stdin", stdin=asked)
    return (found or "").split("\0")[:-1]
