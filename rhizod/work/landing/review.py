"""Which landings need review, who is asked, and who may decide."""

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
    """The reviewer for a name, an `@TAG` or `True`. With no other agent to ask, it is `human`."""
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
        if daemon.service(Presence).local_agent(entry.agent)  # on another host it could not decide
        if (tag in entry.card.tags if tag else entry.card.spawned)
    ]
    return min(candidates)[-1] if candidates else HUMAN


def _can_review(entry: Entry | None) -> bool:
    return bool(entry and entry.alive and entry.card.condition not in ("limited", "deaf"))


@reconciler(roster.TOPIC)
async def replace_reviewers(daemon: Daemon, project: Project) -> Again:
    """One that Rhizo chose, and that has gone or cannot work, gives way to one that can."""
    landings = daemon.service(Landings)
    for landing in landings.under_way(project.key):
        if landing.state != "in_review" or not landing.reviewers or landing.reviewer == HUMAN:
            continue
        if not _can_review(await roster.entry_of(Agent(project, str(landing.reviewer)))):
            other = await choose(daemon, Agent(project, landing.agent), landing.reviewers)
            is_better = other != HUMAN and _can_review(await roster.entry_of(Agent(project, other)))
            if is_better and landings.find(landing.id).round == landing.round:
                landings.advance(landing.id, "reviewer_replaced", reviewer=other)
    return Again()


async def require_fit(author: Agent, wanted: str) -> None:
    """For a reviewer that the author names, where a mistake can be put right at once."""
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
    """Approval is of a commit, so it serves again after a failure that needed no new one."""
    earlier = daemon.service(Landings).in_repository(landing.repository, "failed", "conflict")
    same = (each for each in earlier[::-1] if each.commit == landing.commit and each.approved_at)
    return next((each for each in same if each.decided_by != landing.agent), None)


def would_accept(approval: StoredLanding, asked: str | None, configured: str | bool) -> bool:
    """Whether an earlier approval serves in place of the review that is wanted now."""
    deciders = (approval.reviewer, approval.decided_by)
    return asked in (None, *deciders) and (configured != HUMAN or HUMAN in deciders)


async def held_within(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, tip: str
) -> StoredLanding | None:
    """A landing that was rejected or is in review, of which this one would carry a commit."""
    held = daemon.service(Landings).in_repository(landing.repository, "in_review", "rejected")
    if approved_at := landing.approved_at:  # its reviewer saw all of it, but not a later rejection
        held = [each for each in held if each.state == "rejected" and each.changed_at > approved_at]
    if not held:
        return None

    async def unlanded(*commits: str) -> set[str]:
        listed = await team.git().text("rev-list", "--ignore-missing", *commits, f"^{tip}")
        return set(listed.split())

    own = {each.id for each in (await Trunk(daemon, team).work_in(landing.commit, tip)).own}
    if own.isdisjoint(await unlanded(*(each.commit for each in held))):
        return None
    for other in held[::-1]:
        # One that was built on this one later says nothing against this one's commits.
        is_later = other.created_at > landing.created_at
        if not own.isdisjoint({other.commit} if is_later else await unlanded(other.commit)):
            return other
    return None


async def redone_by(
    daemon: Daemon, team: TrustedSettings, draft: StoredLanding
) -> StoredLanding | None:
    """A landing that was rejected or is in review, whose work the draft does again.

    An amend leaves none of its commits, so it is known by its task, its branch or its changes.
    """
    if draft.approved_at:
        return None
    if last := _last_unapproved(daemon, draft):
        return last
    held = daemon.service(Landings).in_repository(draft.repository, "in_review", "rejected")
    if not (known := [(each, each.fingerprint) for each in held[::-1] if each.fingerprint]):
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
    """The last landing for the same task or from the same branch, unless it got through."""
    for each in sorted(daemon.service(Landings).all(), key=lambda each: -each.changed_at):
        is_same = (each.source or each.worktree) == (draft.source or draft.worktree)
        if each.task and draft.task:
            is_same = (each.project_key, each.task) == (draft.project_key, draft.task)
        if is_same and each.repository == draft.repository:
            if each.state in ("in_review", "rejected"):
                return each
            if each.state == "landed" or each.approved_at:
                return None
    return None


def reviewer_after(held: StoredLanding, author: str) -> str:
    return held.reviewer if held.reviewer and held.reviewer != author else HUMAN


async def send_back_if_needed(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding, tip: str
) -> bool:
    """One of its commits may have been rejected elsewhere since it joined the queue."""
    if held := await held_within(daemon, team, landing, tip):
        reviewer = reviewer_after(held, landing.agent)
        fingerprint = await fingerprint_of(daemon, team, landing)
        daemon.service(Landings).update(landing.id, fingerprint=fingerprint.sample())
        daemon.service(Landings).advance(
            landing.id, "sent_back_for_review", reviewer=reviewer, approved_at=None, decided_by=None
        )
    return bool(held)
