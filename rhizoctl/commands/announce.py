from typing import Annotated, Literal

from rhizoctl.cli import output
from rhizoctl.cli.arguments import Sender, csv, text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call

Event = Literal["starting", "pr-opened", "review-request", "review-feedback", "merged", "blocked"]


def main(
    event: Annotated[Event, Argument(case_sensitive=False, metavar="EVENT")],
    detail: Annotated[str, Argument(help="The text, @FILE to read a file, or - for stdin.")],
    task: Annotated[
        str | None, Option(metavar="ID", help="The task that the announcement is about.")
    ] = None,
    tags: Annotated[
        str | None, Option(help="Tell only agents that have all of these tags.")
    ] = None,
    to: Annotated[
        str | None,
        Option(
            metavar="NAME|@TAG", help="Wake only these agents. The others hear at their next turn."
        ),
    ] = None,
    sender: Sender = None,
) -> None:
    """Tell the project's other agents about a milestone in your work.

    EVENT decides who is woken. The events review-request, review-feedback and blocked wake idle
    agents. The events starting, pr-opened and merged wait for each agent's next turn. If a review
    event names an @agent or a @tag, only those agents are woken.

    For any other message to every agent, use `broadcast`. `pub` and `publish` reach only
    subscribers.

    Example:
      rhizoctl announce starting "rewriting totals in src/shop/totals.py" --task cart-12
    """
    text = text_from(detail, "DETAIL")
    about = {"event": event, "detail": text, "task": task}
    sent = call("mail.announce", about, agent=sender, tags=csv(tags), to=to)
    output.result(sent, f"Announced {sent['id']} to {', '.join(sent['recipients']) or 'nobody'}.")
