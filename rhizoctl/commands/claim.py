from typing import Annotated

from rhizoctl.cli import invocation, lease_options, output, queue_worker, times
from rhizoctl.cli.arguments import Raw, fill, required, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.lease_options import Keep, Lease, RunId, Token
from rhizoctl.common.errors import usage

RUNS_A_COMMAND = True


def main(
    given: Annotated[list[str], words("QUEUE [SECONDS] [-- COMMAND] | renew QUEUE ID")],
    lease: Lease = None,
    keep: Keep = False,
    loop: Annotated[
        bool, Option("--loop", help="Keep claiming tasks, and run COMMAND on each.")
    ] = False,
    token: Token = None,
    run_id: RunId = None,
    raw: Raw = False,
) -> None:
    """Wait up to SECONDS for a task in a queue, and lease it (for 120 seconds by default).

    Afterwards, run `ack` if the task is done, or `nack` to give it back. If you give a COMMAND,
    Rhizo does that for you. The command gets the task on stdin, and the lease is held while it
    runs. The exit code 0 means that the task is done.

    Example:
      rhizoctl claim batch_pipeline --lease 60
      rhizoctl claim renew batch_pipeline msg_5c0f3a91d27be468 --lease 60
      rhizoctl claim tests --loop --raw -- xargs pytest
    """
    command = lease_options.command()
    if given[0] == "renew":
        if command or keep:
            raise usage("`claim renew` takes neither --keep nor a command.", "Give it to `claim`.")
        queue, task_id = fill(given[1:], queue=None, id=None)
        return _renew(required(queue, "QUEUE"), required(task_id, "ID"), lease, token)
    queue, seconds = fill(given, queue=None, seconds=None)
    timeout = invocation.timeout(None if seconds is None else times.seconds(seconds))
    params = {"queue": queue, "timeout": timeout, "lease": lease, "keep": keep, "run_id": run_id}
    if command:
        raise SystemExit(queue_worker.serve(command, params, raw=raw, loop=loop))
    if loop:
        raise usage("--loop needs a command.", f"Write: rhizoctl claim {queue} --loop -- COMMAND")
    queue_worker.take(invocation.client(), params, raw=raw)
    return None


def _renew(queue: str, task_id: str, seconds: int | None, token: int | None) -> None:
    lease = invocation.call("queue.renew", queue=queue, id=task_id, lease=seconds, token=token)
    fields = {name: lease[name] for name in ("lease_sec", "expires_at", "fencing_token")}
    output.json({"task_id": task_id, "queue": lease["name"], "renewed": True} | fields)
