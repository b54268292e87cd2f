"""What is stored about a landing branch that follows an upstream."""

from typing import Any

from rhizod.base.git import Git
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import attention
from rhizod.core.agents.repositories import Repositories
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.workspace.trusted_settings import TrustedSettings


class RemoteCopy(Model):
    """The remote's branch that is named like the landing branch, as it was last fetched."""

    head: str
    pushed: str = ""
    """The last commit that this clone had pushed to it by then."""
    is_deleted: bool = False


class Fetched(Model):
    """The upstream's tip, and what the remote shows of how work got there."""

    commit: str = ""
    remote_copy: RemoteCopy | None = None
    pull_heads: dict[str, str] = {}
    """By upstream commit, the head of the pull request that it names. Empty if there is none."""


class UpstreamConflict(Model):
    tip: str
    """The landing branch's tip when the merge was last tried."""
    fetched: Fetched = Fetched()
    """What had been fetched by then."""
    commit: str
    """What must be merged by hand."""
    name: str
    """That commit's name in git commands."""
    files: list[str]
    since: float
    task: str = ""
    """The task that the person has had made to resolve it."""


class Removal(Model):
    """Changes that have left the landing branch, since the upstream does not have them."""

    files: list[str]
    ref: str
    """The ref that keeps them."""
    moved_from: str
    """The branch's tip until they left. It is saved first, so the move may be yet to come."""
    is_forced: bool
    since: float


class CatchUpState(Model):
    fetched: Fetched = Fetched()
    taken: str = ""
    """The last tip of the upstream that came in."""
    conflict: UpstreamConflict | None = None
    removals: list[Removal] = []
    """Those that the person has yet to dismiss."""

    async def examined_up_to(self, git: Git, tip: str) -> str:
        """Return a commit that reaches the upstream's commits which need no further look.

        That is not simply `tip`, since somebody may have merged the upstream by hand.
        """
        is_known = self.taken and await git.commit(self.taken)
        return (is_known and await git.ask("merge-base", tip, self.taken)) or tip


class CatchUpStates:
    """The state of each pair of a landing branch and an upstream."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("upstream_catch_up", CatchUpState)

    def of(self, team: TrustedSettings) -> CatchUpState:
        return self._table.get(_key(team), CatchUpState())

    def update(self, team: TrustedSettings, **changes: Any) -> None:
        if (new := self.of(team).model_copy(update=changes)) != self.of(team):
            self._table[_key(team)] = new
            for project in projects_of(self._daemon, team):
                attention.changed(project)


def projects_of(daemon: Daemon, team: TrustedSettings) -> list[Project]:
    """Return the projects in use that a repository belongs to."""
    homes, served = daemon.service(Repositories), daemon.service(Projects).served.values()
    return [each for each in served if str(team.repository) in homes.repositories_of(each)]


def _key(team: TrustedSettings) -> str:
    return f"{team.repository} {team.branch} {team.upstream}"
