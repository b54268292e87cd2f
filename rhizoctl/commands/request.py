from typing import Annotated

from rhizoctl.cli import arguments, invocation, listener, output, times
from rhizoctl.cli.arguments import Body, Force, Id, Immediate, Raw, Sender, Subject, required, words
from rhizoctl.cli.declarations import Option


def main(
    given: Annotated[list[str] | None, words("[TO SUBJECT BODY]")] = None,
    to: Annotated[str | None, Option(help="[PROJECT/]NAME[@HOST]")] = None,
    subject: Subject = None,
    body: Body = None,
    timeout: Annotated[
        float | None,
        Option(parser=times.seconds, help="Seconds to wait for a reply. The default is 30."),
    ] = None,
    sender: Sender = None,
    message_id: Id = None,
    immediate: Immediate = False,
    force: Force = False,
    raw: Raw = False,
) -> None:
    """Ask one agent, wait for its reply, and print it.

    Example:
      rhizoctl request --to db-expert --subject "Query plan" --body "SELECT 1" --raw
    """
    to, subject, body = arguments.fill(given, to=to, subject=subject, body=body)
    reply = invocation.call(
        "mail.request",
        agent=sender,
        to=required(to, "--to"),
        subject=required(subject, "--subject"),
        body=arguments.text_from(body),
        timeout=invocation.timeout(timeout),
        id=message_id,
        urgency="immediate" if immediate else None,
        force=force,
    )
    listener.deliver([reply], lambda: output.json_or_raw(reply, reply["body"], raw), sender)
    listener.note_remaining_mail(sender)
