"""A shared project's live agents on its other hosts, as those hosts last reported them."""

import time
from typing import Annotated

from pydantic import AfterValidator, Field

from rhizoctl.common.text import escape_for_prompt, one_line
from rhizod.base import names
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import roster
from rhizod.core.agents.attention import Item, Kind, lists_items
from rhizod.core.agents.roster import Agent, Card, Condition, Entry
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

REPORT_EVERY = 60
REPORT_TTL = 150
"""Seconds that a report stays valid.

A short partition takes nobody off the roster, so their mail waits for them.
"""

PeerText = Annotated[str, AfterValidator(lambda text: escape_for_prompt(one_line(text[:400])))]
"""Text from a peer, cut to one harmless line."""


class RemoteAgent(Model):
    """A live agent on another host, as that host describes it."""

    name: names.Member
    tags: list[names.Name] = Field(max_length=256)
    condition: Condition
    until: int | None = Field(ge=0, lt=2**40)
    harness: PeerText
    branch: PeerText
    spawned: bool

    @classmethod
    def of(cls, entry: Entry) -> "RemoteAgent":
        shown = entry.card.model_dump(include={"tags", "until", "harness", "branch", "spawned"})
        return cls(name=entry.agent.name, condition=entry.card.condition_if(alive=True), **shown)


class Report(Model):
    """The latest list of a project's live agents that one host sent, received at the time `at`."""

    project_key: str
    host: str
    agents: list[RemoteAgent]
    """The agents, named as they are addressed from this host."""
    since: dict[str, float]
    """By agent name: when the agent entered its present condition."""
    at: float


class RemoteAgents:
    """The service that stores other hosts' reports. "fellows" is the stored name of its table."""

    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("fellows", Report)

    @property
    def have_reported(self) -> bool:
        return bool(self._table)

    def reports(self, project: Project) -> list[Report]:
        """Return the project's reports that have not expired."""
        ours = (each for each in self._table.values() if each.project_key == project.key)
        return [each for each in ours if each.at + REPORT_TTL > time.time()]

    def hosts(self, project: Project) -> list[str]:
        """The project's other hosts that have ever reported, whether or not they are reachable."""
        return [each.host for each in self._table.values() if each.project_key == project.key]

    def living(self, project: Project) -> list[Entry]:
        return [
            Entry(Agent(project, each.name), _card(each, report.host), "", True, True, 0)
            for report in self.reports(project)
            for each in report.agents
        ]

    def hear(self, project: Project, host: str, agents: list[RemoteAgent]) -> list[tuple[str, str]]:
        """Store a host's report, and return each change as (event kind, agent name)."""
        now, last = time.time(), self._table.get(key := f"{project.key} {host}")
        before = {each.name: each for each in last.agents} if last else {}
        since = {
            each.name: last.since[each.name]
            if last and each.name in before and before[each.name].condition == each.condition
            else now
            for each in agents
        }
        self._table[key] = Report(
            project_key=project.key, host=host, agents=agents, since=since, at=now
        )
        project.ring(roster.TOPIC)
        changed = (each.name for each in agents if before.get(each.name) != each)
        return [
            *(("agent.changed" if name in before else "agent.opened", name) for name in changed),
            *(("agent.closed", name) for name in sorted(before.keys() - since.keys())),
        ]


def _card(remote_agent: RemoteAgent, host: str) -> Card:
    state = "busy" if remote_agent.condition == "working" else "idle"
    return Card(host=host, state=state, **remote_agent.model_dump(exclude={"name"}))


async def all_live_agents(daemon: Daemon, project: Project) -> list[Entry]:
    """Return the project's live agents, both local and remote."""
    return [*await roster.living(project), *daemon.service(RemoteAgents).living(project)]


_NEEDS: dict[Condition, tuple[Kind, str]] = {
    "waiting": ("permission", "It waits for a person."),
    "limited": ("limited", "It has met a usage limit."),
}


@lists_items
async def remote_agents_in_need(daemon: Daemon, project: Project) -> list[Item]:
    """List the remote agents that wait for a person or have met a usage limit.

    A dialog's text stays on its host, and only a person there can answer it.
    """
    items = []
    for report in daemon.service(RemoteAgents).reports(project):
        for each in (each for each in report.agents if each.condition in _NEEDS):
            (kind, text), since = _NEEDS[each.condition], report.since[each.name]
            text += " `rhizoctl now` on its own host says more."
            items.append(Item(project, kind, f"{each.name} {since}", each.name, text, since))
    return items
