"""Which of a repository's queued landings can be checked now, and when to retry blocked ones."""

import errno
import math
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base import children, disk
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.records import Landings
from rhizod.work.workspace.trusted_settings import TrustedSettings

MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.25, 5
"""The shortest and longest delay, in seconds, between attempts at a blocked landing."""
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")
_FREE_SPACE = "Free some space on that disk."


class WaitingLandings:
    """One repository's queued landings, less those that are blocked or being withdrawn.

    Blocked landings are all retried at the same time, so that they can share a batch.
    """

    def __init__(self, landings: Landings, repository: Path) -> None:
        self._landings, self._repository = landings, repository
        self.withdrawing: set[str] = set()
        self._not_due: set[str] = set()
        self._ever_blocked: set[str] = set()
        self._delay = MIN_RETRY_DELAY
        self.retry_at = math.inf
        self._separated: set[str] = set()
        """Landings that are checked alone, since one of them may have blocked their batch."""

    def block(
        self, landing_ids: Iterable[str], reason: str, retry_after: float | None = None
    ) -> None:
        """Record why landings are blocked, and leave them out of the queue until the next retry."""
        if any(text in reason for text in _DISK_FULL) and _FREE_SPACE not in reason:
            reason = f"{reason}\n{_FREE_SPACE}"
        for landing in map(self._landings.find, landing_ids):
            if landing.id not in self._ever_blocked:
                self._delay = MIN_RETRY_DELAY
            self._not_due.add(landing.id)
            self._ever_blocked.add(landing.id)
            self.retry_at = min(self.retry_at, trio.current_time() + (retry_after or self._delay))
            self._landings.set_blocked(landing.id, reason)

    def separate_if_repeated(self, batch: Iterable[str]) -> None:
        """Break up a batch that is about to be blocked again, by a cause that names no member."""
        self._separated |= self._ever_blocked.intersection(batch)

    def ids(self) -> list[str]:
        """Return the landings that can be checked now, oldest first."""
        if self.retry_at <= trio.current_time():
            self._not_due, self.retry_at = set(), math.inf
            self._delay = min(2 * self._delay, MAX_RETRY_DELAY)
        found = self._landings.in_repository(self._repository, "queued")
        queued = [each.id for each in found if not each.awaits_push]
        self._ever_blocked.intersection_update(queued)
        self._separated &= self._ever_blocked
        left_out = self._not_due | self.withdrawing
        return [each for each in queued if each not in left_out]

    def for_planner(self, team: TrustedSettings, tip: str) -> planner.Queue:
        waiting, settings = self.ids(), team.settings
        for_review = (each for each in waiting if self._landings.find(each).awaits_review)
        alone = frozenset(waiting if team.uses_pull_requests else {*self._separated, *for_review})
        return planner.Queue(waiting, alone, tip, settings.land_batch, settings.gate_retries)


async def require_own_fault(daemon: Daemon, repository: Path, refusal: Refused) -> None:
    """Return only if a refusal may be due to the code that was checked.

    An outage is raised again, and a full disk or the lack of a sandbox is raised as `Blocked`.
    """
    if is_transient(refusal):
        raise refusal
    if refusal.code == "no_sandbox":
        raise Blocked(f"{refusal.message}\n{refusal.hint}")
    is_full = refusal.code != "gate_failed" and any(text in refusal.message for text in _DISK_FULL)
    if refusal.code in ("git_failed", "commit_failed"):  # git seldom says why
        for folder in (repository, daemon.home.data):
            with suppress(Refused):
                is_full |= (await disk.read(folder, shutil.disk_usage, folder)).free < children.MIB
    if is_full:
        raise Blocked(f"{refusal.message}\n{_FREE_SPACE}")
