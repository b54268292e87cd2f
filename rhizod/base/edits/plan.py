"""Working out what edits would do to their files. Nothing is written here."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rhizod.base.edits import blocks
from rhizod.base.edits.documents import Document
from rhizod.base.edits.kinds import Block, Edit, Entry, File, Item

MAX_FILE_BYTES = 32 * 1024 * 1024
_BOM = "\ufeff"


@dataclass(frozen=True)
class Change:
    """The text of one file before and after its edits.

    None stands for a file that does not exist. A file with a `problem` is left alone.
    """

    file: Path
    before: str | None = None
    after: str | None = None
    executable: bool = False
    problem: str | None = None

    @property
    def is_needed(self) -> bool:
        return self.before != self.after


def plan(
    add: Sequence[Edit] = (),
    remove: Sequence[Edit] = (),
    earlier: Callable[[Path], Iterable[str]] = lambda file: (),
) -> list[Change]:
    """Return one change for each file that the edits touch.

    `earlier(file)` yields the file's backups, oldest first, so that a removal can restore the
    original text exactly.
    """
    changes = []
    for real, file in {_real(edit.file): edit.file for edit in (*add, *remove)}.items():
        wanted, unwanted = ([e for e in some if _real(e.file) == real] for some in (add, remove))
        try:
            changes.append(_change(file, wanted, unwanted, earlier))
        except OSError as error:
            changes.append(Change(file, problem=str(error.strerror)))
        except (ValueError, RecursionError) as error:
            changes.append(Change(file, problem=str(error)))
    return changes


def read(file: Path) -> str | None:
    """Return a file's text, or None if it does not exist.

    An unsuitable file raises `ValueError`.
    """
    if not file.exists():
        return None
    if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is not a file of at most {MAX_FILE_BYTES >> 20} MiB")
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None


def _real(file: Path) -> str:
    """Resolve symlinks. Two names may lead to one file, as when CLAUDE.md links to AGENTS.md."""
    return os.path.realpath(file)


def _change(
    file: Path, add: list[Edit], remove: list[Edit], earlier: Callable[[Path], Iterable[str]]
) -> Change:
    before = read(file)
    after = _edited(file, before, add, remove)
    if after != before and remove:
        originals = [text for text in earlier(file) if _predates(file, text, remove)]
        exact = [text for text in originals if not add and _reapplied(file, text, remove) == before]
        if exact:
            after = exact[-1]
        elif originals:
            after = _edited(file, before, add, remove, originals[-1])
    if after != before and before is not None and not os.access(file, os.W_OK):
        raise ValueError("it is read-only")
    return Change(file, before, after, any(map(_is_script, add)))


def _predates(file: Path, backup: str, edits: list[Edit]) -> bool:
    """Whether `backup` holds none of `edits`, and so dates from before they were made."""
    with suppress(ValueError):
        return _edited(file, backup, [], edits, backup) == backup
    return False


def _reapplied(file: Path, backup: str, edits: list[Edit]) -> str | None:
    """Return `backup` with `edits` applied, or None if they cannot be applied."""
    with suppress(ValueError):
        return _edited(file, backup, edits, [])
    return None


def _is_script(edit: Edit) -> bool:
    if isinstance(edit, Block):
        return edit.after_first_line
    return isinstance(edit, File) and edit.executable


def _edited(
    file: Path, saved: str | None, add: list[Edit], remove: list[Edit], backup: str | None = None
) -> str | None:
    """Return the text `saved` after the edits, or None if the file should not exist.

    `backup` is the file from before the edits in `remove` were made, if it existed then.
    """
    original = (saved or "").removeprefix(_BOM)
    is_crlf = 0 < original.count("\n") == original.count("\r\n")
    text = original = original.replace("\r\n", "\n") if is_crlf else original

    for edit in remove:
        if isinstance(edit, Block):
            text = blocks.remove(text, edit)
        elif isinstance(edit, File) and _is_ours(file, text):
            text = ""
    for edit in add:
        if isinstance(edit, Block):
            text = blocks.add(text, edit)
        elif isinstance(edit, File):
            if not _is_ours(file, text):
                raise ValueError("another program's file has that name")
            text = edit.text
    wanted, unwanted = ([e for e in some if isinstance(e, (Entry, Item))] for some in (add, remove))
    if wanted or unwanted:
        document = Document(file, text, (backup or "").removeprefix(_BOM))
        document.remove(unwanted)
        document.add(wanted)
        text = document.text

    if text == original:
        return saved
    # A backup that mentions Rhizo may be of a file that Rhizo created for another component.
    is_theirs = file.is_symlink() or (backup is not None and "rhizo" not in backup.lower())
    if "".join(text.split()) in ("", "{}") and not is_theirs:
        return None
    bom = _BOM if saved and saved.startswith(_BOM) else ""
    return bom + (text.replace("\n", "\r\n") if is_crlf else text)


def _is_ours(file: Path, text: str) -> bool:
    return not text or "rhizo" in f"{file.parent.name} {file.name} {text}".lower()
