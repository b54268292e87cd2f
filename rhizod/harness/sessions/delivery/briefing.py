"""The briefing, which tells a model who it is, who else is here, and which leases it holds.

A session is briefed each time that it starts, is compacted or is resumed.
"""

from rhizoctl.common.text import escape_for_prompt, first_bytes, one_line
from rhizod.bus.leases.lease import held_by
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Card
from rhizod.harness.sessions.session import Session

LINE_BYTES = 165
"""With five such lines and the fixed words, a briefing stays under 1 KB."""


async def write(session: Session) -> str:
    agent = session.agent
    here = {e.agent.name: e.card for e in await roster.living(agent.project)}
    tags = here.pop(agent.name, Card()).tags
    leases = await held_by(agent)
    locks = [lease for lease in leases if lease.kind in ("lock", "file")]
    lines = [
        _line("[RHIZO] You are", [f"'{agent.name}' in project '{agent.project.name}'"]),
        _line("Your tags:", [tag for tag in tags if tag != agent.project.name]),
        _line("Other agents here:", list(here) or ["none yet"]),
        _line("Your locks:", [lock.name for lock in locks]),
        _line("You hold:", [lease.place.label for lease in leases if lease not in locks]),
        "Their messages reach you by themselves, so never poll or wait for them. To write to "
        "them, or to lock files, use Rhizo's tools or `rhizoctl`.",
    ]
    return "\n".join(filter(None, lines))


def _line(label: str, words: list[str]) -> str:
    """Return `label` followed by as many of the words as fit in a line. Empty if there are none."""
    line = label
    for shown, word in enumerate(words):
        longer = f"{line}{',' if shown else ''} {escape_for_prompt(one_line(word))}"
        if len(longer.encode()) > LINE_BYTES - 20:
            line = line if shown else first_bytes(longer, LINE_BYTES - 20)
            return f"{line} (+{left} more)." if (left := len(words) - max(shown, 1)) else line
        line = longer
    return f"{line}." if words else ""
