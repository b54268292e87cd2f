"""What tox's default environment installs and runs.

tox itself is no good as a gate: it installs packages on every run, and wants several Pythons.
"""

import re
import shlex
from dataclasses import dataclass

from rhizod.app.init._toolchains.project import Project, Table, lookup, string, strings, table

_CONDITIONAL = re.compile(r"[\w!{},.-]+ ?:\s")


@dataclass(frozen=True)
class ToxEnvironment:
    """The settings that hold for every Python. Those for only some are left out."""

    file: str
    deps: list[str]
    extras: list[str]
    groups: list[str]
    commands: list[str]
    """Empty if they may depend on another folder or on variables that tox sets."""
    variables: dict[str, str]


def read(project: Project, pyproject: Table) -> ToxEnvironment:
    if project.has("tox.ini"):
        file, settings = "tox.ini", table(project.ini("tox.ini"), "testenv")
    elif project.has("tox.toml"):
        file, settings = "tox.toml", table(project.toml("tox.toml"), "env_run_base")
    else:
        file, settings = "pyproject.toml", table(pyproject, "tool", "tox", "env_run_base")

    def lines(*keys: str) -> list[str]:
        found = (line for key in keys for line in strings(settings, key))
        plain = (re.sub(r"\{tox_?(inidir|root)\}/", "", line) for line in found)
        return [line for line in plain if not _CONDITIONAL.match(line)]

    def names(key: str) -> list[str]:
        return [name.strip() for line in lines(key) for name in line.split(",")]

    assigned = (line.partition("=") for line in lines("setenv", "set_env"))
    variables = {name.strip(): value.strip() for name, _, value in assigned}
    has_own_folder = "changedir" in settings or "change_dir" in settings
    commands = [] if has_own_folder else _commands(settings)
    return ToxEnvironment(
        file, lines("deps"), names("extras"), names("dependency_groups"), commands, variables
    )


def _commands(settings: Table) -> list[str]:
    found = lookup(settings, "commands")
    if isinstance(found, list):
        return [shlex.join(_words(each)) for each in found if isinstance(each, list)]
    text = string(settings, "commands").replace("\\\n", " ")
    text = re.sub(r"\{posargs(?::([^{}]*))?\}", lambda match: match[1] or "", text)
    lines = strings(re.sub(r"\{env_?python\}", "python", text).replace("[]", ""))
    return [line for line in lines if not _CONDITIONAL.match(line)]


def _words(command: list[object]) -> list[str]:
    """Return a command of tox's TOML format, with each substitution replaced by its default."""
    parts = ([each] if isinstance(each, str) else strings(each, "default") for each in command)
    return [word for part in parts for word in part if word != "{posargs}"]
