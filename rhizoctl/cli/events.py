"""What `watch` and `log` share: the options that filter events, and the text for each event."""

import time
from collections import defaultdict
from typing import Annotated, Any
from urllib.parse import unquote

from rhizoctl.cli.arguments import csv
from rhizoctl.cli.colour import StyledText, tone_of
from rhizoctl.cli.declarations import Option
from rhizoctl.common.text import one_line

Kinds = Annotated[
    list[str] | None,
    Option("--kind", "-k", help="Kinds such as agent.died, or areas such as mail,lease."),
]
Agents = Annotated[list[str] | None, Option("--agent", "-a", help="Only events of these agents.")]
About = Annotated[str | None, Option(help="Only those with this text in an id, a lock or a queue.")]

SENTENCES = {
    "agent.opened": "{agent} came online",
    "agent.changed": "{agent} changed its state or tags",
    "agent.closed": "{agent} closed",
    "agent.died": "{agent} died",
    "agent.lapsed": "{agent} went stale",
    "mail.sent": "{sender} sent {id} to {agent}",
    "mail.delivered": "{agent} got {id} from {sender}",
    "mail.acked": "{agent} acknowledged {id} from {sender}",
    "mail.returned": "{id} from {sender} went back to the inbox of {agent}",
    "mail.expired": "{id} from {sender} to {agent} expired",
    "mail.rejected": "mail for {agent} failed verification",
    "lease.granted": "{agent} took {resource}",
    "lease.released": "{agent} released {resource}",
    "lease.returned": "{agent} gave back {resource}",
    "lease.passed": "{agent} passed on {resource}",
    "lease.freed": "{resource} was taken from {agent}",
    "lease.died": "{resource} came free, since {agent} died",
    "lease.lapsed": "{resource} ran out for {agent}",
    "queue.added": "{id} was added to {queue}",
    "queue.acked": "{id} in {queue} is done",
    "queue.requeued": "{id} went back to {queue}",
    "queue.dead": "{id} in {queue} is a dead letter",
    "queue.retried": "{id} in {queue} is tried again",
    "queue.expired": "{id} in {queue} expired",
    "queue.purged": "{id} was purged from {queue}",
    "queue.rejected": "a task in {queue} failed verification",
    "task.created": "task {id} was created",
    "task.imported": "{agent} imported {count} tasks from {plan}",
    "task.edited": "task {id} was edited",
    "task.dispatched": "task {id} went to {agent}",
    "task.started": "{agent} started on task {id}",
    "task.returned": "task {id} was taken back from {agent}",
    "task.stalled": "task {id} stalled",
    "task.cancelled": "{agent} cancelled task {id}",
    "task.reopened": "task {id} was reopened",
    "task.progressed": "task {id} made progress",
    "task.yielded": "task {id} was given up",
    "task.completed": "task {id} is complete",
    "landing.queued": "{id} of {agent} is queued",
    "landing.in_review": "{id} of {agent} waits for review",
    "landing.landed": "{id} of {agent} has landed",
    "landing.conflict": "{id} of {agent} conflicts",
    "landing.failed": "{id} of {agent} failed",
    "landing.rejected": "{id} of {agent} was rejected",
    "landing.cancelled": "{id} of {agent} was cancelled",
    "workflow.defined": "workflow {id} was defined",
    "workflow.step_completed": "step {step} of {id} is complete",
    "workflow.step_failed": "step {step} of {id} failed",
    "run.cancelled": "{agent} cancelled run {run_id}",
    "run.cleared": "run {run_id} may go on",
    "ballot.opened": "ballot {id} opened",
    "ballot.cast": "{agent} voted in {id}",
    "ballot.closed": "ballot {id} closed",
    "blackboard.changed": "the blackboard of {room} changed",
    "peer.connected": "{host} connected",
    "peer.disconnected": "{host} disconnected",
}
_KIND_WIDTH = len("mail.delivered")


def filters(kinds: list[str] | None, agents: list[str] | None, about: str | None) -> dict[str, Any]:
    """Turn filter options into RPC params. A flag may be repeated, or list values with commas."""
    lists = {"kinds": kinds, "agents": agents}
    return {name: csv(",".join(given or [])) for name, given in lists.items()} | {"about": about}


def clock(milliseconds: float) -> str:
    """Format a Unix time as local time, with the date unless that is today."""
    then = time.localtime(milliseconds / 1000)
    return time.strftime("%T" if then[:3] == time.localtime()[:3] else "%F %T", then)


def _changes(event: dict[str, Any]) -> list[str]:
    """Return a phrase for each change in an `agent.changed` event."""
    changes = [f"is {event['condition']}"] if "condition" in event else []
    for name in filter(None, str(event.get("changed", "")).split(",")):
        is_implied = name == "until" or (name == "state" and event.get(name) in ("idle", "busy"))
        if not (is_implied and changes):
            what = "the end of its limit" if name == "until" else f"its {name}"
            changes.append(f"set {what} to {event[name]}" if name in event else f"changed {what}")
    return changes


def describe(event: dict[str, Any]) -> StyledText:
    """Format an event as one line: its time, its kind and a sentence."""
    kind = event["kind"]
    if kind == "agent.changed" and (changes := _changes(event)):
        sentence = f"{event.get('agent', '?')} {' and '.join(changes)}"
    elif kind != "gap":
        fields = event | {"resource": unquote(str(event.get("resource", "?")))}
        sentence = SENTENCES.get(kind, "").format_map(defaultdict(lambda: "?", fields))
    elif event["missed"]:
        sentence = f"missed {event['missed']} events, which the record no longer holds"
    else:
        sentence = "the server lost its data, and events may have been missed"
    if "subject" in event:
        sentence += f': "{event["subject"][:200]}"'
    when = clock(event.get("at", time.time() * 1000))
    label = (kind.ljust(_KIND_WIDTH), tone_of(kind.rpartition(".")[2]))
    return StyledText((when, "dim"), "  ", label, "  ", one_line(sentence))
