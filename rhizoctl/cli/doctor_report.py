"""Formatting `doctor`'s findings for a person."""

from rhizoctl.cli.colour import Span, tone_of
from rhizoctl.cli.tables import wrap
from rhizoctl.common.findings import Finding
from rhizoctl.common.text import one_line


def describe(found: list[Finding], room: int | None = None) -> list[list[Span]]:
    """Return the findings as lines wrapped to `room` cells. Commands stay whole, to be copied."""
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
