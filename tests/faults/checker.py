"""The promises, checked against a history. Each check yields a line for every breach."""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass

GRANTS = ("lock.acquire", "queue.claim", "task.claim")
ENDS = ("lock.release", "queue.ack", "queue.nack", "task.complete", "task.yield")
USES = ("lock.check", "lock.renew", "queue.renew", *ENDS)
SLACK = 0.05
"""Seconds by which a lease may end early, since the server's clock is not the checker's."""
GUEST_SLACK = 0.1
"""The slack in a run with guests, which give a lease up a little before their home does."""


def nothing_is_lost(history):
    received = {call.result["id"] for call in history.answered("mail.receive")}
    for call in history.answered("mail.send"):
        if call.result["id"] not in received:
            yield f"message {call.result['id']} was accepted and never received"
    acked = {call.params["id"] for call in history.calls if call.method == "queue.ack"}
    for call in history.answered("queue.add"):
        if call.result["id"] not in acked:
            yield f"task {call.result['id']} was accepted and never finished"


def duplicates_are_marked(history):
    seen = set()
    for call in history.answered("mail.receive", "queue.claim"):
        # By body, so that one request that was stored twice is caught too.
        body = call.result["id" if call.result["type"] == "notice" else "body"]
        if body in seen and not call.result["redelivered"] and not _overtaken(history, call):
            yield f"{call.result['id']} came again without a mark"
        seen.add(body)
    confirmed = {
        c.params["id"]: c.ended for c in history.answered("mail.confirm", "queue.ack")[::-1]
    }
    for call in history.answered("mail.receive", "queue.claim"):
        if call.began > confirmed.get(call.result["id"], math.inf):
            yield f"{call.result['id']} came again after it was finished with"


def _overtaken(history, first):
    """A stopped client may read the first copy only after another has read the second."""
    same = [c for c in history.answered(first.method) if c.result["body"] == first.result["body"]]
    return sum(not call.result["redelivered"] for call in same) == 1


def order_is_kept(history):
    accepted = {call.params["body"] for call in history.answered("mail.send")}
    last, seen = {}, set()
    for call in history.answered("mail.receive"):
        if (body := call.result["body"]) in accepted and body not in seen:
            seen.add(body)
            sender, number = map(int, body.split())
            if number < last.get((sender, call.client), -1):
                yield f"{call.client} got message {number} of {sender} after a later one"
            last[sender, call.client] = number


def tokens_rise(history):
    grants = history.answered(*GRANTS)
    ends, highest, owners = [call.ended for call in grants], [0], {}
    for call in grants:
        highest.append(max(highest[-1], token := call.lease["fencing_token"]))
        if owners.setdefault(token, call) is not call:
            yield f"token {token} was given twice"
        elif token <= highest[bisect.bisect_left(ends, call.began)]:
            yield f"token {token} is below one that was given earlier"


@dataclass
class Tenure:
    resource: str
    token: int
    granted: float
    safe_until: float
    """Before this, nothing that its holder did or suffered can have ended it."""
    accepted_at: float = 0
    """When the last call began that was accepted as its holder's."""


def _tenures(history):
    slack = GUEST_SLACK if history.has_guests else SLACK

    def safe_until(call, seconds):
        jumps = [began for began, ended in history.jumps if ended >= call.began]
        death = history.killed_at.get(call.process, math.inf)
        return min(call.began + seconds - slack, death, *jumps)

    tenures, ended = {}, {}
    for call in history.answered(*GRANTS):
        lease = call.lease
        until = safe_until(call, lease["lease_sec"])
        token = lease["fencing_token"]
        tenures[token] = Tenure(lease["resource"], token, call.ended, until)
    for call in history.calls:
        is_held = call.method == "lease.watch" and call.answered and call.result["state"] == "held"
        if (call.method in USES or is_held) and (tenure := tenures.get(call.params["token"])):
            if call.method in ENDS:
                ended.setdefault(tenure.token, call.began)
            if call.answered:
                tenure.accepted_at = call.began
            if call.answered and call.method.endswith("renew"):
                tenure.safe_until = safe_until(call, call.result["lease_sec"])
    for token, began in ended.items():
        tenures[token].safe_until = min(tenures[token].safe_until, began)
    return sorted(tenures.values(), key=lambda tenure: tenure.token)


def one_holder_at_a_time(history):
    rivals = defaultdict(list)
    for tenure in _tenures(history):
        # The folder is in the way of both files, and the files are not in each other's.
        is_folder = tenure.resource == "file:src"
        for resource in ["file:src/a.py", "file:src/b.py"] if is_folder else [tenure.resource]:
            rivals[resource].append(tenure)
    for resource, tenures in rivals.items():
        taken_at = math.inf
        for tenure in reversed(tenures):
            if taken_at < tenure.safe_until:
                yield f"{resource} was granted while token {tenure.token} held it"
            if taken_at < tenure.accepted_at:
                yield f"stale token {tenure.token} was accepted for {resource}"
            taken_at = min(taken_at, tenure.granted)


def the_board_is_kept(history):
    created, completed = {}, {}
    for verb, first in (("create", created), ("complete", completed)):
        for call in history.answered(f"task.{verb}"):
            if first.setdefault(call.params["id"], call) is not call:
                yield f"task {call.params['id']} was {verb}d twice"
    tried_at = {c.params["id"]: c.began for c in history.calls[::-1] if c.method == "task.complete"}
    for call in (call for call in history.calls if call.method == "task.claim"):
        task = call.params["id"]
        if call.refusal == "unknown_task" and task in created and created[task].ended < call.began:
            yield f"task {task} was created and then unknown"
        if call.answered and task in completed and completed[task].ended < call.began:
            yield f"task {task} was claimed after it was completed"
        need = call.answered and call.result["depends_on"]
        if need and call.ended < tried_at.get(need, math.inf):
            yield f"task {task} was claimed before {need} was completed"


def errors_are_explained(history):
    for call in history.calls:
        if call.refusal == "internal_error":
            yield f"{call.method} met an internal error"


CHECKS = [
    nothing_is_lost,
    duplicates_are_marked,
    order_is_kept,
    tokens_rise,
    one_holder_at_a_time,
    the_board_is_kept,
    errors_are_explained,
]


def breaches(history):
    return {check.__name__: found for check in CHECKS if (found := list(check(history)))}
