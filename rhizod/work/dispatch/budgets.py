"""The daily budget: counting spawned agents' tokens, and pausing dispatch once they are used up.

A day runs from midnight to midnight in this host's time zone. Each host counts its own agents.
"""

import time
from datetime import datetime, timedelta
from pathlib import Path

import trio

from rhizod.base.rpc.registry import Model
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.activity.usage import READ_EVERY, WRITTEN_WITHIN, Usage
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.dispatch import assignments
from rhizod.work.dispatch.usage_meters import COUNTED_WITHIN
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettingsStore, on_trusted


def next_midnight(now: float) -> float:
    today = datetime.fromtimestamp(now).date()
    return datetime.combine(today + timedelta(days=1), datetime.min.time()).timestamp()


class DailyCount(Model):
    """The tokens that one project's spawned agents have used in one day."""

    ends_at: float = 0
    tokens: int = 0
    by_session: dict[str, int] = {}
    """What has been counted of each live session, on this day or an earlier one."""
    repositories: frozenset[Path] = frozenset()
    """Where the agents work. Their trusted settings give the budget."""

    def with_total(self, session: str, total: int, now: float) -> "DailyCount":
        """Return the count once a session has used `total` tokens since it began."""
        rise = max(total - (counted := self.by_session.get(session, 0)), 0)
        is_same_day = now < self.ends_at
        return DailyCount(
            ends_at=self.ends_at if is_same_day else next_midnight(now),
            tokens=rise + (self.tokens if is_same_day else 0),
            by_session=self.by_session | {session: counted + rise},
            repositories=self.repositories,
        )

    def paused_for(self, budget: int, now: float) -> float:
        return max(self.ends_at - now, 0) if 0 < budget <= self.tokens else 0


class DailyCounts:
    """This host's count for each project."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("daily_tokens", DailyCount)
        self._paused_since: dict[str, float] = {}

    def of(self, project: Project) -> DailyCount:
        return self._table.get(project.key) or DailyCount()

    def budget_of(self, project: Project) -> int:
        """The lowest daily budget among the project's repositories, or 0 if none has one."""
        teams = self._daemon.service(TrustedSettingsStore)
        found = (teams.of_repository(each) for each in self.of(project).repositories)
        return min(filter(None, (each.settings.budget_daily_tokens for each in found)), default=0)

    def paused_since(self, project: Project) -> float | None:
        if not dispatch_paused_for(self._daemon, project):
            self._paused_since.pop(project.key, None)
            return None
        return self._paused_since.setdefault(project.key, time.time())

    def is_counted(self, session: Session) -> bool:
        return _key_of(session) in self.of(session.agent.project).by_session

    async def begin(self, session: Session) -> None:
        project, checkout = session.agent.project, await session.checkout()
        count = self.of(project).with_total(_key_of(session), 0, time.time())
        if checkout:
            count.repositories |= {checkout.repository.common_dir}
        self._table[project.key] = count

    async def update(self, session: Session) -> None:
        project, reader = session.agent.project, session.service(Usage).reader
        await reader.read(session.transcript)
        total = reader.tokens(session.started_at) or session.state.tokens_reported or 0
        count, key = self.of(project), _key_of(session)
        if key in count.by_session and total > count.by_session[key]:
            self._table[project.key] = count.with_total(key, total, time.time())
            if self.paused_since(project):
                attention.changed(project)

    async def end(self, session: Session) -> None:
        await trio.sleep(WRITTEN_WITHIN)
        await self.update(session)
        project, key = session.agent.project, _key_of(session)
        count = self.of(project)
        others = {each: total for each, total in count.by_session.items() if each != key}
        self._table[project.key] = count.model_copy(update={"by_session": others})


def _key_of(session: Session) -> str:
    """A conversation that is resumed keeps its key, and has new counters."""
    return f"{session.key} {session.started_at}"


def dispatch_paused_for(daemon: Daemon, project: Project) -> float:
    """Return the seconds for which the daily budget pauses dispatch. Zero if it does not."""
    counts = daemon.service(DailyCounts)
    return counts.of(project).paused_for(counts.budget_of(project), time.time())


@runs_with_session
async def count_tokens(session: Session) -> None:
    """Count a spawned agent's tokens while it works and just afterwards, whatever the work is."""
    counts, state = session.daemon.service(DailyCounts), session.state
    if not (counts.is_counted(session) or is_spawned(session.daemon, session.agent)):
        return
    await counts.begin(session)
    await counts.update(session)  # for what it used while no daemon ran

    async def attempt() -> Again:
        if not state.is_occupied and state.quiet_for > COUNTED_WITHIN:
            return Again()
        await counts.update(session)
        return Again(READ_EVERY if state.is_occupied else WRITTEN_WITHIN)

    await session.agent.project.wait([session.topic], attempt)


@observes
def count_last_tokens(session: Session, event: Event) -> None:
    daemon = session.daemon
    has_ended = event.kind == "session_end" and not daemon.service(Sessions).is_live(session)
    if has_ended and (counts := daemon.service(DailyCounts)).is_counted(session):
        daemon.spawn(counts.end, session)


@on_trusted
def follow_new_budget(daemon: Daemon) -> None:
    for project in daemon.service(Projects).served.values():
        project.ring(assignments.TOPIC)
        attention.changed(project)


@lists_items
async def paused_dispatch(daemon: Daemon, project: Project) -> list[Item]:
    counts = daemon.service(DailyCounts)
    if not (since := counts.paused_since(project)):
        return []
    count, budget = counts.of(project), counts.budget_of(project)
    text = (
        f"Dispatch is paused until midnight: spawned agents have used {count.tokens:,} tokens "
        f"today, and budget.daily_tokens is {budget:,}. Running tasks go on. To resume sooner, "
        f"raise that setting, and {TRUST_HINT}"
    )
    return [Item(project, "limited", f"daily budget {count.ends_at} {budget}", None, text, since)]
