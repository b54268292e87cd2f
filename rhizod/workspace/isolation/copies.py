"""Repair of a virtualenv that was copied into a worktree, as `.worktreeinclude` can."""

import re
import shlex
from pathlib import Path

from rhizod.workspace.isolation import scratch
from rhizod.workspace.isolation.installations import Installation, interpreter_of, with_interpreter
from rhizod.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.workspace.isolation.scratch import Scratch, names_in, read, write

_ACTIVATED = re.compile(r"""(?m)^\s*(?:export )?VIRTUAL_ENV=['"]?(/.*?)['"]?$""")


def repair(virtualenv: Installation, checkouts: Checkouts, files: Scratch) -> None:
    """Make a copy's scripts use the copy, or its `pip` would install into the original."""
    programs, site = virtualenv.prefix / "bin", virtualenv.site
    named = _ACTIVATED.search(read(programs / "activate"))
    original = named[1] if named else ""
    is_in_worktree = programs.resolve().is_relative_to(checkouts.own)
    if not (site and is_in_worktree and checkouts.other_holding(original)):
        return
    write(site / scratch.PTH_FILE, files.pth_text(site))
    # `activate` comes last, since it is what shows that there is work to do.
    for name in sorted(names_in(programs), key=lambda each: each == "activate"):
        script = programs / name
        if (python := interpreter_of(script)) and python.parent.parent == Path(original):
            write(script, with_interpreter(read(script), programs / python.name), 0o755)
        elif name.startswith("activate"):
            write(script, _relocated(read(script), original, str(virtualenv.prefix)))


def _relocated(script: str, old: str, new: str) -> str:
    """Replace a path in a shell script, which may have it with or without quotes."""
    pattern = rf"""(['"]?){re.escape(old)}"""
    return re.sub(pattern, lambda found: found[1] + new if found[1] else shlex.quote(new), script)
