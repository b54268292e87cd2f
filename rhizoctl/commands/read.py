from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, wants_json


def main(
    message_id: str,
    offset: Annotated[int, Option(min=0, help="Characters to skip.")] = 0,
    length: Annotated[int | None, Option(min=1, help="Characters to show.")] = None,
    agent: Annotated[
        str | None,
        Option("--agent", "-a", help="The agent that received the message. The default is you."),
    ] = None,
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
