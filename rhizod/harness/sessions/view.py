"""A session as its adapter sees it, and the calls to adapters during a session's life."""

from collections.abc import Mapping
from dataclasses import dataclass

from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import process_exit, turns
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.obstacles import Dialog
from rhizod.harness.sessions.session import Session, observes
from rhizod.harness.sessions.state import Unwakeable


@dataclass(frozen=True)
class View:
    """Implements `SessionView`, which documents each member."""

    _session: Session

    @property
    def id(self) -> str:
        return self._session.id

    @property
    def owner(self) -> Process | None:
        return self._session.processes.speaker

    @property
    def cwd(self) -> str | None:
        return self._session.cwd

    @property
    def transcript(self) -> str | None:
        return self._session.transcript

    @property
    def busy(self) -> bool:
        return self._session.state.busy

    @property
    def background(self) -> list[str]:
        return self._session.state.background

    @property
    def active_at(self) -> float:
        return self._session.state.active_at

    @property
    def dialogs(self) -> list[Dialog]:
        return self._session.state.dialogs

    @property
    def details(self) -> Mapping[str, str]:
        return self._session.details

    def remember(self, **details: str) -> None:
        self._session.details |= details
        self._sessions.save(self._session)

    def others(self) -> list["View"]:
        own, live = self._session, self._sessions.live.values()
        return [View(each) for each in live if each.kind == own.kind and each is not own]

    async def secret(self) -> str | None:
        return await self._session.daemon.vault.get(f"{self._session.kind}-{self.id}")

    async def report(self, event: Event) -> None:
        await turns.handle(self._session, event)

    def close(self) -> None:
        self._session.daemon.spawn(self._sessions.end, self._session)

    async def close_in(self, process: Process) -> None:
        session = self._session
        if process in session.processes and not process_exit.leave(session, process):
            await self.report(Event(kind="session_end", session=session.id))

    async def tell_plugin(self, what: str, **params: str) -> None:
        harness = self._session.harness
        if not (plugin := self._session.plugin):
            reason = f"The Rhizo plugin in {harness.title} is not connected."
            raise Unwakeable(reason, harness.how_to_reinstall)
        await plugin.connection.notify(what, {"session": self.id, **params})

    @property
    def _sessions(self) -> Sessions:
        return self._session.daemon.service(Sessions)


@runs_with_session
async def run_adapter_task(session: Session) -> None:
    await session.harness.run_in_background(View(session))


@observes
def let_adapter_observe(session: Session, event: Event) -> None:
    session.harness.observe(View(session), event)


async def run_adapter_cleanup(daemon: Daemon) -> None:
    stored = daemon.service(Sessions).records.values()
    for harness in HARNESSES.values():
        harness.tidy(daemon.home, {each.id for each in stored if each.kind == harness.name})
