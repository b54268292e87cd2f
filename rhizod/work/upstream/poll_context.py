"""What the steps of one poll of a repository's pull requests share."""

from dataclasses import dataclass

from rhizod.base.git import NO_HOOKS, Git
from rhizod.core.agents import attention
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge.interface import Forge
from rhizod.work.landing.pull_requests import PullRequest, PullRequests
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import TOPIC, Landings, StoredLanding
from rhizod.work.landing.state import OPEN
from rhizod.work.upstream.remote import Remote
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings

REF_PREFIX = "refs/rhizo/pull-requests/"


@dataclass(frozen=True)
class PollContext:
    daemon: Daemon
    team: TrustedSettings
    remote: Remote
    forge: Forge

    @property
    def git(self) -> Git:
        return self.team.git().with_options(*NO_HOOKS)

    @property
    def trunk(self) -> Trunk:
        return Trunk(self.daemon, self.team)

    @property
    def landings(self) -> Landings:
        return self.daemon.service(Landings)

    @property
    def pull_requests(self) -> PullRequests:
        return self.daemon.service(PullRequests)

    def landing_in(self, pull_request: PullRequest) -> StoredLanding | None:
        """Return the landing that waits in a pull request. None if it was sent back, or ended."""
        landing = self.landings.get(pull_request.landing.id)
        is_there = landing and landing.state == "in_review" and landing.url == pull_request.url
        return landing if is_there else None

    async def open_landings_for(self, pull_request: PullRequest) -> list[StoredLanding]:
        """Return the landings that are in a pull request, or on their way to it."""
        found = self.landings.in_repository(self.team.repository, *OPEN)
        return [
            each
            for each in found
            if await self.pull_requests.is_meant_for(pull_request, each, self.git)
        ]

    def requeue(self, landing: StoredLanding) -> None:
        self.landings.requeue(landing.id)
        self.daemon.service(MergeQueues).of(landing.repository).wake()

    def note_new_item(self, pull_request: PullRequest) -> None:
        if project := self.landings.project_of(pull_request.landing):
            attention.changed(project)

    async def keep_commits(self, landing: StoredLanding) -> None:
        """Keep `git gc` from the commits with which later work for a pull request is compared."""
        assert landing.push
        refs = zip(
            _refs_of(landing.push.branch),
            (landing.commit, landing.push.work, landing.push.commit),
            strict=True,
        )
        updates = "".join(f"update {ref} {commit}\n" for ref, commit in refs)
        await self.git.text("update-ref", "--stdin", stdin=updates.encode())

    async def forget(self, pull_request: PullRequest) -> None:
        self.pull_requests.forget(pull_request.branch)
        if project := self.landings.project_of(pull_request.landing):
            project.ring(TOPIC)  # it may have been the last open work
        self.daemon.service(MergeQueues).of(self.team.repository).retry_blocked()
        deletions = "".join(f"delete {ref}\n" for ref in _refs_of(pull_request.branch))
        await self.git.run("update-ref", "--stdin", stdin=deletions.encode())


def _refs_of(branch: str) -> list[str]:
    return [f"{REF_PREFIX}{branch}/{name}" for name in ("submitted", "work", "pushed")]
