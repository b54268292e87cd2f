"""The poll: where some pull requests stand, for one point of the allowance for each 25."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AliasPath, Field

from rhizod.work.forge._github import checks
from rhizod.work.forge._github.checks import Commit
from rhizod.work.forge._github.client import ABSENT, Client
from rhizod.work.forge._github.replies import Part
from rhizod.work.forge.interface import Check, Status, Statuses

BATCH = 25

_STATES: dict[str, Literal["open", "merged", "closed"]] = {
    "OPEN": "open",
    "MERGED": "merged",
    "CLOSED": "closed",
}
_FRAGMENT = f"""
fragment Standing on PullRequest {{
  state headRefOid mergeable updatedAt mergeCommit {{ oid }}
  comments {{ totalCount }}
  reviews {{ totalCount }}
  commits(last: 1) {{ nodes {{ commit {{ {checks.selection()} }} }} }}
}}"""

_Oid = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class _PullRequest(Part):
    state: Literal["OPEN", "MERGED", "CLOSED"]
    head_ref_oid: _Oid
    mergeable: str = ""
    updated_at: str = ""
    merge_commit: _Oid = Field("", validation_alias=AliasPath("mergeCommit", "oid"))
    comments: int = Field(0, validation_alias=AliasPath("comments", "totalCount"))
    reviews: int = Field(0, validation_alias=AliasPath("reviews", "totalCount"))
    last_commit: Commit | None = Field(
        None, validation_alias=AliasPath("commits", "nodes", 0, "commit")
    )
    """Nearly always the head, but the list of commits can lag behind a push."""

    def as_status(self, head_checks: Sequence[Check]) -> Status:
        # A comment on a line always belongs to a review, even if it is a reply.
        activity = f"{self.comments} {self.reviews} {self.updated_at}"
        return Status(
            state=_STATES[self.state],
            head=self.head_ref_oid,
            merge_commit=self.merge_commit if self.state == "MERGED" else "",
            has_conflict=self.state == "OPEN" and self.mergeable == "CONFLICTING",
            checks=head_checks,
            activity=activity if self.comments or self.reviews else "",
        )


class _Base(Part):
    tip: Commit | None = Field(None, validation_alias=AliasPath("ref", "target"))


async def poll(client: Client, numbers: Sequence[int], base: str) -> Statuses:
    wanted = sorted(set(numbers))
    batches = [
        await _poll_batch(client, wanted[start : start + BATCH], base)
        for start in range(0, len(wanted), BATCH)
    ]
    found = {number: each for batch in batches for number, each in batch.pull_requests.items()}
    return Statuses(found, batches[-1].base_checks if batches else ())


async def _poll_batch(client: Client, numbers: Sequence[int], base: str) -> Statuses:
    fields = " ".join(f"pr{n:d}: pullRequest(number: {n:d}) {{ ...Standing }}" for n in numbers)
    query = f"""
    query Statuses($owner: String!, $name: String!, $base: String!) {{
      repository(owner: $owner, name: $name) {{
        ref(qualifiedName: $base) {{ target {{ {checks.selection()} }} }}
        {fields}
      }}
    }}"""
    query += _FRAGMENT + checks.fragment(client.address)
    found = (await client.query(query, base=f"refs/heads/{base}"))["repository"]
    pulls = {
        n: _PullRequest.of(found.get(f"pr{n}")) for n in numbers if found.get(f"pr{n}") != ABSENT
    }
    tip = _Base.of(found).tip
    heads = [each.head_ref_oid for each in pulls.values()] + ([tip.oid] if tip else [])
    known = filter(None, [tip, *(each.last_commit for each in pulls.values())])
    by_commit = await checks.of_commits(client, heads, known)
    return Statuses(
        {number: each.as_status(by_commit[each.head_ref_oid]) for number, each in pulls.items()},
        by_commit[tip.oid] if tip else (),
    )
