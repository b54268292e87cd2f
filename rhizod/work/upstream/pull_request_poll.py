"""One poll of a repository's pull requests: read where each stands, act on that, and then push."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge import forges
from rhizod.work.forge.interface import Check, Status
from rhizod.work.landing.pull_requests import PullRequest, PullRequests
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.upstream import endings, feedback, pushes
from rhizod.work.upstream.poll_context import PollContext
from rhizod.work.upstream.remote import Remote
from rhizod.work.workspace.trusted_settings import TrustedSettings

_STOPS_THE_POLL = ("offline", "logged_out", "rate_limited")


def followed(daemon: Daemon, team: TrustedSettings) -> list[PullRequest]:
    """Return the repository's open pull requests for the upstream that is trusted now."""
    found = daemon.service(PullRequests).in_repository(team.repository)
    return [each for each in found if is_followed(team, each.landing)]


def is_followed(team: TrustedSettings, landing: StoredLanding) -> bool:
    return team.uses_pull_requests and landing.branch == team.branch


def awaiting_push(daemon: Daemon, team: TrustedSettings) -> list[StoredLanding]:
    queued = daemon.service(Landings).in_repository(team.repository, "queued")
    return [each for each in queued if each.awaits_push and is_followed(team, each)]


async def run(daemon: Daemon, team: TrustedSettings, remote: Remote) -> list[RhizoError]:
    """Poll, and return the errors that held up single pull requests. Any other error is raised."""
    if not (followed(daemon, team) or awaiting_push(daemon, team)):
        return []
    poll, errors = (
        PollContext(daemon, team, remote, await forges.of(daemon, team)),
        list[RhizoError](),
    )

    @asynccontextmanager
    async def apart() -> AsyncIterator[None]:
        """Keep one pull request's trouble from the others."""
        try:
            yield
        except Refused as refusal:
            if refusal.code in _STOPS_THE_POLL or is_transient(refusal):
                raise
            errors.append(refusal)

    for each in followed(daemon, team):
        async with apart():
            await _recover(poll, each)
    if opened := [each for each in followed(daemon, team) if each.number]:
        statuses = await poll.forge.statuses([e.number for e in opened], remote.upstream.branch)
        for each in opened:
            async with apart():
                await _follow(
                    poll, each, statuses.pull_requests.get(each.number), statuses.base_checks
                )
    for landing in awaiting_push(daemon, team):
        async with apart():
            await pushes.publish(poll, landing)
    return errors


async def _recover(poll: PollContext, pull_request: PullRequest) -> None:
    """Finish what a crash, or a landing's withdrawal, has left half done."""
    feedback.note_handled(poll, pull_request)
    landing = poll.landings.get(pull_request.landing.id)
    if pull_request.number or (landing and landing.is_open):
        return
    if not (await pushes.find_opened(poll, pull_request)).number:
        await poll.forget(pull_request)


async def _follow(
    poll: PollContext,
    pull_request: PullRequest,
    status: Status | None,
    base_checks: Sequence[Check],
) -> None:
    if not status:
        if poll.landing_in(pull_request):
            raise _missing_error(pull_request, "The forge no longer shows {url}.")
        await poll.forget(pull_request)
    elif status.state == "closed":
        await endings.end_closed(poll, pull_request)
    elif status.state == "merged":
        if await _has_fetched(poll, status.merge_commit):
            await endings.end_merged(poll, pull_request, status)
        elif poll.landing_in(pull_request):
            raise _missing_error(pull_request, "{url} is merged, but {upstream} lacks the result.")
        else:
            await poll.forget(pull_request)
    elif not pull_request.replaced_at:
        await _follow_open(poll, pull_request, status, base_checks)
    elif landing := poll.landing_in(pull_request):  # a crash came just after it was replaced
        poll.requeue(landing)


async def _follow_open(
    poll: PollContext, pull_request: PullRequest, status: Status, base_checks: Sequence[Check]
) -> None:
    if not await poll.git.contains(await poll.trunk.start(), pull_request.fork_point):
        # Only a forced push could take the upstream's removed commits out of its branch.
        poll.pull_requests.update(pull_request.branch, replaced_at=time.time())
        poll.note_new_item(pull_request)
        if landing := poll.landing_in(pull_request):
            poll.requeue(landing)
        return
    if status.head != pull_request.head:
        pull_request = await _fetch_head(poll, pull_request)
    if status.head != pull_request.head:  # the forge is a moment behind its own repository
        return
    if pull_request.earlier_commits is not None:
        pull_request = poll.pull_requests.update(pull_request.branch, earlier_commits=None)
    # If later work is on its way, what is still wrong after its push is for that landing.
    if len(await poll.open_landings_for(pull_request)) == 1 and (
        landing := poll.landing_in(pull_request)
    ):
        await feedback.act_on(poll, pull_request, landing, status, base_checks)


async def _fetch_head(poll: PollContext, pull_request: PullRequest) -> PullRequest:
    """Fetch what others have pushed to a pull request."""
    head = await poll.remote.fetch(pull_request.branch)
    fork_point = await poll.git.text("merge-base", head, await poll.trunk.start())
    return poll.pull_requests.update(pull_request.branch, head=head, fork_point=fork_point)


async def _has_fetched(poll: PollContext, merge: str) -> bool:
    """Whether the upstream has a merge commit. It is fetched again if the merge was just now."""

    async def is_there() -> bool:
        is_known = merge and await poll.git.commit(merge)
        return bool(is_known and await poll.git.contains(await poll.trunk.start(), merge))

    if not await is_there():
        await poll.remote.fetch(poll.remote.upstream.branch)
    return await is_there()


def _missing_error(pull_request: PullRequest, text: str) -> Refused:
    landing = pull_request.landing
    hint = f"If that is for good, withdraw its landing with `rhizoctl land cancel {landing.id}`."
    return Refused(
        "pull_request_missing", text.format(url=pull_request.url, upstream=landing.branch), hint
    )
