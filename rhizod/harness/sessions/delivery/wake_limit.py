"""The wake limit: pauses two agents that keep waking each other, before they waste tokens."""

import time
from collections import defaultdict

from pydantic import Field

from rhizoctl.common.text import duration
from rhizod.base import names
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import send_methods
from rhizod.bus.mail.message import SYSTEM
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.who import Row, annotates_roster
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.delivery.inbox import Item
from rhizod.harness.sessions.live import Sessions


class Party(Model):
    """One of the two agents in a pause."""

    key: str
    project: str
    name: str

    def address_from(self, project: Project) -> str:
        return self.name if self.project == project.name else f"{self.project}/{self.name}"


class WakePause(Model):
    """A time during which mail between two agents wakes neither of them."""

    parties: list[Party]
    until: float


def _author(reader: Agent, sender: str) -> Agent:
    address = names.Address.parse(sender)
    if address.host:
        return Agent(reader.project, sender)
    return Agent(reader.project.sibling(address.project or reader.project.name), address.name)


def _pair(reader: Agent, sender: str) -> str:
    """Return the key of a pair of agents, which is the same whichever of them is the sender."""
    return " ".join(sorted([reader.key, _author(reader, sender).key]))


class WakeLimit:
    """Counts how often each pair of agents wake each other, and pauses pairs over the limit."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._pauses = daemon.database.table("wake_pauses", WakePause)
        self._wakes: defaultdict[str, list[float]] = defaultdict(list)
        self._counted_up_to: dict[tuple[str, str], str] = {}

    @property
    def pauses(self) -> dict[str, WakePause]:
        for pair, pause in self._pauses.items():
            if pause.until <= time.time():
                del self._pauses[pair]
        return dict(self._pauses)

    def seconds_left(self, reader: Agent, sender: str) -> float:
        """Return for how much longer mail from `sender` will not wake `reader`."""
        pause = self._pauses.get(_pair(reader, sender)) if self._pauses else None
        return max(pause.until - time.time(), 0) if pause else 0

    def may_wake(self, reader: Agent, waiting: list[Item]) -> list[Item]:
        """Return the messages that ask for a wake and whose sender is not paused."""
        senders = {item.sender for item in waiting if item.wakes}
        heard = {sender for sender in senders if not self.seconds_left(reader, sender)}
        return [item for item in waiting if item.wakes and item.sender in heard]

    async def count(self, reader: Agent, wakers: list[Item]) -> None:
        """Count a turn that this mail has started. A backlog that takes several counts once."""
        settings, now = reader.project.settings, time.time()
        for sender in {item.sender for item in wakers if not item.from_user} - {SYSTEM}:
            positions = [item.position for item in wakers if item.sender == sender]
            if min(positions) <= self._counted_up_to.get((reader.key, sender), ""):
                continue
            self._counted_up_to[reader.key, sender] = max(positions)
            pair = _pair(reader, sender)
            recent = [at for at in self._wakes[pair] if at > now - settings.wake_window]
            self._wakes[pair] = [*recent, now]
            if len(self._wakes[pair]) > settings.wake_limit:
                del self._wakes[pair]
                await self._pause(pair, reader, _author(reader, sender))

    def lift(self, pair: str) -> None:
        keys = {party.key for party in self._pauses.pop(pair).parties}
        for session in self._daemon.service(Sessions).live.values():
            if session.agent.key in keys:
                session.retry_wake()

    async def _pause(self, pair: str, one: Agent, other: Agent) -> None:
        settings = one.project.settings
        parties = [Party(key=a.key, project=a.project.name, name=a.name) for a in (one, other)]
        pause = self._pauses[pair] = WakePause(
            parties=parties, until=time.time() + settings.wake_window
        )
        window = duration(settings.wake_window)
        for agent, peer in ((one, other), (other, one)):
            name = peer.address_from(agent.project)
            await send_methods.tell_address(
                self._daemon,
                agent.project,
                names.Address.parse(agent.name),
                f"Mail between you and {name} is paused",
                f"It started more than {settings.wake_limit} turns in {window}. For the next "
                f"{window} it waits without waking either of you. Do not answer just to agree or "
                "to thank. Your user can lift the pause with `rhizoctl resume`.",
                about=f"{pair} {pause.until}",
            )


class ResumeAgentParams(Params):
    agent: str | None = Field(None, description="Only this agent's pauses.")


@method("agent.resume")
async def resume(caller: Caller, params: ResumeAgentParams) -> list[list[str]]:
    """Lift the wake limit's pauses in this project. Returns the pairs that were paused."""
    project, limit = await caller.project(), caller.daemon.service(WakeLimit)
    name = params.agent and project.normalise(params.agent, "agent")
    lifted = []
    for pair, pause in limit.pauses.items():
        if any(party.key == Agent(project, name or party.name).key for party in pause.parties):
            limit.lift(pair)
            lifted.append(sorted(party.address_from(project) for party in pause.parties))
    return lifted


@annotates_roster
async def show_pauses(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    for pause in daemon.service(WakeLimit).pauses.values():
        for party, peer in (pause.parties, pause.parties[::-1]):
            for row in rows:
                if Agent(project, row.agent).key == party.key:
                    row.paused_with.append(peer.address_from(project))
