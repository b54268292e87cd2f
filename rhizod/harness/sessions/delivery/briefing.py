"""The briefing, which tells a model who it is, who else is here, and which leases it holds.

A conversation is briefed once when it starts, and again when it is compacted or resumed.
"""

import shlex

from rhizoctl.common.text import escape_for_prompt, first_bytes, one_line
from rhizod.base.edits.install_site import InstallSite
from rhizod.bus.leases.lease import held_by
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Card
from rhizod.core.agents.spawned import confined_as, is_spawned
from rhizod.harness.sessions.session import Session

LINE_BYTES = 160
"""With five such lines and the fixed words, a briefing stays under 1 KB.

A spawned agent gets a few sentences more.
"""
_HOW_TO_INSTALL = (
    " When the project's dependencies have changed, as after a merge, install them with Rhizo's "
    '`land` tool with {"action": "setup"}.'
)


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
        "Their messages reach you by themselves, so never poll or wait for them. In a worktree of "
        "your own, lock only what git cannot merge.",
        _ways_to_act(session),
    ]
    return "\n".join(filter(None, lines))


def _ways_to_act(session: Session) -> str:
    """Say how the model reaches Rhizo from where it runs, and what its sandbox allows."""
    if confined := confined_as(session.daemon, session.agent):
        tools = "Use Rhizo's MCP tools: your sandbox blocks its command line."
        if not confined.is_unattended:
            return tools
        network = "may use the network" if confined.network else "have no network"
        return (
            f"{tools} You run unattended, so nobody can approve more than it allows: your commands "
            f"may write only to your worktree and $TMPDIR, and {network}. You can commit, rebase "
            f"and merge, but not push.{'' if confined.network else _HOW_TO_INSTALL}"
        )
    if is_spawned(session.daemon, session.agent):  # a login shell may reset PATH
        program = shlex.quote(str(InstallSite.programs / "rhizoctl"))
        return f"Use Rhizo's tools or `rhizoctl`, which is {program} if it is not on your PATH."
    return "Use Rhizo's tools or `rhizoctl`."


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
