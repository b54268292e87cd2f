from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call, wants_json


def main(
    message_id: str,
    offset: Annotated[int, typer.Option(min=0, help="Characters to skip.")] = 0,
    length: Annotated[int | None, typer.Option(min=1, help="Characters to show.")] = None,
    agent: Annotated[str | None, typer.Option("--agent", "-a", help="Whose message.")] = None,
) -> None:
    """Print a message's body, such as one too long to be delivered whole. Nothing is consumed.

    Example:
      rhizoctl read msg_5c0f3a91d27be468 --offset 6000 --length 20000
    """
    excerpt = call("mail.read", id=message_id, offset=offset, length=length, agent=agent)
    if wants_json():
        output.json(excerpt)
    else:
        output.raw(excerpt["body"])
