from rhizoctl.cli import invocation, leasing, working
from rhizoctl.cli.arguments import Raw, Wait
from rhizoctl.common.errors import usage

RUNS_A_COMMAND = True


def main(
    queue: str,
    seconds: Wait = None,
    run_id: leasing.RunId = None,
    raw: Raw = False,
) -> None:
    """Wait for a task, print it, and take it off the queue for good.

    To have it retried if you die, use `claim`. `dlq:QUEUE` gives dead letters.

    Example:
      rhizoctl work test_suite
      rhizoctl work batch_pipeline 30 --run-id run_042
    """
    if leasing.command():
        raise usage("`work` runs no command.", f"Write: rhizoctl claim {queue} -- COMMAND")
    client = invocation.client()
    params = {"queue": queue, "timeout": invocation.timeout(seconds), "run_id": run_id}
    if task := working.take(client, params | {"command": True}, raw=raw):
        working.settle(client, "queue.ack", task)
