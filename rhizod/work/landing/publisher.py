"""What a publisher does with a batch that passes the gate, and the one that moves a branch."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import trio

from rhizod.base import children
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.batches import Batch, Member
from rhizod.work.landing.move.branch import Move, Moved, checkout_of
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.move.index_repair import guard_index
from rhizod.work.landing.records import Landings, PassedBatch, StoredLanding
from rhizod.work.workspace import submodules
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings


class Publisher(Protocol):
    """The way in which a repository's checked landings go out."""

    async def as_published(self, batch: Batch, member: Member) -> Member | None:
        """Return the batch's next member as it would go out, or None if its landing has ended."""

    async def require_clear(self, base: str, head: str) -> None:
        """Raise `Blocked` if something is in the way of publishing `head`, a commit or a tree."""

    async def check_further(self, batch: Batch) -> None:
        """Raise `Refused` if a batch that has just passed the gate must fail all the same."""

    async def publish(self, batch: PassedBatch) -> bool:
        """Send out a batch, and return whether it is now the trunk's tip. Raises `Blocked`."""


@dataclass(frozen=True)
class BranchPublisher:
    """Moves the branch and its checkout. It is used under the queue's lock."""

    daemon: Daemon
    team: TrustedSettings
    lock: children.Lock

    async def as_published(self, batch: Batch, member: Member) -> Member:
        return member

    async def check_further(self, batch: Batch) -> None:
        """The gate is all that a branch asks for."""

    async def require_clear(self, base: str, head: str) -> None:
        assert self.team.branch
        await Move(self.team, self.lock, self.team.branch, base, head).check()

    async def publish(self, batch: PassedBatch) -> bool:
        team, branch = self.team, self.team.branch
        assert branch
        move = Move(team, self.lock, branch, batch.base, batch.head)
        try:
            moved = await move.make(f"rhizo: {' '.join(batch.landings)}")
        except Blocked:
            if await team.git().tip(branch) == batch.base:
                raise
            return False
        await _finish(self.daemon, team, branch, batch, moved)
        with suppress(Refused):
            for carried in self.daemon.service(Landings).in_repository(
                team.repository, "in_review"
            ):
                await end_if_landed(
                    self.daemon, team, carried, await team.git().tip(carried.branch)
                )
        return True


async def end_if_landed(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, tip: str | None
) -> bool:
    """Mark a landing as landed if `tip` contains it. Return whether the landing has ended.

    It may have landed just before a crash, as part of another landing, or by hand.
    """
    git, landings, batch = team.git(), daemon.service(Landings), landing.passed
    if not tip:
        return not landings.find(landing.id).is_open
    if landing.branch == team.settings.land_upstream:
        # Once it is in a pull request, the poller learns how that ends.
        if not landing.url and await Trunk(daemon, team).has(landing.commit):
            end_as_landed_before(landings, landing, tip)
    elif batch and await git.commit(batch.head) and await git.contains(tip, batch.head):
        await _finish(daemon, team, landing.branch, batch)
    elif await Trunk(daemon, team).has(landing.commit, tip):
        end_as_landed_before(landings, landing, tip)
    return not landings.find(landing.id).is_open


def end_as_landed_before(landings: Landings, landing: StoredLanding, tip: str) -> None:
    unchecked = {"gate": "", "passed": None, "base": None, "merged": None}
    detail = "It was on the branch already."
    landings.advance(landing.id, "reached_branch", tip=tip, detail=detail, **unchecked)


async def _finish(
    daemon: Daemon,
    team: TrustedSettings,
    branch: str,
    batch: PassedBatch,
    moved: Moved | None = None,
) -> None:
    """Update the checkout's index and submodules after a move, and mark the batch as landed.

    After a crash this runs again, without `moved`.
    """
    landings, trunk, warning = daemon.service(Landings), Trunk(daemon, team), ""
    await guard_index(daemon, team, branch, batch.base, batch.head, moved)
    members = [each for each in map(landings.get, batch.landings) if each and each.passed == batch]
    if team.branch == branch:
        for commit in (batch.head, *(each.commit for each in members if each.is_copy)):
            trunk.remember(commit)
    try:
        await update_submodules(team, branch, batch.base)
    except (Blocked, Refused) as error:
        warning = f"Run `git submodule update` in the main checkout, which failed: {error}"
    for landing in members:
        detail = _detail(landing, warning)
        landings.advance(
            landing.id, "reached_branch", tip=batch.head, detail=detail, needs_measuring=True
        )


def _detail(landing: StoredLanding, warning: str) -> str:
    """Say what was unusual about a landing that has landed, if anything."""
    notes = [warning] if warning else []
    if landing.is_copy:
        notes.append(
            "Copies of its own commits were landed, without those that had been on "
            f"{landing.branch} before. Start new work from {landing.branch}."
        )
    is_batched = landing.passed and len(landing.passed.landings) > 1
    if notes or landing.flaky or (landing.gate and is_batched):
        return " ".join([landing.verdict, *notes])
    return ""


async def update_submodules(team: TrustedSettings, branch: str, old: str) -> None:
    """Update the submodules in the branch's checkout, after the branch moved from `old`."""
    markers = (trio.Path(team.repository, "modules"), trio.Path(team.checkout, ".gitmodules"))
    if any([await each.exists() for each in markers]) and (
        checkout := await checkout_of(team, branch)
    ):
        await submodules.follow(team.git(checkout), old)
