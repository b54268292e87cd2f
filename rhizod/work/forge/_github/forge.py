"""The `Forge` interface for a repository on GitHub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import trio
from pydantic import Field

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge import login
from rhizod.work.forge._github import address, comments, descriptions, logs, statuses
from rhizod.work.forge._github.client import Client
from rhizod.work.forge._github.failures import failure
from rhizod.work.forge._github.replies import FORWARDS, Page, Part, malformed
from rhizod.work.forge.interface import Check, Comment, Description, Link, Statuses
from rhizod.work.workspace.trusted_settings import TrustedSettings

MOST_PAGES = 10

_URL = re.compile(r"^https?://[!-~]{1,500}/pull/([1-9][0-9]{0,9})$", re.M)
_FIND = f"""
query Find($owner: String!, $name: String!, $branch: String!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    pullRequests(
      headRefName: $branch, orderBy: {{field: CREATED_AT, direction: DESC}},
      first: 100, after: $after
    ) {{ {FORWARDS} nodes {{ number url isCrossRepository }} }}
  }}
}}"""


class _Candidate(Part):
    number: int
    url: str = Field(pattern=_URL.pattern)
    is_cross_repository: bool


class _Candidates(Page[_Candidate]):
    nodes: list[_Candidate] = Field()
    """Required, so that an empty reply does not pass for an empty list."""


@dataclass(frozen=True)
class GitHub:
    """One repository on GitHub. `Forge` describes the methods."""

    client: Client

    @classmethod
    async def of(cls, daemon: Daemon, team: TrustedSettings) -> "GitHub":
        return cls(Client(daemon, await address.of(team), await login.environment(daemon, team)))

    async def find(self, branch: str) -> Link | None:
        after = None
        for _ in range(MOST_PAGES):
            data = await self.client.query(_FIND, branch=branch, after=after)
            page = _Candidates.of(data["repository"].get("pullRequests"))
            for each in page.nodes:
                if not each.is_cross_repository:
                    return Link(each.number, each.url)
            if not (after := page.next):
                break
        return None

    async def open(self, branch: str, base: str, description: Description) -> Link:
        ran = await self.client.run(
            *("pr", "create", f"--repo={self.client.address}", f"--base={base}"),
            *(f"--head={branch}", f"--title={descriptions.title_of(description, branch)}"),
            "--body-file=-",
            stdin=await trio.to_thread.run_sync(descriptions.body_of, description),
        )
        if not ran.ok:
            if b"already exists" in ran.stderr and (link := await self.find(branch)):
                return link
            raise failure(self.client.address, ran)
        if not (url := _URL.search(ran.stdout.decode(errors="replace"))):
            raise malformed("it has no URL for the new pull request")
        return Link(int(url[1]), url[0])

    async def statuses(self, numbers: Sequence[int], base: str) -> Statuses:
        return await statuses.poll(self.client, numbers, base)

    async def comments(self, number: int) -> list[Comment]:
        return await comments.read(self.client, number)

    async def log_end(self, check: Check) -> str:
        return await logs.end_of(self.client, check)
