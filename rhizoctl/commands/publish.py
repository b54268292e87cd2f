from typing import Annotated

from rhizoctl import output
from rhizoctl.arguments import Body, fill, text_from, words
from rhizoctl.invocation import call


def main(text: Annotated[list[str] | None, words("[TEXT]")] = None, body: Body = None) -> None:
    """Tell whoever follows you something.

    Example:
      rhizoctl publish "The response now has a next_cursor field"
    """
    (body,) = fill(text, body=body)
    publication = call("feed.publish", body=text_from(body))
    names = ", ".join(publication["subscribers"])
    output.result(publication, f"Published to {names}." if names else "Published.")
