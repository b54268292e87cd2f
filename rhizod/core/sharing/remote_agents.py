"""A shared project's live agents on its other hosts, as those hosts last reported them."""

import time
from typing import Annotated

from pydantic import AfterValidator, Field

from rhizoctl.common.text import inert, one_line
from rhizod.base import names
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import roster
from rhizod.core.agents.attention import Item, Kind, lists_items
from rhizod.core.agents.roster import Agent, Card, Condition, Entry
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

REPORT_EVERY = 60
BELIEVED_FOR = 150
"""Seconds. A short partition takes nobody off the roster, so their mail waits for them."""

Remark = Annotated[str, AfterValidator(lambda text: inert(one_line(text[:400])))]
"""A peer's words, cut to one harmless line."""


class RemoteAgent(Model):
    name: names.Member
    tags: list[names.Name] = Field(max_length=256)
    condition: Condition
    until: int | None = Field(ge=0, lt=2**40)
    harness: Remark
    branch: Remark
    spawned: bool

    @classmethod
    def of(cls, entry: Entry) -> "RemoteAgent":
        shown = entry.card.model_dump(include={"tags", "until", "harness", "branch", "spawned"})
        return cls(name=entry.agent.name, condition=entry.card.condition_if(alive=True), **shown)


class Report(Model):
    project_key: str
    host: str
    agents: list[RemoteAgent]
    """Named as they are addressed from here."""
    since: dict[str, float]
    """When each came into its condition."""
    at: float


class RemoteAgents:
    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("fellows", Report)

    @property
    def have_reported(self) -> bool:
        return bool(self._table)

    def reports(self, project: Project) -> list[Report]:
        ours = (each for each in self._table.values() if each.project_key == project.key)
        return [each for each in ours if each.at + BELIEVED_FOR > time.time()]

    def living(self, project: Project) -> list[Entry]:
        return [
            Entry(Agent(project, each.name), _card(each, report.host), "", True, True, 0)
            for report in self.reports(project)
            for each in report.agents
        ]

    def hear(self, project: Project, host: str, agents: list[RemoteAgent]) -> list[tuple[str, str]]:
        """Returns each change as the kind of its event, and the agent's name."""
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


async def everyone_living(daemon: Daemon, project: Project) -> list[Entry]:
    return [*await roster.living(project), *daemon.service(RemoteAgents).living(project)]


_NEEDS: dict[Condition, tuple[Kind, str]] = {
    "waiting": ("permission", "It waits for a person."),
    "limited": ("limited", "It has met a usage limit."),
}


@lists_items
async def remote_agents_in_need(daemon: Daemon, project: Project) -> list[Item]:
    """What a dialog asks stays on its host, and only a person there can answer it."""
    items = []
    for report in daemon.service(RemoteAgents).reports(project):
        for each in (each for each in report.agents if each.condition in _NEEDS):
            (kind, text), since = _NEEDS[each.condition], report.since[each.name]
            text += " `rhizoctl now` on its own host says more."
            items.append(Item(project, kind, f"{each.name} {since}", each.name, text, since))
    return items
