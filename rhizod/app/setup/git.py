"""Installing Rhizo's pre-commit check alongside any hook that a repository already has."""

import os
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rhizod.app.setup.components import Part
from rhizod.base import disk
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Block
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import ask_git

_SHELL = re.compile(rb"#!.*\b(?:ba|da|k|z)?sh\b")
_SUFFIX = ".before-rhizo"
_CHECK = "hook pre-commit"
# A hook may depend on its own name, or on files beside it. So a hook that is moved aside keeps its
# name, in a folder at the same depth that has a link to each of those files.
_RUN_EARLIER_HOOK = f"""\
rhizo_hooks=$(CDPATH= cd -P -- "$(dirname -- "$0")" && pwd)
if [ -d "$rhizo_hooks{_SUFFIX}" ]; then
  for rhizo_file in "$rhizo_hooks"/* "$rhizo_hooks"/.[!.]*; do
    rhizo_link="$rhizo_hooks{_SUFFIX}/${{rhizo_file##*/}}"
    [ -e "$rhizo_file" ] && [ ! -e "$rhizo_link" ] && [ "${{rhizo_file##*/}}" != pre-commit ] &&
      ln -sf "../${{rhizo_hooks##*/}}/${{rhizo_file##*/}}" "$rhizo_link"
  done
  [ ! -e "$rhizo_hooks{_SUFFIX}/pre-commit" ] || exec "$rhizo_hooks{_SUFFIX}/pre-commit" "$@"
fi"""


def pre_commit(hooks: Path, site: InstallSite) -> Part:
    """Return the part that adds the check to a pre-commit hook.

    The hook may be under version control, so it must be harmless on machines without Rhizo.
    """
    home = f"RHIZO_HOME={shlex.quote(site.rhizo_home)} " if site.rhizo_home else ""
    lines = [
        f"for rhizoctl in {shlex.quote(str(site.programs / 'rhizoctl'))} rhizoctl; do",
        '  command -v "$rhizoctl" >/dev/null || continue',
        f'  {home}"$rhizoctl" {_CHECK} || exit',
        "  break",
        "done",
        _RUN_EARLIER_HOOK,
    ]
    block = Block(hooks / "pre-commit", "\n".join(lines), after_first_line=True)
    return Part("git", "hooks", hooks, [block])


def move_existing_hook_aside(hooks: Path) -> None:
    """Move aside a hook that is a symlink or no shell script. Rhizo's hook then runs it."""
    hook, aside = hooks / "pre-commit", _aside(hooks)
    _migrate_renamed_hook(hooks)
    if not os.path.lexists(hook):
        return
    if not os.access(hook, os.X_OK):
        hint = "Make it executable or remove it, and try again."
        raise Refused("hook_disabled", f"{hook} is not executable, so git skips it.", hint)
    with hook.open("rb") as script:
        if _SHELL.match(script.readline(200)) and not hook.is_symlink():
            return
    _move_aside(hook, aside)


def _migrate_renamed_hook(hooks: Path) -> None:
    """Move a hook that Rhizo 0.1.0 renamed in place to where hooks are now set aside.

    The script that 0.1.0 installed runs the renamed hook, so this must wait until that script is
    replaced or removed.
    """
    if os.path.lexists(renamed := hooks / f"pre-commit{_SUFFIX}"):
        _move_aside(renamed, _aside(hooks))


def _aside(hooks: Path) -> Path:
    return Path(f"{hooks.resolve()}{_SUFFIX}", "pre-commit")


def _move_aside(hook: Path, aside: Path) -> None:
    if os.path.lexists(aside):
        hint = "Remove the one that you no longer use, and try again."
        raise Refused("hook_in_the_way", f"Both {hook} and {aside} exist.", hint)
    aside.parent.mkdir(exist_ok=True)
    hook.rename(aside)


def restore_earlier_hook(hooks: Path) -> None:
    """Undo `move_existing_hook_aside`, once Rhizo's own hook is gone."""
    hook, aside = hooks / "pre-commit", _aside(hooks)
    if not (os.path.lexists(hook) or os.path.lexists(aside)):
        _migrate_renamed_hook(hooks)
    if os.path.lexists(aside) and not os.path.lexists(hook):
        aside.rename(hook)
    if not os.path.lexists(aside):
        for link in aside.parent.iterdir():
            if link.is_symlink() and link.readlink() == Path("..", hooks.resolve().name, link.name):
                link.unlink()
        aside.parent.rmdir()


async def unchecked_worktrees(
    repository: Repository | None, installed: Collection[Path]
) -> list[Path]:
    """Return the worktrees that lack the check, if another worktree has it.

    `installed` holds the hooks folders into which the check was installed.
    """
    if not (repository and installed):
        return []
    hooks = {}
    for worktree in await disk.read(repository.worktree, lambda: repository.worktrees):
        where = ("rev-parse", "--path-format=absolute", "--git-path", "hooks")
        if folder := await ask_git(worktree / ".git", "-C", str(worktree), *where):
            hooks[worktree] = Path(folder)
    if not any(folder in installed for folder in hooks.values()):
        return []
    others = {worktree: folder for worktree, folder in hooks.items() if folder not in installed}
    return [each for each in others if not await disk.read(each, _has_check, others[each])]


def _has_check(hooks: Path) -> bool:
    with suppress(OSError):
        return _CHECK.encode() in (hooks / "pre-commit").read_bytes()
    return False


def why_unchecked(worktree: Path) -> str:
    return f"Commits in {worktree} are not checked: core.hooksPath gives it hooks of its own."
