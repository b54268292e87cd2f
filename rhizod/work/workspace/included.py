"""Included files: the ignored files that `.worktreeinclude` has copied from the main checkout."""

import os
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files

INCLUDE_FILE = ".worktreeinclude"


@dataclass(frozen=True)
class IncludedFiles:
    """Copies included files from the person's `checkout` into one worktree."""

    checkout: Path
    worktree: Git

    async def in_checkout(self) -> list[str]:
        """Return the paths to copy. A nested git clone is a single path that ends in `/`."""
        source = self.worktree.at(self.checkout)
        if not (names := await self._matching(source)):
            return []
        root = self.worktree.folder
        reachable = await trio.to_thread.run_sync(
            lambda: [name for name in names if files.is_inside(root, name)]
        )
        return await _ignored(self.worktree, reachable)

    async def digests(self, names: list[str]) -> dict[str, str]:
        """The digest that a new copy of each file would have."""
        return await trio.to_thread.run_sync(self._digests, names)

    async def in_worktree(self) -> list[str]:
        """The worktree's own files that match, whether they were copied or made there."""
        found = await self._matching(self.worktree)
        return [name for name in found if not name.endswith("/") and "__pycache__/" not in name]

    async def copy(
        self, names: list[str], earlier: dict[str, str], by_setup: dict[str, str]
    ) -> dict[str, str]:
        """Bring the copies up to date, except those that an agent has changed.

        It returns the digest of each file as it was copied. `earlier` is what the last call
        returned, and `by_setup` has the digests of files as setup left them.
        """
        if not (names or earlier):
            return {}
        root = self.worktree.folder
        dropped = [name for name in earlier.keys() - set(names) if not name.endswith("/")]

        def update(deleted: list[str]) -> dict[str, str]:
            return self._delete(deleted, earlier) | self._copy(names, earlier, by_setup)

        # A dropped file that git now tracks is no longer a copy, and must stay.
        inside = await trio.to_thread.run_sync(
            lambda: [n for n in dropped if files.is_inside(root, n)]
        )
        try:
            return await trio.to_thread.run_sync(update, await _ignored(self.worktree, inside))
        except OSError as error:
            message = f"Cannot copy {error.filename}, which {INCLUDE_FILE} names: {error.strerror}."
            raise Refused("setup_failed", message, "Fix that, and try again.") from None

    async def _matching(self, git: Git) -> list[str]:
        if not await trio.Path(patterns := self.checkout / INCLUDE_FILE).is_file():
            return []
        options = ("-z", "--others", "--ignored", f"--exclude-from={patterns}")
        return await _ignored(git, await git.fields("ls-files", *options))

    def _delete(self, names: list[str], earlier: dict[str, str]) -> dict[str, str]:
        """Delete copies whose original has gone. Those that were changed stay, and are returned."""
        root = self.worktree.folder
        for name in names:
            if files.digest(root / name) == earlier[name]:
                files.delete_inside(root, name)
        return {name: earlier[name] for name in names if os.path.lexists(root / name)}

    def _copy(
        self, names: list[str], earlier: dict[str, str], by_setup: dict[str, str]
    ) -> dict[str, str]:
        copied, all_names = {}, set(names)
        for name, original in self._digests(names).items():
            if name.endswith("/"):
                self._copy_clone(name)
            present, before = files.digest(self.worktree.folder / name), earlier.get(name)
            if present == original or (present == by_setup.get(name) and original == before):
                copied[name] = original
            elif present in (files.MISSING, before, by_setup.get(name)):
                self._copy_file(name, self._link_for(name, all_names))
                copied[name] = original
            else:
                copied[name] = before or original
        return copied

    def _digests(self, names: list[str]) -> dict[str, str]:
        all_names = set(names)
        links = {name: self._link_for(name, all_names) for name in names}
        return {
            name: files.link_digest(link)
            if link
            else files.digest((self.checkout / name).resolve())
            for name, link in links.items()
        }

    def _copy_clone(self, name: str) -> None:
        """Copy a nested git clone whole and once, since a mix of two states would be corrupt."""
        source, root = self.checkout / name, self.worktree.folder
        if os.path.lexists(root / name):
            return
        # A linked worktree's `.git` is a file, and a copy of that would act on the original.
        keeps_git = (source / ".git").is_dir()
        try:
            for path in (source, *files.walk(source)):
                if keeps_git or ".git" not in path.relative_to(source).parts:
                    files.copy_inside(path, root, str(path.relative_to(self.checkout)))
        except OSError:
            files.delete_inside(root, name)
            raise

    def _copy_file(self, name: str, link: Path | None) -> None:
        if link:
            files.link_inside(link, self.worktree.folder, name)
        else:
            files.copy_inside((self.checkout / name).resolve(), self.worktree.folder, name)

    def _link_for(self, name: str, included: set[str]) -> Path | None:
        """Return the target for a copy that is to be a link, or None to copy the content.

        A link to a file that the worktree has too is pointed at the worktree's. Any other data file
        is copied, or a write would change the person's own. Folders and programs stay linked.
        """
        if not (source := self.checkout / name).is_symlink():
            return None
        linked = Path(os.path.normpath(source.parent / source.readlink()))
        is_data = source.is_file() and not os.access(source, os.X_OK)
        if not linked.is_relative_to(self.checkout):
            return None if is_data else linked
        inner = linked.relative_to(self.checkout)
        is_there = str(inner) in included or (self.worktree.folder / inner).exists()
        return Path(os.path.relpath(linked, source.parent)) if is_there or not is_data else None


async def _ignored(git: Git, names: list[str]) -> list[str]:
    """Return those of `names` that git ignores."""
    if not names:
        return []
    asked = b"".join(os.fsencode(name) + b"\0" for name in names)
    found = await git.ask("check-ignore", "-z", "--stdin", stdin=asked)
    return (found or "").split("\0")[:-1]
