"""A repository's poller: the one background task that talks to its remote and its forge."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.core.agents import attention
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.catch_up.step import CONFLICT
from rhizod.work.landing.records import Landings
from rhizod.work.upstream import branch_poll, pull_request_poll
from rhizod.work.upstream.remote import Remote
from rhizod.work.workspace import private_sync
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

log = logging.getLogger(__name__)

INTERVAL = 60
"""Seconds between polls while there is open work."""
FIRST_RETRY = 2
"""Seconds until a poll that failed is tried again. The pause doubles, up to `INTERVAL`."""


@dataclass(frozen=True)
class Problem:
    """Something that stops a poll, or a part of one."""

    error: RhizoError
    since: float


@dataclass
class _Poll:
    """A poll that has yet to end, for those who wait for it."""

    is_asked_for: bool = False
    ended: trio.Event = field(default_factory=trio.Event)
    errors: list[RhizoError] = field(default_factory=list)


class Poller:
    """Polls one repository's upstream while some project has open work there, and when asked."""

    def __init__(self, daemon: Daemon, repository: Path) -> None:
        self._daemon, self._repository = daemon, repository
        self._busy_projects: set[str] = set()
        self._pushes: set[str] = set()
        self._next = _Poll()
        self._wakeup = trio.Event()
        self._due_at = self._resting_until = self._polled_at = -math.inf
        self._retry_delay: float = FIRST_RETRY
        self.problems: dict[str, Problem] = {}
        """What the last poll met, by error code."""
        daemon.spawn(self._run)

    @property
    def is_fresh(self) -> bool:
        """Whether the last poll is so recent that the next is not overdue."""
        return trio.current_time() < max(self._polled_at + 2 * INTERVAL, self._resting_until)

    def note_work(self, project_key: str, *, is_open: bool) -> None:
        """Say whether a project has open work in the repository."""
        if is_open != (project_key in self._busy_projects):
            self._busy_projects ^= {project_key}
            if not self._busy_projects:
                self._report([])
            self._wakeup.set()

    def note_pushes(self, pushes: set[str]) -> None:
        """Say which landings wait to be pushed. A new one does not wait for the next poll."""
        if pushes - self._pushes:
            self.hurry()
        self._pushes = pushes

    def hurry(self) -> None:
        """Poll as soon as any rate limit allows."""
        self._due_at = self._resting_until
        self._wakeup.set()

    async def poll(self) -> list[RhizoError]:
        """Wait for a poll that begins after this call, and return what went wrong in it."""
        poll = self._next
        poll.is_asked_for = True
        self._wakeup.set()
        await poll.ended.wait()
        return poll.errors

    async def _run(self) -> None:
        while True:
            self._wakeup = trio.Event()
            due_at = self._due_at if self._busy_projects else math.inf
            if not self._next.is_asked_for and due_at > trio.current_time():
                with trio.move_on_at(due_at):
                    await self._wakeup.wait()
                continue
            poll, self._next, self._due_at = self._next, _Poll(), math.inf
            poll.errors = await self._try_to_poll()
            self._schedule(poll.errors)
            self._report(poll.errors if self._busy_projects else [])
            self._explain_delay(poll.errors)
            poll.ended.set()

    async def _try_to_poll(self) -> list[RhizoError]:
        team = self._daemon.service(TrustedSettingsStore)[self._repository]
        try:
            return await self._poll(team) if team.upstream else []
        except RhizoError as error:
            return [error]
        except Exception as error:
            log.exception("polling the upstream of %s failed", self._repository)
            message = f"Rhizo could not follow {team.upstream}: {type(error).__name__}."
            return [Refused("poll_failed", message, "`rhizoctl daemon logs` has the details.")]

    async def _poll(self, team: TrustedSettings) -> list[RhizoError]:
        remote, trunk = await Remote.of(self._daemon, team), Trunk(self._daemon, team)
        before = await trunk.tip()  # which also remembers it, in case it is force-pushed away
        commit = await remote.fetch(remote.upstream.branch)
        if not team.uses_pull_requests:
            await branch_poll.run(self._daemon, team, remote, commit)
        if await trunk.tip() != before:
            private_sync.share_trunk_with_all(self._daemon, self._repository)
        return await pull_request_poll.run(self._daemon, team, remote)

    def _schedule(self, errors: list[RhizoError]) -> None:
        now = self._polled_at = trio.current_time()
        self._resting_until = now + max(
            (e.details.get("retry_after", 0) for e in errors), default=0
        )
        pause = self._retry_delay if errors else INTERVAL
        self._retry_delay = min(2 * self._retry_delay, INTERVAL) if errors else FIRST_RETRY
        self._due_at = max(min(self._due_at, now + pause), self._resting_until)

    def _report(self, errors: list[RhizoError]) -> None:
        """Keep one problem for each cause, with the time when that began."""
        known, self.problems = self.problems, {}
        # A conflict has an item of its own, which outlasts the open work.
        for error in (each for each in errors if not is_transient(each) and each.code != CONFLICT):
            since = known[error.code].since if error.code in known else time.time()
            self.problems.setdefault(error.code, Problem(error, since))
        if known.keys() != self.problems.keys():
            for project in self._daemon.service(Projects).served.values():
                attention.changed(project)

    def _explain_delay(self, errors: list[RhizoError]) -> None:
        """Show why landings are not pushed yet, to whoever lists them or waits for one."""
        team = self._daemon.service(TrustedSettingsStore)[self._repository]
        reason = f"{errors[-1].message}\n{errors[-1].hint}" if errors else ""
        with suppress(Refused):  # a full disk must not end the poller
            for landing in pull_request_poll.awaiting_push(self._daemon, team):
                self._daemon.service(Landings).set_blocked(landing.id, reason)

    def serves(self, project_key: str) -> bool:
        return project_key in self._busy_projects


class Pollers:
    """The daemon's pollers, one for each repository."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.running: dict[Path, Poller] = {}

    def of(self, repository: Path) -> Poller:
        """Return the repository's poller, starting it on first use."""
        if repository not in self.running:
            self.running[repository] = Poller(self._daemon, repository)
        return self.running[repository]
