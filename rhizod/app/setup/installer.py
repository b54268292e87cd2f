"""Installing and removing parts, with a record of what was put where."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import trio
from pydantic import Field

from rhizod.app.setup import git
from rhizod.app.setup.components import Kind, Part
from rhizod.base.edits import writer
from rhizod.base.edits.documents import ORIGINAL_MARK
from rhizod.base.edits.kinds import Block, Edit, Entry, File, Item
from rhizod.base.edits.plan import Change, plan
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon

_RHIZO_MARKER = re.compile(rb"(BEGIN|END) RHIZO|rhizo-(hook|mcp)")


class SetupFileResult(Model):
    """What installing or uninstalling did to one file."""

    file: Path
    action: Literal["create", "change", "remove", "none", "skip"]
    parts: list[str] = Field(description="Such as `claude hooks`.")
    keys: list[str] = Field(description="What Rhizo sets in a file of settings.")
    problem: str | None = Field(description="Why it is skipped.")
    backup: Path | None = None
    removes_original: bool = Field(False, description="A hook of the original Rhizo goes.")


class InstalledEdits(Model):
    """The record of an installed part, by which any later version can remove it."""

    owner: str
    kind: Kind
    place: Path
    entries: list[Entry]
    items: list[Item]
    blocks: list[Block]
    files: list[File]
    folders: list[Path] = Field(description="Those that were created for it.")

    @classmethod
    def of(cls, part: Part, folders: Iterable[Path]) -> "InstalledEdits":
        kinds = {"entries": Entry, "items": Item, "blocks": Block, "files": File}
        edits = {name: [e for e in part.edits if type(e) is kind] for name, kind in kinds.items()}
        return cls.model_validate(vars(part) | edits | {"folders": sorted(set(folders))})

    @property
    def part(self) -> Part:
        edits: list[Edit] = [*self.entries, *self.items, *self.blocks, *self.files]
        return Part(self.owner, self.kind, self.place, edits)


class Installer:
    """Applies and removes parts, one call at a time, and keeps backups and records."""

    def __init__(self, daemon: Daemon) -> None:
        self._records = daemon.database.table("installed", InstalledEdits)
        self._backups = writer.Backups(Path(daemon.home.data, "backups"))
        self._lock = trio.Lock()

    @property
    def installed(self) -> list[Part]:
        return [record.part for record in self._records.values()]

    async def install(self, parts: list[Part], *, dry_run: bool = False) -> list[SetupFileResult]:
        async with self._lock:
            wanted = _edits(parts)
            dropped = self._removable_edits(parts, [], unless=wanted)
            folders = [each for edit in wanted for each in writer.missing_folders(edit.file)]
            outcomes = await trio.to_thread.run_sync(self._edit, parts, wanted, dropped, dry_run)
            untouched = {each.file for each in outcomes if each.problem} - self._recorded_files
            for part in [] if dry_run else parts:
                made = [edit for edit in part.edits if edit.file not in untouched]
                self._record(replace(part, edits=made), folders)
            return outcomes

    async def uninstall(self, parts: list[Part], *, dry_run: bool = False) -> list[SetupFileResult]:
        async with self._lock:
            unwanted = self._removable_edits(parts, _edits(parts), unless=[])
            named = [part for part in parts if part.key in self._records] or parts
            outcomes = await trio.to_thread.run_sync(self._edit, named, [], unwanted, dry_run)
            recorded = self._recorded_files
            skipped = {each.file for each in outcomes if each.problem}
            for part in [] if dry_run else parts:
                if skipped.isdisjoint(edit.file for edit in part.edits):
                    self._forget(part)
            # A broken file that holds nothing of ours is no obstacle.
            ours = recorded | await trio.to_thread.run_sync(_files_mentioning_rhizo, skipped)
            return [each for each in outcomes if not each.problem or each.file in ours]

    @property
    def _recorded_files(self) -> set[Path]:
        return {edit.file for edit in _edits(self.installed)}

    def _record(self, part: Part, created: list[Path]) -> None:
        # A folder that one part created may come to hold another's files.
        created = [*created, *(f for record in self._records.values() for f in record.folders)]
        above = {folder for edit in part.edits for folder in edit.file.resolve().parents}
        self._records[part.key] = InstalledEdits.of(part, above.intersection(created))

    def _removable_edits(
        self, parts: list[Part], more: list[Edit], unless: list[Edit]
    ) -> list[Edit]:
        """Return the recorded edits of `parts`, plus `more`, except those that are still needed.

        An edit is needed if it is in `unless`, or another installed part has it.
        """
        keys = {part.key for part in parts}
        recorded = _edits(part for part in self.installed if part.key in keys)
        needed = [*unless, *_edits(part for part in self.installed if part.key not in keys)]
        taken = set(map(_identity, needed))
        # Recorded edits come last and win, so a backup is compared with what was really written.
        edits = {_identity(edit, exact=True): edit for edit in (*more, *recorded)}
        return [edit for edit in edits.values() if _identity(edit) not in taken]

    def _forget(self, part: Part) -> None:
        record = self._records.pop(part.key, None)
        with suppress(OSError):  # a folder that holds the user's files stays
            if part.owner == "git":
                git.restore_earlier_hook(part.place)
        for folder in reversed(record.folders if record else []):
            with suppress(OSError):
                folder.rmdir()

    def _edit(
        self, parts: list[Part], add: list[Edit], remove: list[Edit], dry_run: bool
    ) -> list[SetupFileResult]:
        outcomes = []
        for change in plan(add, remove, self._backups.texts):
            outcomes.append(outcome := _outcome(change, parts))
            try:
                if change.is_needed and not dry_run:
                    outcome.backup = writer.write(change, self._backups)
            except (OSError, ValueError) as error:
                outcome.action, outcome.problem = "skip", getattr(error, "strerror", str(error))
        return outcomes


def _edits(parts: Iterable[Part]) -> list[Edit]:
    return [edit for part in parts for edit in part.edits]


def _files_mentioning_rhizo(files: Iterable[Path]) -> set[Path]:
    found = set()
    for file in files:
        with suppress(OSError):
            if file.is_file() and _RHIZO_MARKER.search(file.read_bytes()):
                found.add(file)
    return found


def _identity(edit: Edit, *, exact: bool = False) -> Sequence[object]:
    """Return a key that is equal for an edit and for a later version of the same edit."""
    if isinstance(edit, Item) and (exact or isinstance(edit.value, str)):
        return edit.file, edit.at, repr(edit.value)
    return (edit.file, edit.at) if isinstance(edit, (Entry, Item)) else (edit.file,)


def _outcome(change: Change, parts: list[Part]) -> SetupFileResult:
    action = "create" if change.before is None else "remove" if change.after is None else "change"
    here = [(part, edit) for part in parts for edit in part.edits if edit.file == change.file]
    keys = (".".join(edit.at) for _, edit in here if isinstance(edit, (Entry, Item)))
    had_original, has_original = (ORIGINAL_MARK in (t or "") for t in (change.before, change.after))
    return SetupFileResult.model_validate(
        {
            "file": change.file,
            "action": "skip" if change.problem else action if change.is_needed else "none",
            "parts": list(dict.fromkeys(f"{part.owner} {part.kind}" for part, _ in here)),
            "keys": list(dict.fromkeys(keys)),
            "problem": change.problem,
            "removes_original": had_original and not has_original,
        }
    )
