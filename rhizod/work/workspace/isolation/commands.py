"""Checks of the text of the setup and gate commands."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from rhizod.work.workspace.isolation.refusal import not_isolated
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.variables import paths_in

_IGNORES_PYTHONPATH = re.compile(
    r"""\bPYTHONPATH=(?!\S{0,1000}\$\{?PYTHONPATH)
    |\bpython[\d.]*(?:\ +-[a-zA-Z]+){0,8}?\ +-[bBdOqsuv]*[IE]
    |\benv\ +-i\b|\b(?:unset|-u)\ +PYTHONPATH""",
    re.VERBOSE,
)


def check_paths(key: str, command: str, env: Mapping[str, str], checkouts: Checkouts) -> None:
    """Refuse the setting `key` if its command spells out a path into another checkout."""
    text = _expanded(command, env)
    found = [each[0] for each in paths_in(text, checkouts)]
    relative = [each for each in _words(text) if each.startswith("../")]
    found += [each for each in relative if checkouts.other_holding(f"{checkouts.own}/{each}")]
    if found:
        path = os.path.join(checkouts.own, found[0])  # noqa: PTH118 (it must stay a string)
        inside = Path(checkouts.redirect(path)).relative_to(checkouts.own)
        raise not_isolated(
            f"{key} names {found[0]}, which is in another checkout than the one that it runs in.",
            f"In .rhizo.toml, write `{inside}` in its place: commands run at the worktree's root. "
            "If git ignores that file, name it in .worktreeinclude, or make it in worktree.setup.",
        )


def programs_in(command: str, env: Mapping[str, str], worktree: Path) -> list[Path]:
    """Return the programs that a command names. Activating a virtualenv names its Python."""
    found = []
    for word in dict.fromkeys(_words(_expanded(command, env))):
        if word.endswith("/bin/activate"):
            found.append((worktree / word).with_name("python"))
        elif program := shutil.which(
            worktree / word if "/" in word else word, path=env.get("PATH")
        ):
            found.append(Path(program))
    return found


def ignores_pythonpath(command: str) -> bool:
    return bool(_IGNORES_PYTHONPATH.search(command))


def _expanded(command: str, env: Mapping[str, str]) -> str:
    home = env.get("HOME", "")
    return re.sub(r"""(?:(?<!\w)~|"?\$HOME"?|\$\{HOME\})(?=/)""", lambda _: home, command)


def _words(command: str) -> list[str]:
    return re.findall(r"""[^\s;&|()<>'"`=]+""", command)
