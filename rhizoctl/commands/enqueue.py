import os
from contextlib import suppress
from typing import Annotated

from rhizoctl.cli import arguments, invocation, output, route_options, times
from rhizoctl.cli.arguments import csv, fill, required, text_from, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.errors import usage
from rhizoctl.common.text import printable


@route_options.with_routing_flags
def main(
    given: Annotated[list[str] | None, words("QUEUE [[SUBJECT] BODY]")] = None,
    subject: arguments.Subject = None,
    body: arguments.Body = None,
    lease: Annotated[
        int | None,
        Option(
            parser=times.whole_seconds,
            help="Seconds that a claim of this task lasts, unless `claim` has its own --lease.",
        ),
    ] = None,
    tags: Annotated[str | None, Option(help="Tags, with commas between.")] = None,
    sender: arguments.Sender = None,
    kind: arguments.Type = None,
    reply_to: arguments.ReplyTo = None,
    task_id: arguments.Id = None,
    timestamp: arguments.Timestamp = None,
    route: Annotated[
        bool, Option("--route", help="Let the routing rules choose the queue. Leave QUEUE out.")
    ] = False,
    wait: Annotated[
        bool,
        Option(
            "--wait",
            help="Wait for a worker's `claim -- COMMAND` to run the task, and print its output.",
        ),
    ] = False,
) -> None:
    """Add a task to a queue, and print its id.

    Example:
      rhizoctl enqueue test_suite --subject "Auth tests" --body tests/auth_test.go
      rhizoctl enqueue frontend "Fix the button's CSS"
      rhizoctl enqueue tests tests/test_auth.py --wait --timeout 10m
      rhizoctl enqueue --route "Investigate PostgreSQL deadlock during migration"
    """
    task = {
        "lease": lease,
        "tags": csv(tags),
        "agent": sender,
        "type": kind,
        "reply_to": reply_to,
        "id": task_id,
        "timestamp": timestamp,
        "awaited": wait or None,
    }
    if route:
        text = " ".join(given or [])
        if body is None:
            text, body = "", required(text or subject, "The task")
        body = text_from(body)
        added = call("route.enqueue", task, text=text or None, subject=subject, body=body)
    elif invocation.flags.keys() & route_options.FLAGS:
        raise usage("A flag for routing was given without --route.", "Add it, and name no queue.")
    else:
        queue, *rest = given or [""]
        if rest and body is None:
            body = rest.pop()
        (subject,) = fill(rest, subject=subject)
        queue = required(queue, "QUEUE")
        added = call("queue.add", task, queue=queue, subject=subject, body=text_from(body))
    if wait:
        _await_output(added["queue"], added["id"])
    else:
        output.result(added, added["id"])


def _await_output(queue: str, task_id: str) -> None:
    ended = call("queue.wait", queue=queue, id=task_id, timeout=invocation.timeout())
    with suppress(output.ReaderLeft):  # the exit code is still the task's
        if invocation.wants_json():
            output.json(ended)
        else:
            output.write(printable(ended["output"]) if os.isatty(1) else ended["output"])
    if ended["state"] == "dead":
        code = "" if ended["exit_code"] is None else f" with exit code {ended['exit_code']}"
        invocation.say(f"Task {task_id} failed{code}, and is a dead letter.")
    elif ended["cut"]:
        invocation.say("The task is done, but its output was cut at max_body_bytes.")
    elif ended["exit_code"] is None:
        invocation.say("The task is done. Its worker reported no output.")
    raise SystemExit(1 if ended["state"] == "dead" or ended["cut"] else 0)
