"""What `watch` and `log` share: the options that filter events, and the text for each event."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import unquote

from rhizoctl.cli import tables
from rhizoctl.cli.arguments import csv
from rhizoctl.cli.colour import Span, StyledText, tone_of
from rhizoctl.cli.declarations import Option
from rhizoctl.common.text import one_line

Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind",
        "-k",
        help="Only these kinds of event, such as agent.died, or groups, such as mail,lease.",
    ),
]
Agents = Annotated[list[str] | None, Option("--agent", "-a", help="Only events of these agents.")]
About = Annotated[
    str | None,
    Option(help="Only events that have this text in an id, or in a lock's or queue's name."),
]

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
    "lease.passed": "{agent} took up {resource}, which was passed to it",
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
    "task.yielded": "{agent} gave up task {id}",
    "task.completed": "task {id} is complete",
    "landing.queued": "{agent} submitted {work}",
    "landing.in_review": "{work} by {agent} waits for review",
    "landing.landed": "{agent} landed {work}",
    "landing.conflict": "{work} by {agent} conflicts",
    "landing.failed": "{work} by {agent} failed to land",
    "landing.rejected": "{work} by {agent} was rejected",
    "landing.cancelled": "{agent}'s landing of {work} was cancelled",
    "upstream.merged": "the upstream came into the landing branch, which is now at {tip:.12}",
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
WORK = [k for k in SENTENCES if not k.startswith(("mail.", "lease.", "agent.changed"))]
"""The kinds that `log` shows by default. Each turn of each agent makes several of the others."""
_SHORTEST_SUBJECT = 12
_KIND_WIDTH = len("landing.in_review")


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


def _sentence(event: dict[str, Any]) -> str:
    kind = event["kind"]
    if kind == "agent.changed" and (changes := _changes(event)):
        return f"{event.get('agent', '?')} {' and '.join(changes)}"
    if kind == "gap" and event["missed"]:
        return f"missed {event['missed']} events, which the record no longer holds"
    if kind == "gap":
        return "the server lost its data, and events may have been missed"
    fields = defaultdict(lambda: "?", event)
    fields.update({name: unquote(str(fields[name])) for name in ("resource", "plan")})
    fields["work"] = event.get("task") or fields["id"]
    return one_line(SENTENCES.get(kind, kind).format_map(fields))


def _subject(event: dict[str, Any]) -> str:
    return f': "{one_line(event["subject"][:200])}"' if "subject" in event else ""


def _tone(event: dict[str, Any]) -> str:
    return tone_of(event["kind"].rpartition(".")[2])


def describe(event: dict[str, Any]) -> StyledText:
    """Format an event as one line, with nothing left out: its time, its kind and a sentence."""
    when = clock(event.get("at", time.time() * 1000))
    label = (event["kind"].ljust(_KIND_WIDTH), _tone(event))
    landing = f" ({event['id']})" if "task" in event and "id" in event else ""
    sentence = one_line(_sentence(event) + landing + _subject(event))
    return StyledText((when, "dim"), "  ", label, "  ", sentence)


def terminal_lines(events: list[dict[str, Any]], width: int) -> Iterator[list[Span]]:
    """Yield a line for each event, under its date unless all are today's.

    Only a subject is cut to fit `width`.
    """
    day = time.strftime("%A %F")
    for event in events:
        then = time.localtime(event["at"] / 1000)
        if day != (day := time.strftime("%A %F", then)):
            yield [(day, "bold")]
        when, sentence = time.strftime("%T  ", then), _sentence(event)
        room = width - tables.width_of(when + sentence)
        subject = tables.shorten(_subject(event), room) if room >= _SHORTEST_SUBJECT else ""
        yield [(when, "dim"), (sentence, _tone(event)), (subject, "dim")]
