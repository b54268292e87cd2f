"""Taking tasks from a queue, for `work` and `claim`."""

import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import IO, Any, TypeVar

from rhizoctl.cli import output
from rhizoctl.cli.invocation import say
from rhizoctl.client import OUTAGES, Client
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.text import to_json

T = TypeVar("T")
Task = dict[str, Any]


def claim(client: Client, params: dict[str, Any]) -> Task | None:
    """Claim the next task. Return None if the timeout passes or the run is cancelled."""
    try:
        task: Task | None = client.call("queue.claim", params)
    except RhizoError as error:
        if error.code != "run_cancelled":
            raise
        say(error.message)
        return None
    return task


def settle(client: Client, method: str, task: Task, **more: Any) -> str:
    """End a claim with `queue.ack` or `queue.nack`, and return the task's new state."""
    # With a fixed request id, a retry gets the answer that the first try missed.
    request_id = f"{method.removeprefix('queue.')}-{task['fencing_token']}"
    return str(client.call(method, _claim_params(task), request_id=request_id, **more)["state"])


def _claim_params(task: Task) -> dict[str, Any]:
    """Return the parameters that identify a claim and prove that we hold it."""
    return {"queue": task["queue"], "id": task["id"], "token": task["fencing_token"]}


def take(client: Client, params: dict[str, Any], *, raw: bool) -> Task | None:
    """Claim a task and print it. If it cannot be written out, it goes back untried."""
    output.require_stdout()
    if task := claim(client, params):
        try:
            with output.delivering():
                output.json_or_raw(task, task["body"], raw)
        except RhizoError:
            settle(client, "queue.nack", task, untried=True)
            raise
    return task


def serve(command: list[str], params: dict[str, Any], *, raw: bool, loop: bool) -> int:
    """Run `command` on one task or, with `loop`, on each. Returns the exit code."""
    from rhizoctl.cli.supervision import Supervisor

    supervisor, run_id = Supervisor(), params["run_id"]
    client = supervisor.client
    next_task = partial(claim, client, params | {"command": True})
    task = next_task()
    while task:
        text = task["body"] if raw else f"{to_json(task)}\n"
        try:
            with _capture_file(task) as stdout:
                variables = {"RHIZO_TASK_ID": task["id"]}
                outcome = supervisor.run(command, task, run_id, text.encode(), stdout, **variables)
                written = _copy_to_stdout(stdout, task["output_limit"]) if stdout else None
        except RhizoError:
            settle(client, "queue.nack", task, untried=True)
            raise
        if outcome.ending in ("cancelled", "interrupted"):
            with suppress(RhizoError):
                settle(client, "queue.nack", task, untried=True)
            say(f"Stopped: {outcome.ending}. Task {task['id']} is back in its queue.")
            return (outcome.code or 128 + signal.SIGINT) if outcome.ending == "interrupted" else 0
        try:
            if outcome.ending == "lost":
                if loop:  # a lease that only seemed lost would be renewed for as long as we run
                    with suppress(RhizoError):
                        _retry_through_outages(partial(settle, client, "queue.nack", task))
                message = f"The lease on task {task['id']} was lost, so the command was stopped."
                raise RhizoError("lease_lost", message, "The task goes to another worker.")
            report = partial(_report, client, task, outcome.code, written)
            if state := _retry_through_outages(report) if loop else report():
                say(f"Task {task['id']} failed with exit code {outcome.code}, and is {state}.")
        except RhizoError as error:
            if not loop:
                raise
            say(error.message)
        if not loop:
            return outcome.code
        task = _retry_through_outages(next_task)
    return 0


def _retry_through_outages(step: Callable[[], T]) -> T:
    """Call `step`, retrying each second while it fails with one of `OUTAGES`."""
    said = False
    while True:
        try:
            return step()
        except RhizoError as error:
            if error.code not in OUTAGES:
                raise
            if not said:
                say(f"{error.message.rstrip('.')}. Waiting for it.")
            said = True
        time.sleep(1)


def _capture_file(task: Task) -> AbstractContextManager[IO[bytes] | None]:
    """Return a temporary file for the command's stdout, if the submitter waits for the output.

    A pipe would stay open for as long as any process that the command left behind.
    """
    import tempfile

    return tempfile.TemporaryFile() if task.get("output_limit") else nullcontext()


def _copy_to_stdout(captured: IO[bytes], limit: int) -> bytes:
    """Copy captured output to our stdout, and return its first `limit + 1` bytes.

    The extra byte shows whether the output is over the limit.
    """
    import shutil

    captured.seek(0)
    with suppress(OSError), open(1, "wb", closefd=False) as stdout:
        shutil.copyfileobj(captured, stdout)
    captured.seek(0)
    return captured.read(limit + 1)


def _report(client: Client, task: Task, code: int, written: bytes | None) -> str | None:
    """Report any captured output, then ack or nack by exit code.

    Return what became of a failed task.
    """
    if written is not None:
        limit = task["output_limit"]
        text = {"output": written[:limit].decode(errors="replace"), "cut": len(written) > limit}
        client.call(
            "queue.report", _claim_params(task) | text, exit_code=code, attempt=task["attempt"]
        )
    state = settle(client, "queue.nack" if code else "queue.ack", task)
    return {"queued": "queued again", "dead": "a dead letter"}.get(state)
