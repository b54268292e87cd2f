"""What the end of a pull request means for its landing: merged is landed, closed is rejected."""

import time
from contextlib import suppress

from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.bus.mail.message import derive_id
from rhizod.work.forge.interface import Status
from rhizod.work.landing.pull_requests import PullRequest
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import StoredLanding
from rhizod.work.upstream.poll_context import PollContext
from rhizod.work.workspace.merges import merge_trees

MOST_REBASED = 100
"""The most commits that GitHub rebases in one merge."""


async def end_merged(poll: PollContext, pull_request: PullRequest, status: Status) -> None:
    """End a pull request whose merge commit has been fetched, and land its landing."""
    git, merge = poll.git, status.merge_commit
    head = await _merged_head(poll, pull_request, status)
    if await _lacks_last_push(git, pull_request, head):
        poll.trunk.note_merged([*(pull_request.earlier_commits or ()), head], merge)
        if landing := poll.landing_in(pull_request):
            poll.requeue(landing)  # the rest gets a pull request of its own
    else:
        await _land(poll, pull_request, head, merge)
    await poll.forget(pull_request)
    # Its branch is usually deleted. If it is not, the person's next fetch brings this back.
    await git.run("update-ref", "-d", f"refs/remotes/{pull_request.remote_branch}")


async def _land(poll: PollContext, pull_request: PullRequest, head: str, merge: str) -> None:
    landing = await _landing_merged_with(poll, pull_request, head)
    own = (landing.commit, landing.push.work) if landing and landing.push else ()
    poll.trunk.note_merged([*pull_request.commits, *own, head], merge)
    is_fast_forward, verdict = merge == head, (landing or pull_request.landing).verdict
    base = pull_request.fork_point if is_fast_forward else await _tip_before(poll.git, merge, head)
    facts = {
        "tip": merge,
        "base": base,
        "merged": merge,
        "passed": None,
        "needs_measuring": True,
        "detail": f"{verdict} It was merged in {pull_request.url}",
    }
    if landing:
        poll.landings.advance(landing.id, "reached_branch", url=pull_request.url, **facts)
    elif not pull_request.replaced_at:
        _add_ended_landing(poll, pull_request, state="landed", **facts)


async def _landing_merged_with(
    poll: PollContext, pull_request: PullRequest, head: str
) -> StoredLanding | None:
    """Return the open landing that a merged head has. A crash may have left its push unrecorded."""
    for each in reversed(await poll.open_landings_for(pull_request)):
        if (
            each.push
            and each.is_with_poller
            and (each.push == pull_request.push or await poll.git.contains(head, each.push.commit))
        ):
            return each
    return None


async def end_closed(poll: PollContext, pull_request: PullRequest) -> None:
    """End a pull request that was closed, and reject the work that is in it or on its way."""
    detail = (
        f"{pull_request.url} was closed without being merged.\n"
        "Do not submit this work again, unless your user asks for that or has reopened its task."
    )
    facts = {
        "url": pull_request.url,
        "detail": detail,
        "closed_commits": pull_request.commits,
        "decided_by": None,
    }
    last = poll.landings.get(pull_request.landing.id)
    if pull_request.replaced_at:
        pass  # its work has gone to another
    elif landings := await poll.open_landings_for(pull_request):
        for landing in landings:
            poll.landings.advance(landing.id, "rejected", **facts)
            await poll.daemon.service(MergeQueues).of(landing.repository).interrupt(landing.id)
    elif not (last and last.state == "cancelled" and not last.replaced_by):
        _add_ended_landing(poll, pull_request, state="rejected", **facts)
    await poll.forget(pull_request)


def _add_ended_landing(poll: PollContext, pull_request: PullRequest, **facts: object) -> None:
    """Record the end of a pull request whose last landing had been sent back, as a new landing."""
    landing_id = derive_id("land", pull_request.landing.id, "ended")[:15]
    if any(_has_recorded_end(each, pull_request) for each in poll.landings.all()):
        return
    now = time.time()
    new = {"id": landing_id, "url": pull_request.url, "created_at": now, "changed_at": now}
    unreported = {"awaits_push": False, "reported": False, "blocked": ""}
    poll.landings.add(pull_request.landing.model_copy(update=new | unreported | facts))


def _has_recorded_end(landing: StoredLanding, pull_request: PullRequest) -> bool:
    """Whether a landing has the pull request's end already, as it may after a crash."""
    return landing.url == pull_request.url and (landing.state == "landed" or landing.was_closed)


async def _merged_head(poll: PollContext, pull_request: PullRequest, status: Status) -> str:
    """Return the head that was merged or, if that cannot be had, the last one known."""
    with suppress(Refused):
        if not await poll.git.commit(status.head):  # its branch may have been deleted since
            await poll.remote.fetch_ref(status.head, "")
        return status.head
    return pull_request.head


async def _lacks_last_push(git: Git, pull_request: PullRequest, head: str) -> bool:
    """Whether a pull request was merged a moment before Rhizo's last push reached its branch."""
    push = pull_request.push
    if pull_request.earlier_commits is None or await git.contains(head, push.commit):
        return False
    return await git.contains(head, push.onto)


async def _tip_before(git: Git, merge: str, head: str) -> str:
    """Return the upstream's tip before a merge. A rebase has put several commits on top of it.

    It is the oldest commit from which merging `head` gives the merge's own tree.
    """
    listed = await git.text("rev-list", "--first-parent", f"--max-count={MOST_REBASED + 1}", merge)
    _, before, *older = listed.split()
    tree = await git.entry(merge, "")
    for commit in older:
        if await git.contains(head, before):
            break
        merged, conflicts = await merge_trees(git, commit, head)
        if conflicts or merged != tree:
            break
        before = commit
    return before
