"""Checking whether edits are in place, for `doctor` and `guide check`."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rhizod.base.edits.documents import Document, strings_in
from rhizod.base.edits.kinds import Edit, Entry, Item
from rhizod.base.edits.plan import plan

State = Literal["installed", "outdated", "absent", "unreadable"]

_PROGRAM = re.compile(r"/.*/(rhizo-hook|rhizo-mcp|rhizoctl)")


@dataclass(frozen=True)
class Finding:
    """The state of Rhizo's edits in one file."""

    file: Path
    state: State
    problem: str | None
    missing_programs: list[str]
    """Rhizo programs that the file names but that are gone, as after a move or a reinstall."""


def check(edits: Sequence[Edit]) -> list[Finding]:
    """Return one finding for each file that `edits` touch. Reads files, so call it in a thread."""
    is_structured = {edit.file: isinstance(edit, (Entry, Item)) for edit in edits}
    findings = []
    for adding, removing in zip(plan(add=edits), plan(remove=edits), strict=True):
        state: State = "outdated" if removing.is_needed else "absent"
        if not adding.is_needed:
            state = "unreadable" if adding.problem else "installed"
        text = (adding.before or "").removeprefix("\ufeff")
        lines = text.splitlines()
        if is_structured[adding.file]:
            lines = list(strings_in(Document(adding.file, text).data))
        missing = {path for path in _programs(lines) if not os.access(path, os.X_OK)}
        findings.append(Finding(adding.file, state, adding.problem, sorted(missing)))
    return findings


def _programs(commands: list[str]) -> Iterator[str]:
    """Yield the absolute paths of the Rhizo programs that the command lines mention."""
    for command in commands:
        if _PROGRAM.fullmatch(command) and " /" not in command:
            yield command
        elif "/rhizo" in command:
            with suppress(ValueError):
                yield from filter(_PROGRAM.fullmatch, shlex.split(command))
