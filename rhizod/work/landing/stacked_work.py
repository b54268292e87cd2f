"""Keeping a landing's pull request from repeating the commits of other work."""

import shlex
from dataclasses import dataclass

from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.batches import Member
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.pull_requests import PullRequest, PullRequests, is_same_work
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.landing.state import OPEN

RETRY_DELAY = 60
"""Seconds between looks at a landing that waits for other work, which may take days."""


@dataclass(frozen=True)
class _OtherWork:
    landing: StoredLanding
    commits: list[str]
    name: str


async def require_independent(
    daemon: Daemon, git: Git, member: Member, continued: PullRequest | None
) -> None:
    """Raise `Blocked` if a landing must wait for other work, or `Refused` if that is no use."""
    landing, own = member.landing, {each.id for each in member.work.own}
    if continued:
        own -= set(continued.commits)
    for other in _other_work(daemon, landing):
        if own.isdisjoint(other.commits) or await is_same_work(git, other.landing, landing):
            continue
        start = shlex.quote(continued.remote_branch if continued else landing.branch)
        advice = f"and land its own commits from a new branch of {start}."
        if other.landing.was_closed:
            message = f"It has commits of {other.name}, which was closed."
            raise Refused("stacked_work", message, f"Leave those out, {advice}")
        if continued:  # the other work may itself be waiting for that pull request
            message = f"It has commits of {other.name}, which do not belong in {continued.url}."
            raise Refused("stacked_work", message, f"Leave those out, {advice}")
        raise Blocked(
            f"It has commits of {other.name}, and goes on when that is merged. "
            f"For a pull request now, cancel it, {advice}",
            retry_after=RETRY_DELAY,
        )


def _other_work(daemon: Daemon, landing: StoredLanding) -> list[_OtherWork]:
    """Return the work that is in a pull request or ahead in the queue, or was closed meanwhile."""
    landings, repository = daemon.service(Landings), landing.repository
    found = [
        _OtherWork(each.landing, each.commits, each.url or each.landing.id)
        for each in daemon.service(PullRequests).in_repository(repository)
        if not each.replaced_at
    ]
    for each in landings.in_repository(repository, *OPEN, "rejected"):
        is_ahead = each.is_open and each.created_at < landing.created_at
        if is_ahead or (each.was_closed and each.changed_at > landing.created_at):
            found.append(
                _OtherWork(each, each.closed_commits or [each.commit], each.url or each.id)
            )
    return [each for each in found if each.landing.branch == landing.branch]
