"""What happens to mail and listeners when an agent leaves or is renamed."""

from collections import defaultdict
from typing import Literal

from rhizod.base import names
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import mailbox, recipients, scripts, send_methods
from rhizod.bus.mail.message import SYSTEM
from rhizod.core.agents import roster
from rhizod.core.agents import who as listing
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Reason
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.slices import slices

_WHAT_HAPPENED = {
    "died": "died",
    "lapsed": "stopped answering",
    "closed": "was closed",
    "stopped": "was stopped",
    "limited": "was stopped by a limit or an API error",
}


async def return_unsettled_mail(
    daemon: Daemon, agent: Agent, reason: Reason | Literal["limited", "stopped"]
) -> None:
    """Queue again the mail that an agent received but did not settle, and notify the senders."""
    unsettled = await mailbox.list_messages(agent, ["unsettled"])
    by_sender = defaultdict(list)
    for each in unsettled:
        if each.message and each.message.sender not in (SYSTEM, agent.name):
            by_sender[each.message.sender].append(each)
    # Notify before requeueing: after a crash both steps run again, and notices are deduplicated.
    for address, messages in by_sender.items():
        sender = names.Address.parse(address)
        who = agent.address_from(recipients.agent_at_address(agent.project, sender).project)
        # A usage limit may fail many turns in a row, so notify once rather than for each attempt.
        attempts = [(m.id, reason if reason == "limited" else m.row["attempt"]) for m in messages]
        await send_methods.tell_address(
            daemon,
            agent.project,
            sender,
            f"{who} {_WHAT_HAPPENED[reason]} before finishing with your mail",
            f"Queued again for {who}'s return: {', '.join(each.id for each in messages)}",
            about=f"{agent.key} {attempts}",
        )
    for ids in [*slices(each.id for each in unsettled)] or [[]]:  # always run, to wake the listener
        await scripts.requeue(agent.project, agent=agent.name, ids=ids)


async def move_mail(daemon: Daemon, old: Agent, new: Agent) -> None:
    """Move all of a renamed agent's mail to its new name, sealing each message again."""
    async for each in mailbox.iterate_messages(old, ["inbox", "unsettled", "history"]):
        if each.message:
            record = mailbox.seal(new, each.message)
            await scripts.rename(old.project, old=old.name, new=new.name, id=each.id, record=record)


class SweepParams(Params):
    dry_run: bool = False


class ForeignListener(Model):
    agent: str
    host: str
    pid: int
    status: Literal["foreign_active"] = "foreign_active"


class SweepResult(Model):
    pruned_agents: list[str]
    pruned_listeners: list[str]
    foreign_listeners: list[ForeignListener]
    dry_run: bool


@method("agent.sweep")
async def sweep(caller: Caller, params: SweepParams) -> SweepResult:
    """Take dead agents and stale listeners off the roster. Their mail is kept."""
    project = await caller.project()
    hosts = {entry.agent.name: entry.card.host for entry in await roster.entries(project)}
    agents = await listing.sweep(project, unlist=True, dry_run=params.dry_run)
    listeners = await scripts.sweep(project, dry_run=params.dry_run)
    return SweepResult(
        pruned_agents=sorted(hosts.keys() & agents),
        pruned_listeners=sorted(hosts.keys() & listeners["pruned"]),
        foreign_listeners=[
            ForeignListener(host=hosts[each["agent"]], **each)
            for each in listeners["foreign"]
            if each["agent"] in hosts
        ],
        dry_run=params.dry_run,
    )
