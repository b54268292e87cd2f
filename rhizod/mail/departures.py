"""What happens to mail and listeners when agents go, or change their names."""

from collections import defaultdict
from typing import Literal

from rhizod import names
from rhizod.agents import listing, roster
from rhizod.agents.caller import Caller
from rhizod.agents.presence import Reason, on_departure, on_rename
from rhizod.agents.roster import Agent
from rhizod.daemon.runtime import Daemon
from rhizod.mail import addressing, mailbox, sending
from rhizod.mail.letter import SYSTEM
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.scripts import Script

_REQUEUE = Script("mail/requeue")
_RENAME = Script("mail/rename")
_SWEEP = Script("mail/sweep")

_WHAT_HAPPENED = {"died": "died", "lapsed": "stopped answering", "closed": "was closed"}


@on_departure
async def return_unsettled_mail(daemon: Daemon, agent: Agent, reason: Reason) -> None:
    unsettled = await mailbox.everything_on(agent, ["unsettled"])
    by_sender = defaultdict(list)
    for each in unsettled:
        if each.letter and each.letter.sender not in (SYSTEM, agent.name):
            by_sender[each.letter.sender].append(each)
    # Senders are told first: after a crash here both steps run again, and a notice goes once.
    for address, messages in by_sender.items():
        sender = names.Address.parse(address)
        who = agent.address_from(addressing.taken_literally(agent.project, sender).project)
        await sending.tell_address(
            daemon,
            agent.project,
            sender,
            f"{who} {_WHAT_HAPPENED[reason]} before finishing with your mail",
            f"Queued again for {who}'s return: {', '.join(each.id for each in messages)}",
            about=f"{agent.key} {[(each.id, each.row['attempt']) for each in messages]}",
        )
    await agent.project.run(_REQUEUE, agent=agent.name, ids=[each.id for each in unsettled])


@on_rename
async def move_mail(daemon: Daemon, old: Agent, new: Agent) -> None:
    for each in await mailbox.everything_on(old, ["inbox", "unsettled", "history"]):
        if each.letter:
            record = mailbox.seal(new, each.letter)
            await old.project.run(_RENAME, old=old.name, new=new.name, id=each.id, record=record)


class Sweep(Params):
    dry_run: bool = False


class ForeignListener(Model):
    agent: str
    host: str
    pid: int
    status: Literal["foreign_active"] = "foreign_active"


class Swept(Model):
    pruned_agents: list[str]
    pruned_listeners: list[str]
    foreign_listeners: list[ForeignListener]
    dry_run: bool


@method("agent.sweep")
async def sweep(caller: Caller, params: Sweep) -> Swept:
    """Take dead agents and stale listeners off the roster. Their mail is kept."""
    project = await caller.project()
    hosts = {entry.agent.name: entry.card.host for entry in await roster.entries(project)}
    agents = await listing.sweep(project, unlist=True, dry_run=params.dry_run)
    listeners = await project.run(_SWEEP, dry_run=params.dry_run)
    return Swept(
        pruned_agents=sorted(hosts.keys() & agents),
        pruned_listeners=sorted(hosts.keys() & listeners["pruned"]),
        foreign_listeners=[
            ForeignListener(host=hosts[each["agent"]], **each)
            for each in listeners["foreign"]
            if each["agent"] in hosts
        ],
        dry_run=params.dry_run,
    )
