from typing import Annotated

from rhizoctl.cli import arguments, invocation, listener, output, times
from rhizoctl.cli.arguments import Body, Force, Immediate, Raw, Sender, Subject, required, words
from rhizoctl.cli.declarations import Option


def main(
    given: Annotated[list[str] | None, words("[TARGETS SUBJECT BODY]")] = None,
    targets: Annotated[
        str | None, Option(help="Whom to ask: names (a,b), tags (@a,b), or * for every agent.")
    ] = None,
    subject: Subject = None,
    body: Body = None,
    quorum: Annotated[
        int | None, Option(min=1, help="Stop waiting once this many agents have replied.")
    ] = None,
    timeout: Annotated[
        float | None,
        Option(parser=times.seconds, help="Seconds to wait for a reply. The default is 30."),
    ] = None,
    all_projects: Annotated[
        bool, Option("--all-projects", help="Match tags and * in every project.")
    ] = False,
    sender: Sender = None,
    immediate: Immediate = False,
    force: Force = False,
    raw: Raw = False,
) -> None:
    """Ask several agents, and print their replies.

    Example:
      rhizoctl scatter --targets @reviewers --subject "PR 42" --body "Please review" --quorum 2
    """
    targets, subject, body = arguments.fill(given, targets=targets, subject=subject, body=body)
    replies = invocation.call(
        "mail.scatter",
        agent=sender,
        targets=required(targets, "--targets"),
        subject=required(subject, "--subject"),
        body=arguments.text_from(body),
        quorum=quorum,
        timeout=invocation.timeout(timeout),
        all_projects=all_projects,
        urgency="immediate" if immediate else None,
        force=force,
    )["replies"]

    raw = raw and not invocation.wants_json()

    def show() -> None:
        if not raw:
            output.json(replies)
        for reply in replies if raw else []:
            output.raw(reply["body"])

    listener.deliver(replies, show, sender)
