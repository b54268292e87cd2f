"""What `doctor` finds, on either side of the socket. docs/troubleshooting.md lists the codes."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rhizoctl.colour import Span, tone_of
from rhizoctl.tables import wrap
from rhizoctl.text import one_line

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
    """A shell command that does it."""


@dataclass(frozen=True)
class Check:
    """Makes the findings about one thing. A command is given as its words, and quoted here."""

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


def describe(found: list[Finding], room: int | None = None) -> list[list[Span]]:
    """A command is never wrapped, so that it can be copied."""
    column = min(max((len(each.check) for each in found), default=0), 12) + 2
    margin = len("warning  ") + column
    lines: list[list[Span]] = []
    for each in found:
        text = one_line(each.message + (f" [{each.code}] {each.fix}" if each.fix else ""))
        first, *rest = wrap(text, max(room - margin, 20)) if room else [text]
        label = f"{each.check}  ".ljust(column)
        lines.append([(each.level.ljust(9), tone_of(each.level)), (label, "bold"), first])
        lines += ([" " * margin, piece] for piece in rest)
        lines += [[" " * margin, (f"$ {each.command}", "cyan")]] if each.command else []
    return lines
