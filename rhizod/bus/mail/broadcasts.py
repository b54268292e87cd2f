"""Broadcasts: sending one message to many agents, chosen by their tags."""

from dataclasses import dataclass
from typing import Literal

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.mail.message import Message
from rhizod.bus.mail.send_methods import MessageParams, Subject, forward_to_peer, post_from
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.who import listed_agents
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.slices import SLICE_BYTES

FAN_OUT = 64
"""The most copies of a broadcast that are in flight at once. A large body lowers the number."""


class BroadcastParams(MessageParams):
    subject: Subject
    tags: list[str] = Field([], description="Recipients hold all of these.")
    all_projects: bool = False


class BroadcastReceipt(Model):
    status: Literal["BROADCAST"] = "BROADCAST"
    id: str
    scope: str
    delivered: int = Field(description="How many inboxes it was stored in.")
    recipients: list[str]
    in_outbox: list[str] = Field(
        description="Recipients whose copy waits for a link to their host."
    )
    refused: list[str] = Field(description="Agents whose inbox could not take it.")


@dataclass(frozen=True)
class FanOutResult:
    """The addresses that a message was copied to, grouped by outcome."""

    accepted: list[str]
    in_outbox: list[str]
    """The addresses in `accepted` whose copy has yet to reach their host."""
    refused: list[str]

    def receipt(self, message: Message, tags: list[str]) -> BroadcastReceipt:
        return BroadcastReceipt(
            id=message.id,
            scope=",".join(tags) or "*",
            delivered=len(self.accepted) - len(self.in_outbox),
            recipients=self.accepted,
            in_outbox=self.in_outbox,
            refused=self.refused,
        )


@method("mail.broadcast", ordered=True)
async def broadcast(caller: Caller, params: BroadcastParams) -> BroadcastReceipt:
    """Store a message for every live agent that has all the tags, except the sender."""
    sender = await caller.agent(params.agent)
    tags = normalise_tags(sender, params.tags)
    message = params.to_message(
        sender, to=f"@{','.join(tags)}" if tags else "*", subject=params.subject
    )
    audience = await live_agents(caller, sender, tags, all_projects=params.all_projects)
    copies = await fan_out(caller, sender, audience, message, params.request_id)
    return copies.receipt(message, tags)


def normalise_tags(sender: Agent, given: list[str]) -> list[str]:
    """Return the tags in normal form, without `*` and `all`, which select everyone."""
    tags = (sender.project.normalise(tag, "tag") for tag in given if tag.strip() not in ("*", "@*"))
    return [tag for tag in tags if tag != "all"]


async def live_agents(
    caller: Caller, sender: Agent, tags: list[str], *, all_projects: bool
) -> list[Agent]:
    """Return the live local and remote agents that have all the tags.

    The sender and scripted agents are left out.
    """
    listed = await listed_agents(caller, all_projects=all_projects, offline=0)
    return [
        entry.agent
        for entries in (
            *listed.values(),
            caller.daemon.service(RemoteAgents).living(sender.project),
        )
        for entry in entries
        if entry.alive and not entry.card.scripted
        if entry.agent.key != sender.key and set(tags) <= set(entry.card.tags)
    ]


async def fan_out(
    caller: Caller,
    sender: Agent,
    audience: list[Agent],
    message: Message,
    request_id: str,
    *,
    waking: set[str] | None = None,
) -> FanOutResult:
    """Post a copy of a message to each agent in `audience`.

    If `waking` has names, every other agent gets a quiet copy. A full inbox, a taken id or a
    failure for a remote agent is only a warning, provided that some agent was reached.
    """
    quiet = message.model_copy(update={"quiet": True})
    size = sender.project.check_copies(message.body, len(audience))
    reached: list[str] = []
    in_outbox: list[str] = []
    failures: dict[str, RhizoError] = {}
    remaining = iter(audience)

    async def send_copies() -> None:
        for agent in remaining:
            address = agent.address_from(sender.project)
            copy = quiet if waking and agent.name not in waking else message
            try:
                if "@" in agent.name:
                    copy = copy.model_copy(update={"to": agent.name})
                    sent = await forward_to_peer.call(caller.daemon, sender, copy, request_id)
                    reached.append(address)
                    if sent.recipient_state == "OUTBOX" and not sent.duplicate:
                        in_outbox.append(address)
                elif receipt := await post_from(sender, agent, copy, request_id, force=True):
                    reached.append(receipt.recipient)
            except RhizoError as error:
                failures[address] = error
                if not isinstance(error, Refused):
                    return

    async with trio.open_nursery() as nursery:
        for _ in audience[: min(FAN_OUT, SLICE_BYTES // size + 1)]:
            nursery.start_soon(send_copies)
    for address, error in failures.items():
        if not (reached and ("@" in address or error.code in ("inbox_full", "id_taken"))):
            raise error
        await caller.warn(error.message)
    if not reached:
        await caller.warn(f"That reached nobody: no other live agent matches '{message.to}'.")
    if in_outbox:
        waiting = ", ".join(sorted(in_outbox))
        await caller.warn(f"It waits in the outbox for {waiting}. See `rhizoctl peers list`.")
    return FanOutResult(sorted(reached), sorted(in_outbox), sorted(failures))
