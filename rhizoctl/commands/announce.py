from typing import Annotated, Literal

import typer

from rhizoctl import output
from rhizoctl.arguments import Sender, csv, text_from
from rhizoctl.invocation import call

Event = Literal["starting", "pr-opened", "review-request", "review-feedback", "merged", "blocked"]


def main(
    event: Annotated[Event, typer.Argument(case_sensitive=False, metavar="EVENT")],
    detail: Annotated[str, typer.Argument(help="The text, @FILE to read a file, or - for stdin.")],
    task: Annotated[str | None, typer.Option(metavar="ID", help="The task it is about.")] = None,
    tags: Annotated[str | None, typer.Option(help="Only to agents with all of these.")] = None,
    sender: Sender = None,
) -> None:
    """Tell the project's other agents of a milestone.

    The events review-request, review-feedback and blocked wake an idle agent. The events starting,
    pr-opened and merged wait for its next turn.

    Example:
      rhizoctl announce starting "rewriting totals in src/shop/totals.py" --task cart-12
    """
    text = text_from(detail, "DETAIL")
    sent = call("mail.announce", agent=sender, event=event, detail=text, task=task, tags=csv(tags))
    output.result(sent, f"Announced {sent['id']} to {', '.join(sent['recipients']) or 'nobody'}.")
