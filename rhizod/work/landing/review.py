"""Which landings need review, and who is asked to review them."""

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.core.agents import roster
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent, Entry
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.landing.similarity import Fingerprint
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings


async def choose(daemon: Daemon, author: Agent, wanted: str | bool) -> str:
    """Return the reviewer for `wanted`: a name, an `@TAG`, or `True` for any spawned agent.

    From a pool, prefer an agent that can work, then the fewest reviews, then an idle agent. With no
    other agent to ask, the reviewer is `human`.
    """
    project = author.project
    if isinstance(wanted, str) and not wanted.startswith("@"):
        name = project.normalise(wanted, "reviewer")
        return HUMAN if name == author.name else name
    tag = project.normalise(wanted, "tag") if isinstance(wanted, str) else None
    asked = [each.reviewer for each in daemon.service(Landings).under_way(project.key)]
    candidates = [
        (not _can_review(entry), asked.count(own), entry.card.state != "idle", own)
        for entry in await roster.living(project)
        if (own := entry.agent.name) != author.name
        if daemon.service(Presence).local_agent(entry.agent)  # a remote agent cannot review
        if (tag in entry.card.tags if tag else entry.card.spawned)
    ]
    return min(candidates)[-1] if candidates else HUMAN


def _can_review(entry: Entry | None) -> bool:
    return bool(entry and entry.alive and entry.card.condition not in ("limited", "deaf"))


@reconciler(roster.TOPIC)
async def replace_reviewers(daemon: Daemon, project: Project) -> Again:
    """Replace each reviewer that Rhizo chose and that has gone or cannot work, if another can."""
    landings = daemon.service(Landings)
    for landing in landings.under_way(project.key):
        if not landing.awaits_review or not landing.reviewers or landing.reviewer == HUMAN:
            continue
        if not _can_review(await roster.entry_of(Agent(project, str(landing.reviewer)))):
            other = await choose(daemon, Agent(project, landing.agent), landing.reviewers)
            is_better = other != HUMAN and _can_review(await roster.entry_of(Agent(project, other)))
            if not is_better or landings.find(landing.id).round != landing.round:
                continue
            if landing.state == "in_review":
                landings.advance(landing.id, "reviewer_replaced", reviewer=other)
            else:  # nobody has been asked yet
                landings.update(landing.id, reviewer=other)
    return Again()


async def require_valid_reviewer(author: Agent, wanted: str) -> None:
    """Raise unless the reviewer that the author named is another agent on this host.

    An `@TAG` and `human` are always accepted.
    """
    project = author.project
    if wanted.startswith("@") or (name := project.normalise(wanted, "reviewer")) == HUMAN:
        return
    hint = "Name another agent of this project and host, an @TAG, or human."
    if name == author.name:
        raise Refused("own_landing", "An author cannot review its own landing.", hint)
    known = {entry.agent.name: entry.card.host for entry in await roster.entries(project)}
    if name not in known:
        message = f"No agent named '{name}' has been seen in project '{project.name}'."
        raise Refused("unknown_reviewer", message, did_you_mean(name, known) + hint)
    if known[name] != project.settings.hostname:
        message = f"'{name}' is on {known[name]}, and a landing is reviewed on its own host."
        raise Refused("unknown_reviewer", message, hint)


def earlier_approval(daemon: Daemon, landing: StoredLanding) -> StoredLanding | None:
    """Return an approved landing of the same commit that then failed or conflicted, if any.

    An approval applies to a commit, so submitting that commit again needs no new review.
    """
    earlier = daemon.service(Landings).in_repository(landing.repository, "failed", "conflict")
    same = (each for each in earlier[::-1] if each.commit == landing.commit and each.approved_at)
    return next((each for each in same if each.decided_by != landing.agent), None)


def would_accept(approval: StoredLanding, asked: str | None, configured: str | bool) -> bool:
    """Whether an earlier approval serves in place of the review that is wanted now."""
    deciders = (approval.reviewer, approval.decided_by)
    return asked in (None, *deciders) and (configured != HUMAN or HUMAN in deciders)


