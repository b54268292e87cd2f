from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.arguments import Body, fill, text_from, words
from rhizoctl.cli.invocation import call


def main(text: Annotated[list[str] | None, words("[TEXT]")] = None, body: Body = None) -> None:
    """Send a note to the agents that subscribe to you.

    It reaches only those who chose to `subscribe`. For the whole project, use `announce` or
    `broadcast`. For a script's channel, use `pub`.

    Example:
      rhizoctl publish "The response now has a next_cursor field"
    """
    (body,) = fill(text, body=body)
    publication = call("feed.publish", body=text_from(body))
    names = ", ".join(publication["subscribers"])
    output.result(publication, f"Published to {names}." if names else "Published.")
