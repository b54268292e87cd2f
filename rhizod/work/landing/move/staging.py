"""Staging a move: git writes the new files and index aside, and the renames are planned."""

import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trio

from rhizod.base.git import NO_HOOKS, SUBMODULE_MODE, Change, Git
from rhizod.work.landing.move.changes import had_file
from rhizod.work.landing.move.journal import (
    NEW_INDEX,
    OLD_INDEX,
    Journal,
    Stamp,
    Step,
    duplicate,
    files_in,
    is_folder,
    stamp_of,
)
from rhizod.work.landing.move.shelves import Shelves
from rhizod.work.workspace.fsync import sync

_STAGE = "files"
_SYNCING_THREADS = 8


async def filters_run_from(checkout: Git) -> list[str]:
    """Options that make git run its filters in the checkout, where `./filter.sh` is found."""
    pattern = r"^filter\..*\.(smudge|clean|process)$"
    found = await checkout.ask("config", "-z", "--get-regexp", pattern) or ""
    commands = dict(entry.partition("\n")[::2] for entry in found.split("\0")[:-1])
    options = []
    for key, command in commands.items():
        if command:
            folder = shlex.quote(str(checkout.folder))
            if not key.endswith(".process"):  # git expands `%f` in the others
                folder = folder.replace("%", "%%")
            options += ["-c", f"{key}=cd {folder} || exit; {command}"]
    return options


async def stage(
    checkout: Git, journal: Journal, changes: dict[str, Change], stamps: dict[str, Stamp | None]
) -> Journal:
    """Write the new files and index in the move's folder, and return the completed journal.

    `stamps` are those of the changed paths, from before they were found to hold no edits.
    """
    files, index = journal.folder / _STAGE, journal.folder / NEW_INDEX

    def begin() -> None:
        files.mkdir()
        duplicate(journal.index_file, journal.folder / OLD_INDEX)
        duplicate(journal.folder / OLD_INDEX, index)

    await trio.to_thread.run_sync(begin)
    # In an empty work tree, git writes only the files that change.
    places = (f"--git-dir={journal.git_dir}", f"--work-tree={files}")
    # By its checksum, a `git status` that has read the old index knows not to write that back.
    git = checkout.with_options(*NO_HOOKS, *places, "-c", "index.skipHash=false")
    git = git.with_env(GIT_INDEX_FILE=str(index))
    await git.text("read-tree", "-m", "-u", journal.old, journal.new)
    return await trio.to_thread.run_sync(_complete, journal, changes, stamps)


def _complete(
    journal: Journal, changes: dict[str, Change], stamps: dict[str, Stamp | None]
) -> Journal:
    """Plan the renames, sync the staged files to disk, and return the journal with its steps."""
    assert journal.checkout and journal.old_index
    steps = _Plan(journal.folder, journal.checkout).steps(changes, stamps)
    # Git rereads any file that is not older than the index. It could not do so from here, and a
    # newer index would hide an edit that was made in the same second as the old one.
    index, written_at = journal.folder / NEW_INDEX, journal.old_index[-1]
    os.utime(index, ns=(written_at, written_at))
    added = (journal.folder / step.spare for step in steps if step.action == "add")
    with ThreadPoolExecutor(_SYNCING_THREADS) as threads:
        list(threads.map(sync, [index, *(each for each in added if not each.is_symlink())]))
    return journal._replace(paths=list(changes), steps=tuple(steps), new_index=stamp_of(index))


class _Plan:
    """The steps that turn the checkout's files into the staged ones."""

    def __init__(self, folder: Path, checkout: Path) -> None:
        self._folder, self._checkout, self._stage = folder, checkout, folder / _STAGE
        self._shelves = Shelves(folder, checkout)
        self._steps: list[Step] = []
        self._is_made: dict[Path, bool] = {Path(): False}
        """The folders that are needed, and whether a step makes each."""

    def steps(self, changes: dict[str, Change], stamps: dict[str, Stamp | None]) -> list[Step]:
        staged = {str(each.relative_to(self._stage)) for each in files_in(self._stage)}
        replaced = {path for path, change in changes.items() if had_file(change) and stamps[path]}
        # Removals come first, since a new file or folder may need the place.
        for path in sorted(replaced - staged):
            self._set_aside(Step("remove", path, stamp=stamps[path]))
        for path, change in changes.items():
            if change.old_mode == SUBMODULE_MODE and change.letter == "D":
                self._remove_submodule(path)
        for path in sorted(staged):
            # A sparse checkout may also gain a file that the move does not change.
            if path in changes or not os.path.lexists(self._checkout / path):
                is_in_new_folder = self._need_folder(Path(path).parent)
                if path in replaced:
                    self._set_aside(Step("remove", path, stamp=stamps[path]))
                elif not is_in_new_folder and is_folder(self._checkout / path):
                    self._set_aside(Step("remove_folder", path))
                self._add(path)
        for path, change in changes.items():
            if change.mode == SUBMODULE_MODE and is_folder(self._stage / path):
                self._need_folder(Path(path))
        return self._steps

    def _remove_submodule(self, path: str) -> None:
        """Plan the removal of a submodule's empty folder. As in git, a checked-out one stays."""
        folder = self._checkout / path
        if is_folder(folder) and not any(folder.iterdir()):
            self._set_aside(Step("remove_folder", path))
            self._is_made[Path(path)] = True
            if is_folder(self._stage / path):
                self._steps.append(Step("add_folder", path))

    def _need_folder(self, path: Path) -> bool:
        """Plan a folder's creation if it is missing, and return whether a step creates it."""
        if path not in self._is_made:
            is_made = self._need_folder(path.parent) or not is_folder(self._checkout / path)
            self._is_made[path] = is_made
            if is_made:
                self._steps.append(Step("add_folder", str(path)))
        return self._is_made[path]

    def _set_aside(self, step: Step) -> None:
        spare = self._shelves.for_path(step.path) / f"old-{len(self._steps)}"
        self._steps.append(step._replace(spare=str(spare)))

    def _add(self, path: str) -> None:
        spare = Path(_STAGE, path)
        if (shelf := self._shelves.for_path(path)) != Path():
            spare = shelf / f"new-{len(self._steps)}"
            shutil.move(self._stage / path, self._folder / spare)
        self._steps.append(Step("add", path, str(spare), stamp_of(self._folder / spare)))
