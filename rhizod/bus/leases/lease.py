"""The lease types, from the bid to the verified lease, and functions that read leases."""

import math
import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args
from urllib.parse import unquote

from pydantic import Field, ValidationError

from rhizoctl.common.text import duration, one_line
from rhizod.base.names import LONGEST, Who
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import scripts
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.sharing.holder import Holder
from rhizod.core.store.project import LONGEST_LIFETIME, Project
from rhizod.core.store.scripts import Row
from rhizod.core.store.slices import slices

Kind = Literal["lock", "file", "job", "task", "step", "floor", "leader"]
Seconds = Annotated[int, Field(ge=1, le=LONGEST_LIFETIME, description="Seconds that it lasts.")]
Token = Annotated[
    int | None, Field(ge=1, lt=2**53, description="The fencing token, as proof of holding it.")
]

_KINDS = get_args(Kind)
_ITEM = re.compile(rf"[\w.:+/@=-]{{0,{LONGEST}}}")
"""A job's id or a step's name. An item is not signed, so only a single word is accepted."""
_LABELS: dict[Kind, str] = {
    "lock": "lock '{name}'",
    "file": "lock 'file:{name}'",
    "job": "task '{item}' in queue '{name}'",
    "task": "task '{name}'",
    "step": "step '{item}' of workflow '{name}'",
    "floor": "the floor in '{name}'",
    "leader": "the role '{name}'",
}


@dataclass(frozen=True)
class Resource:
    """What a lease is on: a kind, a name and, in a queue or a workflow, one item."""

    kind: Kind
    scope: str
    """The resource's name, which has no white space. In a path, white space is percent-encoded."""
    item: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}:{self.scope}" + (f"/{self.item}" if self.item else "")

    @property
    def label(self) -> str:
        """The resource as a phrase for messages, such as "lock 'db'"."""
        return _LABELS[self.kind].format(name=unquote(self.scope), item=self.item)


class Terms(Model):
    """The fields of a lease whose text can reach a model, and which are therefore signed."""

    holder: Who
    reason: str = ""
    run_id: str | None = None

    def seal(self, project: Project, kind: str, scope: str) -> str:
        return project.seal(self, f"lease/{kind}:{scope}")

    @classmethod
    def of(cls, project: Project, row: dict[str, Any]) -> "Terms | None":
        """Return the terms of a stored bid or lease, or None if they are forged.

        The result is cached and shared, so do not modify it.
        """
        if not isinstance(sealed := row.get("terms"), str):
            return None
        terms = _unseal_terms(project, sealed, f"lease/{row.get('kind')}:{row.get('scope')}")
        return terms if terms and terms.holder == row.get("holder", terms.holder) else None


# A worker bids on the same terms again and again, and they come back with each grant and release.
# These two caches spare it the signing and the verifying.


@lru_cache(maxsize=64)
def _seal_terms(
    project: Project, kind: str, scope: str, holder: str, reason: str, run_id: str | None
) -> str:
    return Terms(holder=holder, reason=reason, run_id=run_id).seal(project, kind, scope)


@lru_cache(maxsize=64)
def _unseal_terms(project: Project, sealed: str, place: str) -> Terms | None:
    return project.unseal(Terms, sealed, place)


@dataclass(frozen=True)
class Bid:
    """A request for a lease.

    `ticket` is the request's id, by which a repeat finds its place in line or the lease that it
    won. The lease is freed when the process `owner` ends.
    """

    agent: Agent
    resource: Resource
    seconds: int
    ticket: str
    owner: Process | None
    keep: bool = False
    command: bool = False
    reason: str = ""
    run_id: str | None = None
    path: dict[str, Any] | None = None
    made_at: float = field(default_factory=time.time)

    def for_lua(self, least_token: int) -> dict[str, Any]:
        """Return the bid as `leases.lua` takes it. Its token will be above `least_token`."""
        project, kind, scope = self.agent.project, self.resource.kind, self.resource.scope
        return {
            "kind": kind,
            "scope": scope,
            "holder": self.agent.name,
            "terms": _seal_terms(project, kind, scope, self.agent.name, self.reason, self.run_id),
            "ttl": self.seconds * 1000,
            "ticket": self.ticket,
            "bid_at": int(self.made_at * 1000),
            "least_token": str(least_token),
            "command": self.command,
            "max_attempts": project.settings.max_attempts,
        } | ({"path": self.path} if self.path else {})


