from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Token


def main(
    queue: str,
    task_id: str,
    untried: Annotated[bool, Option("--untried", help="Do not count this attempt.")] = False,
    token: Token = None,
) -> None:
    """Give a claimed task back to its queue.

    If that was its last attempt, the task is set aside as a dead letter. See `queue retry`.

    Example:
      rhizoctl nack batch_pipeline msg_5c0f3a91d27be468
    """
    done = call("queue.nack", queue=queue, id=task_id, untried=untried, token=token)
    output.result(
        done, f"NACK: {task_id} ({'dead letter' if done['state'] == 'dead' else 'queued'})"
    )
