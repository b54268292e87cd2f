from typing import Annotated

from rhizoctl.cli.arguments import Body, Subject, csv, fill, required, text_from, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.send_options import SendOptions, with_send_options


@with_send_options
def main(
    options: SendOptions,
    given: Annotated[list[str] | None, words("[[TAGS] SUBJECT BODY]")] = None,
    tags: Annotated[
        str | None,
        Option(help="Send only to agents that have all of these tags, such as qa,backend."),
    ] = None,
    subject: Subject = None,
    body: Body = None,
    all_projects: Annotated[
        bool, Option("--all-projects", help="Send to the agents of every project.")
    ] = False,
) -> None:
    """Send a message to every other live agent of the project.

    A broadcast wakes every recipient. For a milestone, use `announce`, which wakes only the agents
    that must act.

    Example:
      rhizoctl broadcast --tags qa --subject "Deploy staging" --body "Verify build v1.2"
    """
    if given and tags is None and len(given) > [subject, body].count(None):
        tags, *given = given
    subject, body = fill(given, subject=subject, body=body)
    message = {"subject": required(subject, "--subject"), "body": text_from(body)}
    options.send("mail.broadcast", tags=csv(tags), all_projects=all_projects, **message)
