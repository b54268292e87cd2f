"""The stored records of the pull requests that Rhizo has open."""

from pathlib import Path

from rhizod.base.git import Git
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.records import Landings, Push, StoredLanding
from rhizod.work.landing.state import UNSUCCESSFUL


class PullRequest(Model):
    """A branch that Rhizo has pushed, and its pull request. The record ends when that does."""

    landing: StoredLanding
    """The last landing that was pushed to it, as that was then."""
    head: str
    """The branch's tip on the remote, as last pushed or fetched."""
    fork_point: str
    """The newest commit of the upstream that `head` has."""
    commits: list[str]
    """The authors' commits that have gone into it, oldest first."""
    earlier_commits: list[str] | None = None
    """`commits` before the last push, until the forge is seen to have that push."""
    number: int = 0
    """Zero until the pull request is known to be open."""
    url: str = ""
    handled: list[str] = []
    """The ids of the checks, comments and conflicts that have been acted on."""
    activity: str = ""
    """The forge's `Status.activity` when the comments last had nothing to act on."""
    withheld: dict[str, float] = {}
    """By id, when each comment was found that no agent is shown."""
    withheld_dismissed_at: float = 0
    replaced_at: float | None = None
    """When it was found to have commits that were taken off the upstream. It gets no more work."""

    @property
    def push(self) -> Push:
        assert self.landing.push
        return self.landing.push

    @property
    def branch(self) -> str:
        return self.push.branch

    @property
    def remote_branch(self) -> str:
        """The remote-tracking branch, such as `origin/rhizo/orders-5c0f3a`."""
        return f"{self.landing.branch.partition('/')[0]}/{self.branch}"


class PullRequests:
    """The table of this host's open pull requests."""

    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("pull_requests", PullRequest)
        self._landings = daemon.service(Landings)

    def get(self, branch: str) -> PullRequest | None:
        return self._table.get(branch)

    def in_repository(self, repository: Path) -> list[PullRequest]:
        return [each for each in self._table.values() if each.landing.repository == repository]

    def in_project(self, project_key: str) -> list[PullRequest]:
        return [each for each in self._table.values() if each.landing.project_key == project_key]

    async def continued_by(self, landing: StoredLanding, git: Git) -> PullRequest | None:
        """Return the open pull request to which a landing goes, if it is not to get a new one."""
        for each in self.in_repository(landing.repository):
            if not each.replaced_at and await self.is_meant_for(each, landing, git):
                return each
        return None

    async def is_meant_for(
        self, pull_request: PullRequest, landing: StoredLanding, git: Git
    ) -> bool:
        """Whether a landing is the same work as a pull request, or mends it on another branch."""
        earlier = self._landings.get(pull_request.landing.id) or pull_request.landing
        if await is_same_work(git, pull_request.landing, landing):
            return True
        has_come_back = earlier.state in UNSUCCESSFUL and earlier.changed_at < landing.created_at
        if not has_come_back or landing.task or landing.branch != earlier.branch:
            return False
        return await git.contains(landing.commit, earlier.commit)

    def follow_rename(self, project_key: str, old: str, new: str) -> None:
        for each in self.in_project(project_key):
            if each.landing.agent == old:
                self.update(each.branch, landing=each.landing.model_copy(update={"agent": new}))

    def save(self, pull_request: PullRequest) -> PullRequest:
        self._table[pull_request.branch] = pull_request
        return pull_request

    def update(self, branch: str, **changes: object) -> PullRequest:
        return self.save(self._table[branch].model_copy(update=changes))

    def forget(self, branch: str) -> None:
        del self._table[branch]


async def is_same_work(git: Git, earlier: StoredLanding, later: StoredLanding) -> bool:
    """Whether two landings belong in one pull request.

    They do if they are for one task. Without tasks, they must come from one branch and be related,
    since a branch may be reset and used again.
    """
    if (earlier.project_key, earlier.branch) != (later.project_key, later.branch):
        return False
    if earlier.task and later.task:
        return earlier.task == later.task
    return await goes_on_from(git, earlier, later)


async def goes_on_from(git: Git, earlier: StoredLanding, later: StoredLanding) -> bool:
    """Whether a landing is related work from an earlier one's branch or detached worktree."""
    is_same_place = (earlier.source or earlier.worktree) == (later.source or later.worktree)
    return is_same_place and await change_same_files(git, earlier, later)


async def change_same_files(git: Git, earlier: StoredLanding, later: StoredLanding) -> bool:
    """Whether the later landing has the earlier one's commit, or changes a file that it does."""
    if await git.contains(later.commit, earlier.commit):
        return True
    return not (await _files_of(git, earlier)).isdisjoint(await _files_of(git, later))


async def _files_of(git: Git, landing: StoredLanding) -> set[str]:
    """Return the files that a landing changes, without those of work that it only builds on."""
    commit = landing.push.work if landing.push else landing.commit
    base = await git.ask("merge-base", landing.base or landing.submitted_on, commit)
    return set(await git.changed(base or landing.submitted_on, commit))
