"""`land.wait`: waiting for a landing's outcome, with notices of its progress."""

import math
import time
from collections import Counter
from contextlib import suppress

from pydantic import Field

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.progress import QueueProgress
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import (
    PROGRESS_TOPIC,
    TOPIC,
    Landing,
    LandingId,
    Landings,
    StoredLanding,
)
from rhizod.work.workspace.gate_worktree import folder_of
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore

SESSION_WAIT = 90
"""Seconds that a session's command waits. Harnesses give up on a command after two minutes."""
PROGRESS_EVERY = 60
"""Seconds after which progress is shown again although the same run goes on."""


class WaitForLandingParams(Params):
    id: LandingId
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")
    progress: bool = Field(False, description="Send its place and the gate's progress as notices.")
    until_pushed: bool = Field(False, description="Also return once it is in a pull request.")


@method("land.wait", waits=True)
async def wait(caller: Caller, params: WaitForLandingParams) -> Landing:
    """Wait for a landing to end, and return it as it then stands. Giving up does not withdraw it.

    It also returns while the landing is held for a red branch. In a session it also returns on
    entering review, and after 90 seconds.
    """
    caller.ignore_untrusted_settings()
    daemon, waiter = caller.daemon, await caller.identify()
    landings = daemon.service(Landings)
    landing, notices = landings.find(params.id), _Notices(caller, params.progress)
    project = landings.project_of(landing) or waiter.project
    timeout = min(params.timeout or math.inf, SESSION_WAIT if caller.session else math.inf)

    async def attempt() -> bool | Again:
        now = landings.find(landing.id)
        if now.state == "in_review" and now.url:
            if now.reported and (caller.session or params.until_pushed):
                return True
        elif now.state == "in_review" and caller.session:
            return True
        if now.reported and (not now.is_open or await _is_still_held(daemon, now)):
            return True
        await notices.send(landings.find(landing.id))
        return Again(PROGRESS_EVERY) if params.progress else Again()

    is_author = (waiter.project.key, waiter.name) == (landing.project_key, landing.agent)
    watched = Counter([landing.id] if is_author else [])
    gate_folder = folder_of(daemon, landing.repository)
    landings.waiters += watched
    try:
        with daemon.service(Presence).waiting(waiter), caller.following(gate_folder):
            await project.wait([TOPIC, PROGRESS_TOPIC], attempt, timeout)
    finally:
        landings.waiters -= watched
    if (landing := landings.find(landing.id)).is_unnoticed and (is_author or not caller.session):
        landings.update(landing.id, is_unnoticed=False)
    return landing.shown()


async def _is_still_held(daemon: Daemon, landing: StoredLanding) -> bool:
    """Whether a landing is held for the tip that the branch has now, which may have just moved."""
    team = daemon.service(TrustedSettingsStore)[landing.repository]
    red = daemon.service(FindingsStore).of(team).red
    if not (landing.held_since and red and landing.id in red.held):
        return False
    with suppress(Refused):
        if red.commit != await team.tip_of(landing.branch):
            daemon.service(MergeQueues).of(landing.repository).wake()
            return False
    return True


class _Notices:
    """Tells one waiting caller of each change in what its landing waits for."""

    def __init__(self, caller: Caller, wants_progress: bool) -> None:
        self._caller, self._wants_progress = caller, wants_progress
        self._last_cause: str | None = None
        self._sent_at = -math.inf

    async def send(self, landing: StoredLanding) -> None:
        if landing.state == "in_review" and landing.url:
            text = landing.blocked or f"It is in the pull request {landing.url}"
            await self._send_once(landing, text, text)
        elif landing.state == "in_review":
            text = f"It waits for {landing.reviewer} to review it."
            if landing.reviewer == HUMAN:
                text += f" To approve it from another terminal: rhizoctl land approve {landing.id}"
            await self._send_once(landing, text, text)
        elif landing.blocked:
            await self._send_once(landing, landing.blocked, landing.blocked)
        elif self._wants_progress and landing.is_open:
            progress = QueueProgress(self._caller.daemon, landing.repository)
            if time.monotonic() - self._sent_at >= PROGRESS_EVERY and progress.running:
                self._last_cause = None
            # Between two runs there is nothing new to say.
            if (run := progress.running) or (self._last_cause is None and len(progress.queued) > 1):
                await self._send_once(landing, progress.describe(landing), run.id if run else "")

    async def _send_once(self, landing: StoredLanding, text: str, cause: str) -> None:
        if cause != self._last_cause:
            self._last_cause, self._sent_at = cause, time.monotonic()
            await self._caller.warn(f"{landing.id}: {text}")
