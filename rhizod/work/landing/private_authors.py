"""What the end of a landing does for agents that have private repositories."""

from rhizod.base import private_repositories
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.tasks import board
from rhizod.work.workspace import private_sync


async def share_trunk(daemon: Daemon, project: Project, landing: StoredLanding) -> StoredLanding:
    """Bring their copies of the landing branch up to date, before the landing is reported.

    Return the landing, whose `detail` says so if Rhizo has merged the branch for its author.
    """
    if landing.is_open or landing.reported or not private_repositories.within(landing.repository):
        return landing
    to_rework = landing.commit if landing.state in ("conflict", "failed") else None
    if to_rework and landing.task:
        lease = await board.lease_of(Agent(project, landing.agent))
        if not lease or lease.name != landing.task:  # its next holder's preparation merges
            to_rework = None
    note = await private_sync.share_trunk_with(daemon, landing.worktree, to_rework)
    if landing.state == "landed":
        private_sync.share_trunk_with_all(daemon, landing.repository)
    if not note or note in landing.detail:
        return landing
    detail = (
        f"{note} Then land again."
        if landing.state == "conflict"
        else f"{landing.detail}\n{note}".strip()
    )
    return daemon.service(Landings).update(landing.id, detail=detail)
