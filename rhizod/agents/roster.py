"""Agents as Redis knows them: a sealed card each, and whether they are alive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model
from rhizod.store.project import Project
from rhizod.store.scripts import Script

_READ = Script("agents/read")
_EDIT = Script("agents/edit")


class Card(Model):
    """What an agent says about itself."""

    tags: list[str] = []
    state: str = "idle"
    activity: str = ""
    host: str = ""
    harness: str = ""
    branch: str = ""
    remote: str = ""
    wakeable: bool = False
    """A harness session that mail wakes, which is as good as a listener."""
    renamed_to: str | None = None


@dataclass(frozen=True)
class Agent:
    project: Project
    name: str

    @property
    def key(self) -> str:
        return f"{self.project.key} {self.name}"

    def address_from(self, project: Project) -> str:
        """How agents in `project` address this one."""
        return (
            self.name if project.name == self.project.name else f"{self.project.name}/{self.name}"
        )

    def seal_card(self, card: Card) -> str:
        return self.project.seal(card, f"agent/{self.name}")

    def unseal_card(self, sealed: object) -> Card | None:
        return _unseal_card(self.project, self.name, sealed) if isinstance(sealed, str) else None


@dataclass(frozen=True)
class Entry:
    agent: Agent
    card: Card
    sealed: str
    listed: bool
    """False once closed or swept. The name is still known, and mail to it is kept."""
    alive: bool
    idle_seconds: int


async def entries(project: Project, name: str | None = None) -> list[Entry]:
    """Every known agent, or the one named. A card that fails verification is left out."""
    found = (_entry(project, row) for row in await project.run(_READ, name=name))
    return sorted(filter(None, found), key=lambda entry: entry.agent.name)


async def entry_of(agent: Agent) -> Entry | None:
    return next(iter(await entries(agent.project, agent.name)), None)


async def edit(agent: Agent, change: Callable[[Card], dict[str, Any]]) -> Card:
    """Update some fields of a card, starting again if someone else got there first."""
    while (entry := await entry_of(agent)) and entry.listed:
        card = entry.card.model_copy(update=change(entry.card))
        sealed = agent.seal_card(card)
        if await agent.project.run(_EDIT, name=agent.name, before=entry.sealed, after=sealed):
            return card
    raise Refused(
        "not_registered",
        f"Agent '{agent.name}' is not registered.",
        f"Run `rhizoctl open {agent.name}`.",
    )


def _entry(project: Project, row: dict[str, Any]) -> Entry | None:
    agent = Agent(project, row["name"])
    if not (card := agent.unseal_card(row.get("card"))):
        return None
    return Entry(agent, card, row["card"], row["listed"], row["alive"], row["idle"] // 1000)


@lru_cache(maxsize=64)  # every receipt reads its recipient's card
def _unseal_card(project: Project, name: str, sealed: str) -> Card | None:
    return project.unseal(Card, sealed, f"agent/{name}")
