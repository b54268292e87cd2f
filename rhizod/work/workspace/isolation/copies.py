"""Repair of a virtualenv that `.worktreeinclude` has copied into a worktree."""

import os
import re
import shlex
from pathlib import Path

from rhizod.work.workspace.files import write_inside
from rhizod.work.workspace.isolation import scratch
from rhizod.work.workspace.isolation.installations import (
    Installation,
    interpreter_of,
    with_interpreter,
)
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.scratch import Scratch, names_in, read

_ACTIVATED = re.compile(r"""(?m)^[ \t]{0,40}(?:export )?VIRTUAL_ENV=['"]?(/.*?)['"]?$""")


def repair(copy: Installation, checkouts: Checkouts, files: Scratch) -> list[Path]:
    """Make a copy's scripts use the copy, and return the files that were written.

    They name the original's Python, so the copy's `pip` would install into the original.
    """
    programs, site = copy.prefix / "bin", copy.site
    if not (site and all(each.resolve().is_relative_to(copy.prefix) for each in (site, programs))):
        return []
    activated = _ACTIVATED.search(read(programs / "activate"))
    original = activated[1] if activated and checkouts.other_holding(activated[1]) else ""

    def write(path: Path, text: str, mode: int = 0o644) -> None:
        if read(path) != text:
            root = Path(checkouts.own)
            write_inside(os.fsencode(text), root, str(path.relative_to(root)), mode)

    written = [site / scratch.PTH_FILE]
    write(written[0], files.pth_text(site))
    for script in (programs / name for name in names_in(programs)):
        if (python := interpreter_of(script)) and checkouts.other_holding(str(python.parent)):
            write(script, with_interpreter(read(script), programs / python.name), 0o755)
        elif original and script.name.startswith("activate"):
            write(script, _relocated(read(script), original, str(copy.prefix)))
        else:
            continue
        written.append(script)
    return written


def _relocated(script: str, old: str, new: str) -> str:
    """Replace a path in a shell script, which may have it with or without quotes."""
    first, *rest = script.split(old)
    for part in rest:
        first += (new if first.endswith(("'", '"')) else shlex.quote(new)) + part
    return first
