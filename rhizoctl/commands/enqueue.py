from typing import Annotated

import typer

from rhizoctl import arguments, invocation, output, routing
from rhizoctl.arguments import csv, fill, required, text_from, words
from rhizoctl.errors import usage
from rhizoctl.invocation import call


@routing.with_routing_flags
def main(
    given: Annotated[list[str] | None, words("QUEUE [[SUBJECT] BODY]")] = None,
    subject: arguments.Subject = None,
    body: arguments.Body = None,
    lease: Annotated[int | None, typer.Option(help="Seconds for a claim that names none.")] = None,
    tags: Annotated[str | None, typer.Option(help="Tags, with commas between.")] = None,
    sender: arguments.Sender = None,
    kind: arguments.Type = None,
    reply_to: arguments.ReplyTo = None,
    task_id: arguments.Id = None,
    timestamp: arguments.Timestamp = None,
    route: Annotated[
        bool, typer.Option("--route", help="Name no QUEUE: the routes choose one.")
    ] = False,
) -> None:
    """Add a task to a queue, and print its id.

    Example:
      rhizoctl enqueue test_suite --subject "Auth tests" --body tests/auth_test.go
      rhizoctl enqueue frontend "Fix the button's CSS"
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
    }
    if route:
        text = " ".join(given or [])
        if body is None:
            text, body = "", required(text or subject, "The task")
        body = text_from(body)
        added = call("route.enqueue", task, text=text or None, subject=subject, body=body)
    elif invocation.flags.keys() & routing.FLAGS:
        raise usage("A flag for routing was given without --route.", "Add it, and name no queue.")
    else:
        queue, *rest = given or [""]
        if rest and body is None:
            body = rest.pop()
        (subject,) = fill(rest, subject=subject)
        queue = required(queue, "QUEUE")
        added = call("queue.add", task, queue=queue, subject=subject, body=text_from(body))
    output.result(added, added["id"])
