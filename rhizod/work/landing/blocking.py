"""Landings that are blocked by something other than their own content, and when to retry them."""

import errno
import math
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base import children, disk
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.records import Landings

MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.25, 5
"""The shortest and longest delay, in seconds, between attempts at a blocked landing."""
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")
_FREE_SPACE = "Free some space on that disk."


class BlockedLandings:
    """One queue's blocked landings. They are retried together, so that they can share a batch."""

    def __init__(self, landings: Landings) -> None:
        self._landings = landings
        self._ids: set[str] = set()
        self._delay = MIN_RETRY_DELAY
        self.retry_at = math.inf

    def block(self, landing_ids: Iterable[str], reason: str) -> None:
        """Record why landings are blocked, and leave them out of the queue until the next retry."""
        if any(text in reason for text in _DISK_FULL) and _FREE_SPACE not in reason:
            reason = f"{reason}\n{_FREE_SPACE}"
        for landing in map(self._landings.find, landing_ids):
            self._ids.add(landing.id)
            if not landing.blocked:
                self._delay = MIN_RETRY_DELAY
            self.retry_at = min(self.retry_at, trio.current_time() + self._delay)
            if landing.is_open and landing.blocked != reason:
                since = landing.changed_at if landing.blocked else time.time()
                self._landings.update(landing.id, blocked=reason, changed_at=since)

    def not_yet_due(self) -> frozenset[str]:
        """Return the ids of the landings whose retry has yet to come."""
        if self.retry_at <= trio.current_time():
            self._ids, self.retry_at = set(), math.inf
            self._delay = min(2 * self._delay, MAX_RETRY_DELAY)
        return frozenset(self._ids)


async def require_own_fault(daemon: Daemon, repository: Path, refusal: Refused) -> None:
    """Return only if a refusal may be due to the code that was checked.

    An outage is raised again, and a full disk is raised as `Blocked`.
    """
    if is_transient(refusal):
        raise refusal
    is_full = refusal.code != "gate_failed" and any(text in refusal.message for text in _DISK_FULL)
    if refusal.code in ("git_failed", "commit_failed"):  # git seldom says why
        for folder in (repository, daemon.home.data):
            with suppress(Refused):
                is_full |= (await disk.read(folder, shutil.disk_usage, folder)).free < children.MIB
    if is_full:
        raise Blocked(f"{refusal.message}\n{_FREE_SPACE}")
