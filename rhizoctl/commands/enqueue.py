from typing import Annotated

import typer

from rhizoctl import arguments, output
from rhizoctl.arguments import csv, fill, required, text_from, words
from rhizoctl.invocation import call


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
) -> None:
    """Add a task to a queue, and print its id.

    Example:
      rhizoctl enqueue test_suite --subject "Auth tests" --body tests/auth_test.go
      rhizoctl enqueue frontend "Fix the button's CSS"
    """
    queue, *rest = given or [""]
    if rest and body is None:
        body = rest.pop()
    (subject,) = fill(rest, subject=subject)
    added = call(
        "queue.add",
        queue=required(queue, "QUEUE"),
        subject=subject,
        body=text_from(body),
        lease=lease,
        tags=csv(tags),
        agent=sender,
        type=kind,
        reply_to=reply_to,
        id=task_id,
        timestamp=timestamp,
    )
    output.result(added, added["id"])
