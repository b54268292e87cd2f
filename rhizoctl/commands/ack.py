from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.arguments import fill, words
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Token


def main(given: Annotated[list[str], words("[QUEUE] ID")], token: Token = None) -> None:
    """Say that you have finished with a message or, with QUEUE, a claimed task.

    Example:
      rhizoctl ack msg_5c0f3a91d27be468
      rhizoctl ack batch_pipeline msg_5c0f3a91d27be468
    """
    *before, item = given
    (queue,) = fill(before, queue=None)
    done = (
        call("queue.ack", queue=queue, id=item, token=token) if queue else call("mail.ack", id=item)
    )
    output.result(done, f"ACK: {item}")
