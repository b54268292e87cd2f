"""The roster in Redis: each agent's sealed card, and whether the agent is alive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NotRequired, TypedDict

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Row, script
from rhizod.core.store.slices import slices

_EVENT_FIELDS = ("state", "tags", "activity", "branch", "until")
LONGEST_WORD = 300

TOPIC = "roster"
"""The doorbell topic that rings when an agent opens, departs or changes its card."""

Condition = Literal["working", "idle", "waiting", "limited", "paused", "deaf", "offline"]


class Card(Model):
    """An agent's description of itself, as stored in the roster."""

    tags: list[str] = []
    state: str = "idle"
    activity: str = ""
    host: str = ""
    harness: str = ""
    branch: str = ""
    remote: str = ""
    wakeable: bool = False
    """The agent is a harness session that mail can wake, so it counts as listening."""
    spawned: bool = False
    scripted: bool = False
    """The session answers one prompt for a script, so it gets only mail addressed to it by name."""
    renamed_to: str | None = None
    condition: Condition | None = None
    """As its daemon last saw it. Most agents that are not sessions have none."""
    until: int | None = None
    is_person: bool = False
    """The name is `human`, and no program has opened it as an agent."""

    def condition_if(self, *, alive: bool) -> Condition:
        if not alive:
            return "offline"
        return self.condition or ("working" if self.state == "busy" else "idle")


@dataclass(frozen=True)
class Agent:
    """A name in a project. The agent need not be registered."""

    project: Project
    name: str

    @property
    def key(self) -> str:
        return f"{self.project.key} {self.name}"

    def address_from(self, project: Project) -> str:
        """Return the address by which agents in `project` reach this agent."""
        return (
            self.name if project.name == self.project.name else f"{self.project.name}/{self.name}"
        )

    def seal_card(self, card: Card) -> str:
        return self.project.seal(card, f"agent/{self.name}")

    def unseal_card(self, sealed: object) -> Card | None:
        return _unseal_card(self.project, self.name, sealed) if isinstance(sealed, str) else None


@dataclass(frozen=True)
class Entry:
    """One agent's record in the roster."""

    agent: Agent
    card: Card
    sealed: str
    listed: bool
    """False once closed or swept. The name is still known, and mail to it is kept."""
    alive: bool
    idle_seconds: int


class _Names(TypedDict):
    names: list[str]
    cursor: NotRequired[str]
    left_out: int


@script("agents/names")
async def _names(project: Project, /, *, offline: int | None, cursor: str | None) -> _Names: ...


@script("agents/read")
async def _read(project: Project, /, *, names: list[str]) -> list[Row]: ...


@script("agents/edit")
async def _edit(
    project: Project, /, *, name: str, before: str, after: str, news: dict[str, str]
) -> bool: ...


async def entries(project: Project, name: str | None = None) -> list[Entry]:
    """Return every known agent, or the one named. Cards that fail verification are left out.

    Offline agents accumulate, so frequent callers should use `living` or `recent`.
    """
    return await _named(project, [name]) if name else (await recent(project, None))[0]


async def living(project: Project) -> list[Entry]:
    return [entry for entry in (await recent(project, 0))[0] if entry.alive]


async def recent(project: Project, offline: int | None) -> tuple[list[Entry], int]:
    """Return the live agents and the last `offline` to go offline, and a count of the rest.

    With `offline` None, every known agent is returned.
    """
    found = await _names(project, offline=offline, cursor=None)
    names = set(found["names"])
    while "cursor" in found:
        found = await _names(project, offline=None, cursor=found["cursor"])
        names.update(found["names"])
    return await _named(project, sorted(names)), found["left_out"]


async def _named(project: Project, names: list[str]) -> list[Entry]:
    found: list[Entry] = []
    for some in slices(names):
        found += filter(None, [_entry(project, row) for row in await _read(project, names=some)])
    return found


async def entry_of(agent: Agent) -> Entry | None:
    return next(iter(await entries(agent.project, agent.name)), None)


async def edit(agent: Agent, change: Callable[[Card], dict[str, Any]]) -> Card:
    """Update some fields of a card, retrying if another writer changed it first."""
    while (entry := await entry_of(agent)) and entry.listed:
        card = entry.card.model_copy(update=change(entry.card))
        sealed = agent.seal_card(card)
        news = _event_fields(agent.project, entry.card, card)
        if await _edit(
            agent.project, name=agent.name, before=entry.sealed, after=sealed, news=news
        ):
            return card
    raise Refused(
        "not_registered",
        f"Agent '{agent.name}' is not registered.",
        f"Run `rhizoctl open {agent.name}`.",
    )


def _event_fields(project: Project, old: Card, new: Card) -> dict[str, str]:
    """Describe a card's change for its event. Events are not sealed, so free text is left out."""
    changed = [name for name in _EVENT_FIELDS if getattr(old, name) != getattr(new, name)]
    news = {"changed": ",".join(changed)}
    if (condition := new.condition_if(alive=True)) != old.condition_if(alive=True):
        news["condition"] = condition
    if not project.settings.encrypt:
        values = {"state": new.state, "tags": ",".join(new.tags)}
        news |= {k: v for k, v in values.items() if k in changed and len(v) <= LONGEST_WORD}
    return {name: word for name, word in news.items() if word}


def _entry(project: Project, row: Row) -> Entry | None:
    agent = Agent(project, row["name"])
    if not (card := agent.unseal_card(row.get("card"))):
        return None
    return Entry(agent, card, row["card"], row["listed"], row["alive"], row["idle"] // 1000)


@lru_cache(maxsize=64)  # every receipt reads its recipient's card
def _unseal_card(project: Project, name: str, sealed: str) -> Card | None:
    return project.unseal(Card, sealed, f"agent/{name}")
