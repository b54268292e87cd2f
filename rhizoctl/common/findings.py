"""The results of `doctor`. docs/guides/troubleshooting.md lists their codes."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "warning", "failure"]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    code: str
    message: str
    fix: str | None
    """What to do, in words."""
    command: str | None
    """A shell command that carries out the fix."""


@dataclass(frozen=True)
class Check:
    """A factory for the findings of one named check. A fix's command is given as unquoted words."""

    name: str

    def ok(self, message: str) -> Finding:
        return self._found("ok", "ok", message, None, ())

    def warning(self, code: str, message: str, fix: str, *command: object) -> Finding:
        return self._found("warning", code, message, fix, command)

    def failure(self, code: str, message: str, fix: str, *command: object) -> Finding:
        return self._found("failure", code, message, fix, command)

    def _found(
        self, level: Level, code: str, message: str, fix: str | None, command: Iterable[object]
    ) -> Finding:
        return Finding(self.name, level, code, message, fix, shlex.join(map(str, command)) or None)