class Lease(Terms):
    kind: Kind
    name: str = Field(description="The lock, queue, task, workflow, room or role.")
    item: str | None = Field(description="The claimed task of a queue, or step of a workflow.")
    resource: str = Field(description="What `lease.watch` and events call it.")
    fencing_token: int
    ttl: int = Field(description="Seconds left.")
    lease_sec: int
    acquired_at: int
    expires_at: int
    command: bool = Field(description="A running command holds it, and it ends with that.")

    @classmethod
    def of(cls, project: Project, row: dict[str, Any] | None) -> "Lease | None":
        """Verify a stored lease. Return None if it is absent, forged or malformed."""
        if not row or not (terms := Terms.of(project, row)) or row["kind"] not in _KINDS:
            return None
        try:
            if not _ITEM.fullmatch(row.get("item", "")):
                return None
            resource = Resource(row["kind"], row["scope"], row.get("item"))
            return cls(
                **terms.__dict__,
                kind=resource.kind,
                name=f"file:{unquote(resource.scope)}" if row["kind"] == "file" else row["scope"],
                item=resource.item,
                resource=str(resource),
                fencing_token=row["token"],
                ttl=math.ceil(row["left"] / 1000),
                lease_sec=row["ttl"] // 1000,
                acquired_at=row["acquired_at"] // 1000,
                expires_at=row["expires_at"] // 1000,
                command=row["command"],
            )
        except (KeyError, TypeError, ValidationError):
            return None

    @property
    def place(self) -> Resource:
        """The leased resource as a `Resource`. The field `resource` is its text form."""
        scope = self.resource.partition(":")[2]
        return Resource(self.kind, self.name if self.item else scope, self.item)

    @property
    def held_by(self) -> str:
        """A phrase to follow "held by": who holds the lease, why, and for how much longer."""
        return self.held_as(self.holder)

    def held_as(self, address: str) -> str:
        """Return the `held_by` phrase, with `address` as the holder's name."""
        who = f"a command of {address}" if self.command else address
        why = f" ({one_line(self.reason)})" if self.reason else ""
        return f"{who}{why} for another {duration(self.ttl)}"


def by_token(holder: Holder, token: int) -> scripts.Proof:
    """Return a proof of holding a lease that rests on its fencing token.

    Anyone may see a token, so a guest's proof is valid only for the leases of that guest's agents.
    """
    return {"token": str(token)} | ({"from": f"@{holder.guest}"} if holder.guest else {})


async def stored(
    project: Project,
    *resources: Resource | str,
    holder: str | None = None,
    prefix: str | None = None,
    with_lapsed: bool = False,
) -> AsyncIterator[Row]:
    """Yield live leases as they are stored, unverified. A lease may be yielded twice."""
    for named in slices(map(str, resources)) if resources else [None]:
        cursor = None
        while True:
            found = await scripts.look(
                project,
                resources=named,
                holder=holder,
                prefix=prefix,
                cursor=cursor,
                with_lapsed=with_lapsed,
            )
            for row in found["leases"]:
                yield row
            if found.get("cursor") in (None, cursor):
                break
            cursor = found["cursor"]


async def look(
    project: Project,
    *resources: Resource | str,
    holder: str | None = None,
    kind: Kind | None = None,
    scope: str | None = None,
) -> list[Lease]:
    """Return the verified live leases on `resources`, of one `holder` or `kind`, or else all.

    `scope` narrows `kind` to the items of one queue or workflow.
    """
    prefix = f"{kind}:{scope}/" if scope else kind and f"{kind}:"
    rows = stored(project, *resources, holder=holder, prefix=prefix)
    found = {lease.resource: lease async for row in rows if (lease := Lease.of(project, row))}
    return [found[resource] for resource in sorted(found)]


async def lease_on(project: Project, resource: Resource | str) -> Lease | None:
    return next(iter(await look(project, resource)), None)


async def held_by(agent: Agent) -> list[Lease]:
    return await look(agent.project, holder=agent.name)