async def unapproved_landing_in(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, tip: str
) -> StoredLanding | None:
    """Return an unapproved landing whose commits `landing` would bring to the branch.

    If `landing` awaits a review of its own, only a review by the person adds anything to that.
    """
    unapproved = [
        e for e in daemon.service(Landings).unapproved(landing.repository) if e.id != landing.id
    ]
    if landing.awaits_review:
        unapproved = [each for each in unapproved if each.reviewer == HUMAN]
    if approved_at := landing.approved_at:  # approval covers all but a later rejection
        unapproved = [
            each
            for each in unapproved
            if each.state == "rejected" and each.changed_at > approved_at
        ]
    if not unapproved:
        return None

    async def unlanded(*commits: str) -> set[str]:
        listed = await team.git().text("rev-list", "--ignore-missing", *commits, f"^{tip}")
        return set(listed.split())

    own = {each.id for each in (await Trunk(daemon, team).work_in(landing.commit, tip)).own}
    if own.isdisjoint(await unlanded(*(each.commit for each in unapproved))):
        return None
    for other in sorted(unapproved, key=lambda each: (each.reviewer != HUMAN, -each.created_at)):
        # A later landing that was built on top of `landing` does not count against its commits.
        is_later = other.created_at > landing.created_at
        if not own.isdisjoint({other.commit} if is_later else await unlanded(other.commit)):
            return other
    return None


async def unapproved_landing_redone_by(
    daemon: Daemon, team: TrustedSettings, draft: StoredLanding
) -> StoredLanding | None:
    """Return an unapproved landing whose work the draft submits again, if any.

    An amend replaces the commits, so the work is recognised by its task, branch or changes.
    """
    if last := _last_unapproved(daemon, draft):
        return last
    unapproved = daemon.service(Landings).unapproved(draft.repository)
    if not (known := [(each, each.fingerprint) for each in unapproved[::-1] if each.fingerprint]):
        return None
    own = await fingerprint_of(daemon, team, draft)
    return next((each for each, earlier in known if own.redoes(earlier)), None)


async def fingerprint_of(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding
) -> Fingerprint:
    trunk = Trunk(daemon, team)
    work = await trunk.work_in(landing.commit, tip := await trunk.start())
    return await Fingerprint.of(team.git(), work, landing.commit, tip)


def _last_unapproved(daemon: Daemon, draft: StoredLanding) -> StoredLanding | None:
    """Return the latest unapproved landing for the draft's task or branch.

    That may have failed the gate before its reviewer was asked. Return None if a later landing of
    the same work was approved or landed.
    """
    for each in sorted(daemon.service(Landings).all(), key=lambda each: -each.changed_at):
        is_same = (each.source or each.worktree) == (draft.source or draft.worktree)
        if each.task and draft.task:
            is_same = (each.project_key, each.task) == (draft.project_key, draft.task)
        if is_same and each.repository == draft.repository:
            if each.state == "landed" or each.approved_at:
                return None
            if each.reviewer and each.state != "cancelled":
                return each
    return None


def reviewer_after(other: StoredLanding, author: str) -> str:
    """Return the reviewer for work that repeats `other`: the same, unless that is the author."""
    return other.reviewer if other.reviewer and other.reviewer != author else HUMAN


async def require_if_carrying(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, tip: str
) -> bool:
    """Make a queued landing need review if it has unapproved commits, and return whether so.

    One of its commits may have been rejected in another landing since it joined the queue.
    """
    if other := await unapproved_landing_in(daemon, team, landing, tip):
        await _require(daemon, team, landing, reviewer_after(other, landing.agent))
    return bool(other)


async def require_if_protected(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, protected: list[str]
) -> bool:
    """Send a queued landing to the person if it changes protected files that they have not seen.

    Return whether it was sent.
    """
    if not protected or (landing.approved_at and HUMAN in (landing.reviewer, landing.decided_by)):
        return False
    daemon.service(Landings).update(landing.id, protected=protected)
    await _require(daemon, team, landing, HUMAN)
    return True


async def _require(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, reviewer: str
) -> None:
    """Give a queued landing a reviewer. The person is asked now, and an agent after the gate."""
    fingerprint = (await fingerprint_of(daemon, team, landing)).sample()
    undecided = {"approved_at": None, "decided_by": None, "reviewers": False}
    landings = daemon.service(Landings)
    if landings.find(landing.id).state == "queued":
        landings.update(landing.id, reviewer=reviewer, fingerprint=fingerprint, **undecided)
        if reviewer == HUMAN:
            landings.advance(landing.id, "review_requested")
