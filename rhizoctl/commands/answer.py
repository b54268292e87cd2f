from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.arguments import text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.errors import usage


def main(
    item: Annotated[str, Argument(metavar="ID", help="The item's id, as `now` shows it.")],
    text: Annotated[str | None, Argument(help="Your answer or, with --deny, your reason.")] = None,
    allow: Annotated[
        bool, Option("--allow", help="Allow the tool call, or approve the review.")
    ] = False,
    deny: Annotated[
        bool, Option("--deny", help="Deny the tool call, or reject the review.")
    ] = False,
    dismiss: Annotated[
        bool,
        Option(
            "--dismiss", help="Remove a message or a `blocked` announcement without answering it."
        ),
    ] = False,
) -> None:
    """Answer something that needs you: a dialog, a question, a message or a review.

    Example:
      rhizoctl answer 3fa9c21e --allow
      rhizoctl answer 77b0d4e2 "Use Postgres"
    """
    if allow and deny:
        raise usage("An answer cannot both allow and deny.", "Give one of --allow and --deny.")
    outcome = call(
        "overview.answer",
        id=item,
        text=text and text_from(text, "TEXT"),
        allow=allow if allow or deny else None,
        dismiss=dismiss,
    )
    output.result({"id": item, "outcome": outcome}, outcome)
