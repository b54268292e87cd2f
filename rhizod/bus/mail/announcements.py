"""The `mail.announce` method, which tells a project's agents about a milestone.

The event becomes the message's type, and so decides whether idle agents are woken.
"""

import re
from typing import Literal

from pydantic import Field

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import method
from rhizod.bus.mail import broadcasts
from rhizod.bus.mail.blocked_agents import Blocks
from rhizod.bus.mail.broadcasts import BroadcastParams, BroadcastReceipt
from rhizod.core.agents import roster
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.roster import Agent, Entry
from rhizod.core.sharing.remote_agents import RemoteAgents

Event = Literal["starting", "pr-opened", "review-request", "review-feedback", "merged", "blocked"]

_REVIEWS = ("review-request", "review-feedback")
_MENTION = re.compile(r"(?<![\w@/.-])@(\w(?:[\w.@+-]*\w)?)")


class AnnounceParams(AgentParams):
    event: Event
    detail: str = Field(pattern=r"\S", description="One line, if possible.")
    task: str | None = Field(None, pattern=r"^[^\s\[\]]+$", max_length=200)
    tags: list[str] = Field([], description="Only to agents that hold all of these.")
    to: str | None = Field(None, description="The one agent or `@tag` to wake.")


class AnnounceResult(BroadcastReceipt):
    named: list[str] = Field(description="If there are any, it wakes nobody else.")


@method("mail.announce", ordered=True)
async def announce(caller: Caller, params: AnnounceParams) -> AnnounceResult:
    """Tell the project's other live agents `[task] event: detail`.

    Only `review-request`, `review-feedback` and `blocked` wake one that is idle. With `to`, or an
    `@name` or `@tag` in a review's detail, they wake only those.
    """
    sender = await caller.agent(params.agent)
    subject = f"[{params.task}] {params.event}" if params.task else params.event
    fields = {"subject": subject, "body": f"{subject}: {params.detail}", "type": params.event}
    broadcast = BroadcastParams.model_validate(fields)
    broadcast.request_id = params.request_id
    tags = broadcasts.normalise_tags(sender, params.tags)
    message = broadcast.to_message(
        sender, to=f"@{','.join(tags)}" if tags else "*", subject=subject
    )
    named = await _names_to_wake(caller, sender, params)
    live = await broadcasts.live_agents(caller, sender, tags, all_projects=False)
    audience = [Agent(sender.project, name) for name in named | {agent.name for agent in live}]
    copies = await broadcasts.fan_out(
        caller, sender, audience, message, params.request_id, waking=named
    )
    if params.event == "blocked" and HUMAN not in named:  # else the person has it as mail
        caller.daemon.service(Blocks).begin(sender, message.body)
    else:
        caller.daemon.service(Blocks).end(sender)
    if not tags and (offline := sorted(named - {agent.name for agent in live} - {HUMAN})):
        await caller.warn(
            f"It waits for the return of {', '.join(offline)}, and woke no bystander."
        )
    return AnnounceResult(**dict(copies.receipt(message, tags)), named=sorted(named))


async def _names_to_wake(caller: Caller, sender: Agent, params: AnnounceParams) -> set[str]:
    """Return the names of the agents that `to`, or a mention in a review's detail, refers to."""
    mentions = _MENTION.findall(params.detail.lower()) if params.event in _REVIEWS else []
    if not (params.to or mentions):
        return set()
    remote_agents = caller.daemon.service(RemoteAgents).living(sender.project)
    entries = [*await roster.entries(sender.project), *remote_agents]
    others = [entry for entry in entries if entry.listed and entry.agent.name != sender.name]
    if not params.to:  # a mention that matches no agent, such as a decorator, is just text
        return {name for word in set(mentions) for name in _names_matching(word, others)}
    word = sender.project.member_named(params.to, "agent")
    if not (named := _names_matching(word, others)):
        guess = did_you_mean(word, (entry.agent.name for entry in others))
        message = f"No other agent has the name '{word}', and no live one has that tag."
        raise Refused("unknown_recipient", message, f"{guess}`rhizoctl who` lists them.")
    return named


def _names_matching(word: str, others: list[Entry]) -> set[str]:
    """Return the agent named `word`, and every live agent that has `word` as a tag."""
    named = {
        entry.agent.name
        for entry in others
        if word == entry.agent.name or (entry.alive and word in entry.card.tags)
    }
    return {HUMAN} if word == HUMAN else named
