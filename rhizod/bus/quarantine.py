"""The quarantine of messages and queued tasks that failed verification.

A record stays there until it is retried or purged, and its content is never shown.
"""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic import Field, ValidationError

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import mailbox, scripts
from rhizod.bus.queues import jobs
from rhizod.core.agents import roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Project

_GENERATED_ID = re.compile(r"[a-z]{2,4}_[0-9a-f]{16}")


async def _restore_mail(project: Project, held: dict[str, Any]) -> bool:
    """Return a quarantined message to its inbox if it now verifies. Return whether it did."""
    agent = Agent(project, str(held.get("agent")))
    message = mailbox.unseal(agent, str(held.get("id")), held.get("record"))
    if not message or message.is_expired:
        return False
    return await scripts.quarantine_retry(project, number=held["number"])


class QuarantinedRecord(Model):
    number: int
    agent: str | None
    id: str | None = Field(description="Null unless it has the form of a generated id.")
    reason: Literal["signature", "replay"]
    at: datetime
    bytes: int


class QuarantineSelection(Params):
    number: int | None = Field(None, ge=1, lt=10**14, description="Unset means all.")


class QuarantineRetryResult(Model):
    returned: list[int]
    still_held: list[int]


@method("quarantine.list")
async def held(caller: Caller, params: Params) -> list[QuarantinedRecord]:
    """What is in quarantine, oldest first. A forger's own words are never among the fields."""
    project, found = await caller.project(), []
    known = {entry.agent.name for entry in await roster.entries(project)}
    for row in await scripts.quarantine_list(project):
        agent = row["agent"] if str(row.get("agent")) in known else None
        message_id = row["id"] if _GENERATED_ID.fullmatch(str(row.get("id"))) else None
        with suppress(ValidationError):
            found.append(QuarantinedRecord.model_validate(row | {"agent": agent, "id": message_id}))
    return sorted(found, key=lambda each: each.number)


@method("quarantine.retry")
async def retry(caller: Caller, params: QuarantineSelection) -> QuarantineRetryResult:
    """Verify again, and return what now passes to its inbox or queue."""
    project, result = await caller.project(), QuarantineRetryResult(returned=[], still_held=[])
    for number in (
        [params.number] if params.number else [h.number for h in await held(caller, params)]
    ):
        if not (rows := await scripts.quarantine_list(project, number=number)):
            raise _unknown_record(number)
        passed = await _restore_mail(project, rows[0]) or await jobs.restore_task(project, rows[0])
        (result.returned if passed else result.still_held).append(number)
    return result


@method("quarantine.purge")
async def purge(caller: Caller, params: QuarantineSelection) -> int:
    """Destroy records in quarantine. Returns how many."""
    project = await caller.project()
    purged = await scripts.quarantine_purge(project, params.request_id, number=params.number)
    if params.number and not purged:
        raise _unknown_record(params.number)
    return purged


def _unknown_record(number: int) -> Refused:
    hint = "`rhizoctl quarantine list` shows the numbers."
    return Refused("unknown_record", f"Quarantine holds no record {number}.", hint)
