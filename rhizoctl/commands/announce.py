from typing import Annotated, Literal

from rhizoctl.cli import output
from rhizoctl.cli.arguments import Sender, csv, text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call

Event = Literal["starting", "pr-opened", "review-request", "review-feedback", "merged", "blocked"]


def main(
    event: Annotated[Event, Argument(case_sensitive=False, metavar="EVENT")],
    detail: Annotated[str, Argument(help="The text, @FILE to read a file, or - for stdin.")],
    task: Annotated[str | None, Option(metavar="ID", help="The task it is about.")] = None,
    tags: Annotated[str | None, Option(help="Only to agents with all of these.")] = None,
    to: Annotated[
        str | None, Option(metavar="NAME|@TAG", help="Wake only these; others hear later.")
    ] = None,
    sender: Sender = None,
) -> None:
    """Tell the project's other agents of a milestone.

    The events review-request, review-feedback and blocked wake an idle agent. The events starting,
    pr-opened and merged wait for its next turn. A review that names an @agent or a @tag wakes
    only those.

    For any other message to all, use `broadcast`. `pub` and `publish` reach only those who asked.

    Example:
      rhizoctl announce starting "rewriting totals in src/shop/totals.py" --task cart-12
    """
    text = text_from(detail, "DETAIL")
    about = {"event": event, "detail": text, "task": task}
    sent = call("mail.announce", about, agent=sender, tags=csv(tags), to=to)
    output.result(sent, f"Announced {sent['id']} to {', '.join(sent['recipients']) or 'nobody'}.")
