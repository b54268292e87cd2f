"""The checks of commits. GitHub has two kinds: check runs, and the older commit statuses."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pydantic import AliasChoices, AliasPath, Field

from rhizod.work.forge import plain_text
from rhizod.work.forge._github.address import Address
from rhizod.work.forge._github.client import Client
from rhizod.work.forge._github.replies import FORWARDS, Page, Part
from rhizod.work.forge.interface import Check

MOST_PAGES = 10

_OUTCOMES: dict[str, Literal["pending", "passed", "failed"]] = {
    **dict.fromkeys(("", "PENDING", "EXPECTED"), "pending"),
    **dict.fromkeys(("SUCCESS", "NEUTRAL", "SKIPPED"), "passed"),
    **dict.fromkeys(("FAILURE", "ERROR", "TIMED_OUT"), "failed"),
}
_WEB_URL = re.compile(r"https?://[!#-;=?-~]{1,500}")


class Run(Part):
    """A check run or a commit status. Only the latter has a `state`."""

    id: str
    name: str = Field(validation_alias=AliasChoices("name", "context"))
    database_id: int = 0
    started_at: str = Field("", validation_alias=AliasChoices("startedAt", "createdAt"))
    status: str = "COMPLETED"
    conclusion: str = ""
    state: str = ""
    link: str = ""
    workflow: str = Field(
        "", validation_alias=AliasPath("checkSuite", "workflowRun", "workflow", "name")
    )
    event: str | None = Field(
        None, validation_alias=AliasPath("checkSuite", "workflowRun", "event")
    )

    def as_check(self) -> Check:
        result = (self.conclusion or self.state) if self.status == "COMPLETED" else ""
        return Check(
            # A service may run a check again under the same id.
            id=f"{self.id}@{self.started_at}",
            name=plain_text.line(f"{self.workflow} / {self.name}" if self.workflow else self.name),
            outcome=_OUTCOMES.get(result, "stopped"),
            url=self.link if _WEB_URL.fullmatch(self.link) else "",
        )


class Commit(Part):
    """A commit, with one page of its checks."""

    oid: str
    runs: Page[Run] | None = Field(
        None, validation_alias=AliasPath("statusCheckRollup", "contexts")
    )


def node_id(check: Check) -> str:
    return check.id.rpartition("@")[0]


def selection(after: str = "null") -> str:
    """Return the GraphQL that selects a `Commit`. The query must include `fragment`."""
    contexts = f"contexts(first: 100, after: {after}) {{ ...Runs }}"
    return f"... on Commit {{ oid statusCheckRollup {{ {contexts} }} }}"


def fragment(address: Address) -> str:
    event = "event" if address.has_newest_schema else ""
    return f"""
    fragment Runs on StatusCheckRollupContextConnection {{
      {FORWARDS}
      nodes {{
        ... on CheckRun {{
          id databaseId name startedAt status conclusion link: detailsUrl
          checkSuite {{ workflowRun {{ {event} workflow {{ name }} }} }}
        }}
        ... on StatusContext {{ id context createdAt state link: targetUrl }}
      }}
    }}"""


async def of_commits(
    client: Client, oids: Iterable[str], known: Iterable[Commit]
) -> dict[str, Sequence[Check]]:
    """Return the checks of some commits, given the first pages that are `known` already."""
    runs: dict[str, list[Run]] = {oid: [] for oid in oids}
    cursors: dict[str, str | None] = dict.fromkeys(runs)
    commits = list({each.oid: each for each in known if each.oid in runs}.values())
    for pages in range(1, MOST_PAGES + 1):
        for commit in commits:
            runs[commit.oid] += commit.runs.nodes if commit.runs else []
            cursors[commit.oid] = commit.runs.next if commit.runs else None
            if not cursors[commit.oid]:
                del cursors[commit.oid]
        if not cursors or pages == MOST_PAGES:
            break
        commits = await _next_pages(client, cursors)
    return {oid: _latest(each) for oid, each in runs.items()}


def _latest(runs: Iterable[Run]) -> Sequence[Check]:
    """Return each check's latest run. A workflow that two events start counts as two."""
    in_order = sorted(runs, key=lambda run: (run.database_id, run.started_at))
    by_check = {(bool(run.state), run.workflow, run.event, run.name): run for run in in_order}
    return tuple(run.as_check() for run in by_check.values())


async def _next_pages(client: Client, cursors: Mapping[str, str | None]) -> list[Commit]:
    """Read one more page for each commit. In one query, they cost no more than a single page."""
    declared, fields, variables = "", "", dict[str, str | None]()
    for n, (oid, cursor) in enumerate(cursors.items()):
        declared += f", $oid{n}: GitObjectID!, $after{n}: String"
        fields += f" commit{n}: object(oid: $oid{n}) {{ {selection(f'$after{n}')} }}"
        variables |= {f"oid{n}": oid, f"after{n}": cursor}
    query = f"""
    query Checks($owner: String!, $name: String!{declared}) {{
      repository(owner: $owner, name: $name) {{ {fields} }}
    }}"""
    found = (await client.query(query + fragment(client.address), **variables))["repository"]
    return [Commit.of(found.get(f"commit{n}") or {"oid": oid}) for n, oid in enumerate(cursors)]
