"""The pre-commit check, beside whatever hook a repository has already."""

import os
import re
import shlex
from pathlib import Path

from rhizod.edits.kinds import Block
from rhizod.edits.site import Site
from rhizod.rpc.errors import Refused
from rhizod.setup.parts import Part

_SHELL = re.compile(rb"#!.*\b(?:ba|da|k|z)?sh\b")
_SUFFIX = ".before-rhizo"
_ASIDE = f"pre-commit{_SUFFIX}"


def pre_commit(hooks: Path, site: Site) -> Part:
    """The script may be under version control, so it must do no harm on other people's machines."""
    home = f"RHIZO_HOME={shlex.quote(site.rhizo_home)} " if site.rhizo_home else ""
    lines = [
        f"for rhizoctl in {shlex.quote(str(site.programs / 'rhizoctl'))} rhizoctl; do",
        '  command -v "$rhizoctl" >/dev/null || continue',
        f'  {home}"$rhizoctl" hook pre-commit || exit',
        "  break",
        "done",
        f'[ ! -e "$0{_SUFFIX}" ] || exec "$0{_SUFFIX}" "$@"',
    ]
    block = Block(hooks / "pre-commit", "\n".join(lines), after_first_line=True)
    return Part("git", "hooks", hooks, [block])


def make_room(hooks: Path) -> None:
    """Move aside a hook that cannot take our lines. Ours then runs it."""
    hook, aside = hooks / "pre-commit", hooks / _ASIDE
    if not os.path.lexists(hook):
        return
    if not os.access(hook, os.X_OK):
        hint = "Make it executable or remove it, and try again."
        raise Refused("hook_disabled", f"{hook} is not executable, so git skips it.", hint)
    with hook.open("rb") as script:
        if _SHELL.match(script.readline(200)) and not hook.is_symlink():
            return
    if os.path.lexists(aside):
        hint = "Remove the one that you no longer use, and try again."
        raise Refused("hook_in_the_way", f"Both {hook} and {aside} exist.", hint)
    hook.rename(aside)


def put_back(hooks: Path) -> None:
    if os.path.lexists(hooks / _ASIDE) and not os.path.lexists(hooks / "pre-commit"):
        (hooks / _ASIDE).rename(hooks / "pre-commit")
