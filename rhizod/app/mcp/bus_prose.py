"""The results of mail, locks, queues and the other shared things, in words."""

from rhizoctl.common.text import duration
from rhizod.app.mcp.prose import Prose, listed, sentences, writes
from rhizod.base.names import HUMAN, Address
from rhizod.bus.leases.lease import Lease
from rhizod.bus.mail.broadcasts import BroadcastReceipt
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.reminders import ReminderList
from rhizod.bus.primitives.workflows import WorkflowProgress
from rhizod.bus.trace import Trace
from rhizod.core.agents.who import Row
from rhizod.harness.activity.session_list import SessionList


def _sent(receipt: Receipt) -> str:
    if Address.parse(receipt.recipient).name == HUMAN:
        return f"Sent {receipt.id} to your user. Any answer comes as mail."
    condition = f", who is {receipt.condition}" if receipt.condition else ""
    return f"Sent {receipt.id} to {receipt.recipient}{condition}."


def _broadcast(receipt: BroadcastReceipt) -> str:
    refused = f" It was refused by {listed(receipt.refused)}." if receipt.refused else ""
    return f"Sent {receipt.id}. Recipients: {listed(receipt.recipients)}.{refused}"


def _granted(lease: Lease) -> str:
    left = duration(lease.ttl)
    return f"You hold {lease.place.label} for {left}, with the token {lease.fencing_token}."


def _steps(flow: WorkflowProgress) -> str:
    claimed = f"{_granted(flow.lease)} " if flow.lease else ""
    return f"{claimed}Workflow '{flow.flow_id}' is {flow.status}. Ready: {listed(flow.ready)}."


_SETTLED = {"done": "is done", "queued": "is queued again", "dead": "is a dead letter"}

sentences(
    {
        "agent.open": lambda r: (
            f"You are '{r.agent}' in project '{r.project}'. Tags: {listed(r.tags)}."
        ),
        "agent.status": lambda r: f"Your status is {r.state.lower()}.",
        "agent.sweep": lambda r: f"Dead agents taken off the roster: {listed(r.pruned_agents)}.",
        "mail.ack": lambda r: f"Acknowledged {r.id}.",
        "remind.add": lambda r: f"Added the reminder {r.id}.",
        "remind.ack": lambda r: f"Acknowledged the reminder {r.id}.",
        "remind.dismiss": lambda r: f"Dismissed the reminder {r.id}.",
        "lock.release": lambda r: f"Released {r.place.label}.",
        "lock.check": lambda r: f"That token still holds {r.place.label}, for {duration(r.ttl)}.",
        "queue.add": lambda r: f"Added {r.id} to queue '{r.queue}', where {r.depth} wait.",
        "queue.retry": lambda count: f"Dead letters queued again: {count}.",
        "route.enqueue": lambda r: (
            f"Added {r.id} to queue '{r.queue}', by the rule '{r.decision.matched_rule}'."
        ),
        "blackboard.set": lambda r: f"Set it. Its revision is {r.rev}.",
        "blackboard.append": lambda r: f"Appended it. The list's length is {r.length}.",
        "blackboard.delete": lambda _: "Deleted it.",
        "floor.yield": lambda r: f"The floor in '{r.room}' went to {r.passed_to or 'nobody'}.",
        "run.cancel": lambda r: f"Cancelled run '{r.run_id}'.",
        "run.clear": lambda r: f"Run '{r.run_id}' is no longer cancelled.",
        "ballot.open": lambda r: f"Opened ballot '{r.ballot_id}'.",
        "ballot.cast": lambda r: f"Cast your vote. Ballot '{r.ballot_id}' is {r.status}.",
        "leader.resign": lambda r: f"You resigned from the role '{r.role}'.",
        "workflow.resolve": lambda r: (
            f"Completed step '{r.step}'. Workflow '{r.flow_id}' is "
            f"{r.status}. Newly ready: {listed(r.unlocked)}."
        ),
        "workflow.fail": lambda r: f"Step '{r.step}' failed. Workflow '{r.flow_id}' is {r.status}.",
        "feed.subscribe": lambda r: f"You follow {r.to}.",
        "feed.unsubscribe": lambda r: f"You no longer follow {r.to}.",
        "feed.publish": lambda r: f"Published it. Followers: {listed(r.subscribers)}.",
        "session.visibility": lambda r: f"This session is {r.visibility}.",
        "files.send": lambda r: f"Offered the file to {r.to}, as {r.id}.",
        "files.accept": lambda r: f"Saved the file of {r.sender} at {r.path}.",
        "files.cancel": lambda r: f"The offer {r.id} is {r.state}.",
    }
    | dict.fromkeys(("mail.send", "mail.reply"), _sent)
    | dict.fromkeys(("mail.broadcast", "mail.announce"), _broadcast)
    | dict.fromkeys(("lock.acquire", "lock.renew", "queue.renew", "floor.request"), _granted)
    | dict.fromkeys(("leader.acquire", "leader.renew"), _granted)
    | dict.fromkeys(("workflow.define", "workflow.next"), _steps)
    | dict.fromkeys(("queue.ack", "queue.nack"), lambda r: f"{r.id} {_SETTLED[r.state]}.")
)


@writes("mail.trace")
async def trace(prose: Prose, found: Trace) -> None:
    prose.state(f"{found.id} is {found.state}.")
    for each in found.recipients:
        acked = ", and acknowledged" if each.acked_at else ""
        prose.state(f"For {each.agent} it is {each.state}{acked}.")
        prose.advise(each.note or "")


@writes("lock.list")
async def locks(prose: Prose, leases: list[Lease]) -> None:
    prose.state(f"Locks that are held: {len(leases)}.")
    for each in leases:
        heading = f"- '{each.name}', by {prose.who(each.holder)} for {duration(each.ttl)}"
        prose.quote(heading, each.reason, each.holder)


@writes("remind.list")
async def reminders(prose: Prose, found: ReminderList) -> None:
    prose.state(f"Reminders: {found.total}.")
    for each in found.reminders:
        heading = f"- {each.id}, by {prose.who(each.author)} ({each.priority})"
        prose.quote(heading, each.text, each.author)


@writes("agent.list")
async def agents(prose: Prose, rows: list[Row]) -> None:
    prose.state(f"Agents: {len(rows)}.")
    for row in rows:
        is_here = row.project == prose.reader.project.name
        name = row.agent if is_here else f"{row.project}/{row.agent}"
        tags = [f"@{tag}" for tag in row.tags if tag != row.project]
        facts = filter(None, [row.condition, row.harness, row.branch, *tags])
        prose.quote(f"- {name} ({', '.join(facts)})", row.activity, name)


@writes("activity.sessions")
async def sessions(prose: Prose, found: SessionList) -> None:
    prose.state(f"You are '{prose.reader.name}' in project '{prose.reader.project.name}'.")
    await agents(prose, await prose.call.invoke("agent.list", {}))
    prose.state(f"Sessions: {len(found.sessions)}.")
    for row in found.sessions:
        host = f"@{row.host}" if row.host else ""
        name = f"{row.project}/{row.name or '(no name)'}{host}"
        is_own = row.session == prose.call.session
        author = prose.reader.name if is_own else None
        prose.quote(f"- {name} ({row.status}, {row.session})", row.title, author)
    if found.unanswered:
        prose.state(f"Hosts that did not answer: {listed(found.unanswered)}.")
