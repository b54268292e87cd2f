"""Who a session is, and what it holds. It is said at each start, compaction and resume."""

from rhizoctl.text import inert, one_line
from rhizod.agents import roster
from rhizod.harnesses.session import Session

LINE_BYTES = 190
"""With four such lines and the fixed words, a briefing stays under 1 KB."""


async def write(session: Session) -> str:
    agent = session.agent
    peers = [e.agent.name for e in await roster.entries(agent.project) if e.alive and e.listed]
    lines = [
        _line("[RHIZO] You are", [f"'{agent.name}' in project '{agent.project.name}'"]),
        _line("Other agents here:", [name for name in peers if name != agent.name] or ["none yet"]),
        "Their messages reach you by themselves, so never poll or wait for them. To write to "
        "them, or to lock files, use Rhizo's tools or `rhizoctl`.",
    ]
    return "\n".join(filter(None, lines))


def _line(label: str, words: list[str]) -> str:
    """As many of the words as fit."""
    line = label
    for shown, word in enumerate(words):
        longer = f"{line}{',' * bool(shown)} {inert(one_line(word))}"
        if len(longer.encode()) > LINE_BYTES - 20:
            line = line if shown else longer.encode()[: LINE_BYTES - 20].decode(errors="ignore")
            return f"{line} (+{left} more)." if (left := len(words) - max(shown, 1)) else line
        line = longer
    return f"{line}." if words else ""
