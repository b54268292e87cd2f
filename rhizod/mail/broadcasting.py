"""One letter to many agents, chosen by their tags."""

from typing import Literal

import trio
from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.agents.listing import listed_agents
from rhizod.agents.roster import Agent
from rhizod.mail.letter import Letter
from rhizod.mail.sending import Subject, Writing, post_from
from rhizod.rpc.errors import Refused, RhizoError
from rhizod.rpc.registry import Model, method

FAN_OUT = 64
"""Copies of a broadcast that are sealed and in flight at once."""


class Broadcast(Writing):
    subject: Subject
    tags: list[str] = Field([], description="Recipients hold all of these.")
    all_projects: bool = False


class BroadcastReceipt(Model):
    status: Literal["BROADCAST"] = "BROADCAST"
    id: str
    scope: str
    delivered: int = Field(description="How many inboxes it was stored in.")
    recipients: list[str]
    refused: list[str] = Field(description="Agents whose inbox could not take it.")


@method("mail.broadcast", ordered=True)
async def broadcast(caller: Caller, params: Broadcast) -> BroadcastReceipt:
    """Store a message for every live agent that has all the tags, except the sender."""
    sender = await caller.agent(params.agent)
    tags = tags_in(sender, params.tags)
    letter = params.letter(sender, to=f"@{','.join(tags)}" if tags else "*", subject=params.subject)
    audience = await live_agents(caller, sender, tags, all_projects=params.all_projects)
    reached, refused = await fan_out(caller, sender, audience, letter, params.request_id)
    return BroadcastReceipt(
        id=letter.id,
        scope=",".join(tags) or "*",
        delivered=len(reached),
        recipients=reached,
        refused=refused,
    )


def tags_in(sender: Agent, given: list[str]) -> list[str]:
    tags = (sender.project.normalise(tag, "tag") for tag in given if tag.strip() not in ("*", "@*"))
    return [tag for tag in tags if tag != "all"]


async def live_agents(
    caller: Caller, sender: Agent, tags: list[str], *, all_projects: bool
) -> list[Agent]:
    return [
        entry.agent
        for entries in (await listed_agents(caller, all_projects=all_projects)).values()
        for entry in entries
        if entry.alive and entry.agent.key != sender.key and set(tags) <= set(entry.card.tags)
    ]


async def fan_out(
    caller: Caller, sender: Agent, audience: list[Agent], letter: Letter, request_id: str
) -> tuple[list[str], list[str]]:
    """Post a copy to each agent. Returns the addresses that took it, and those that refused."""
    reached: list[str] = []
    failures: dict[str, RhizoError] = {}
    remaining = iter(audience)

    async def carry() -> None:
        for agent in remaining:
            address = agent.address_from(sender.project)
            try:
                if receipt := await post_from(sender, agent, letter, request_id, force=True):
                    reached.append(receipt.recipient)
            except RhizoError as error:
                failures[address] = error
                if not isinstance(error, Refused):
                    return

    async with trio.open_nursery() as nursery:
        for _ in audience[:FAN_OUT]:
            nursery.start_soon(carry)
    for error in failures.values():
        if error.code not in ("inbox_full", "id_taken") or not reached:
            raise error
        await caller.warn(error.message)
    if not reached:
        await caller.warn(f"That reached nobody: no other live agent matches '{letter.to}'.")
    return sorted(reached), sorted(failures)
