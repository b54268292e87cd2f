"""Pushing a landing that has passed, and opening its pull request.

A crash may come between any two steps. So a push can be repeated, each is recorded before its pull
request is opened, and the forge is first asked whether that is open already.
"""

from rhizod.work.landing.pull_requests import PullRequest, is_same_work
from rhizod.work.landing.records import StoredLanding
from rhizod.work.upstream import description
from rhizod.work.upstream.poll_context import PollContext


async def publish(poll: PollContext, landing: StoredLanding) -> None:
    """Put a landing in its pull request, or back in the queue if its check is out of date."""
    assert landing.push
    known = poll.pull_requests.get(landing.push.branch)
    if known and (known.landing.id, known.push) == (landing.id, landing.push):
        pull_request = known
    elif await _is_current(poll, landing, known):
        if not poll.landings.find(landing.id).awaits_push:  # it was withdrawn just now
            return
        await _withdraw_replaced(poll, landing)
        pull_request = await _push(poll, landing, known)
    else:
        poll.requeue(landing)
        return
    if not (pull_request := await find_opened(poll, pull_request)).number:
        if not poll.landings.find(landing.id).awaits_push:
            return
        text = await description.of(poll.daemon, landing)
        link = await poll.forge.open(pull_request.branch, poll.remote.upstream.branch, text)
        pull_request = poll.pull_requests.update(
            pull_request.branch, number=link.number, url=link.url
        )
    poll.landings.advance(landing.id, "pushed", url=pull_request.url)


async def find_opened(poll: PollContext, pull_request: PullRequest) -> PullRequest:
    """Return the record of a pushed branch, with its pull request's number if the forge has one."""
    if pull_request.number or not (link := await poll.forge.find(pull_request.branch)):
        return pull_request
    return poll.pull_requests.update(pull_request.branch, number=link.number, url=link.url)


async def _is_current(poll: PollContext, landing: StoredLanding, known: PullRequest | None) -> bool:
    """Whether all that a landing's check went by still holds. The upstream may have moved on."""
    git, push, passed = poll.git, landing.push, landing.passed
    assert push
    if not (passed and passed.settings == poll.team.digest and await git.commit(push.commit)):
        return False
    if not await git.contains(await poll.trunk.start(), passed.base):  # it was force-pushed
        return False
    if not (continued := await poll.pull_requests.continued_by(landing, git)):
        return not push.onto
    if not known or continued.branch != known.branch:
        return False
    return known.head == push.onto or await git.contains(known.head, push.commit)


async def _push(
    poll: PollContext, landing: StoredLanding, known: PullRequest | None
) -> PullRequest:
    git, push = poll.git, landing.push
    assert push
    head = known.head if known and await git.contains(known.head, push.commit) else push.commit
    if not known or head != known.head:
        await poll.remote.push(head, push.branch)
    await poll.keep_commits(landing)
    fork_point = await git.text("merge-base", head, await poll.trunk.start())
    commits = list(dict.fromkeys([*(known.commits if known else ()), landing.commit, push.work]))
    if not known:
        new = PullRequest(landing=landing, head=head, fork_point=fork_point, commits=commits)
        return poll.pull_requests.save(new)
    earlier = known.commits if head != known.head else None
    return poll.pull_requests.update(
        push.branch,
        landing=landing,
        head=head,
        fork_point=fork_point,
        commits=commits,
        earlier_commits=earlier,
    )


async def _withdraw_replaced(poll: PollContext, landing: StoredLanding) -> None:
    """End the earlier landings of the same work, so that a pull request has one open landing."""
    for other in poll.landings.in_repository(landing.repository, "queued", "in_review"):
        if other.created_at < landing.created_at and await is_same_work(poll.git, other, landing):
            poll.landings.replace(other, landing)
