from rhizoctl.cli import invocation, lease_options, queue_worker
from rhizoctl.cli.arguments import Raw, Wait
from rhizoctl.common.errors import usage

RUNS_A_COMMAND = True


def main(
    queue: str,
    seconds: Wait = None,
    run_id: lease_options.RunId = None,
    raw: Raw = False,
) -> None:
    """Wait for a task, print it, and take it off the queue for good.

    The task is lost if you die before you finish it. To have it retried, use `claim` instead. To
    take a queue's dead letters, give `dlq:QUEUE` as the queue.

    Example:
      rhizoctl work test_suite
      rhizoctl work batch_pipeline 30 --run-id run_042
    """
    if lease_options.command():
        raise usage("`work` runs no command.", f"Write: rhizoctl claim {queue} -- COMMAND")
    client = invocation.client()
    params = {"queue": queue, "timeout": invocation.timeout(seconds), "run_id": run_id}
    if task := queue_worker.take(client, params | {"command": True}, raw=raw):
        queue_worker.settle(client, "queue.ack", task)
