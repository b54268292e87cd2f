"""Taking tasks from a queue, for `work` and `claim`."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from rhizoctl import output
from rhizoctl.client import Client
from rhizoctl.errors import RhizoError
from rhizoctl.invocation import say
from rhizoctl.text import to_json

T = TypeVar("T")
Task = dict[str, Any]


def claim(client: Client, params: dict[str, Any]) -> Task | None:
    """The next task. None if the timeout passes or the run is cancelled."""
    try:
        task: Task | None = client.call("queue.claim", params)
    except RhizoError as error:
        if error.code != "run_cancelled":
            raise
        say(error.message)
        return None
    return task


def settle(client: Client, method: str, task: Task, **more: Any) -> str:
    proof = {"queue": task["queue"], "id": task["id"], "token": task["fencing_token"]}
    # Under one id, a retry gets the answer that the first try missed.
    once = f"{method.removeprefix('queue.')}-{task['fencing_token']}"
    return str(client.call(method, proof, request_id=once, **more)["state"])


def take(client: Client, params: dict[str, Any], *, raw: bool) -> Task | None:
    """Claim a task and print it. If it cannot be written out, it goes back untried."""
    output.require_stdout()
    if task := claim(client, params):
        try:
            output.json_or_raw(task, task["body"], raw)
        except RhizoError:
            settle(client, "queue.nack", task, untried=True)
            raise
    return task


def serve(command: list[str], params: dict[str, Any], *, raw: bool, loop: bool) -> int:
    """Run `command` on one task or, with `loop`, on each. Returns the exit code."""
    from rhizoctl.supervision import Supervisor

    supervisor, run_id = Supervisor(), params["run_id"]
    client = supervisor.client
    next_task = partial(claim, client, params | {"command": True})
    task = next_task()
    while task:
        text = task["body"] if raw else f"{to_json(task)}\n"
        try:
            outcome = supervisor.run(command, task, run_id, text.encode(), RHIZO_TASK_ID=task["id"])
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
                if loop:  # if it only seemed lost, it would be renewed for as long as we live
                    with suppress(RhizoError):
                        _despite_outages(partial(settle, client, "queue.nack", task))
                message = f"The lease on task {task['id']} was lost, so the command was stopped."
                raise RhizoError("lease_lost", message, "The task goes to another worker.")
            report = partial(_report, client, task, outcome.code)
            if state := _despite_outages(report) if loop else report():
                say(f"Task {task['id']} failed with exit code {outcome.code}, and is {state}.")
        except RhizoError as error:
            if not loop:
                raise
            say(error.message)
        if not loop:
            return outcome.code
        task = _despite_outages(next_task)
    return 0


def _despite_outages(step: Callable[[], T]) -> T:
    said = False
    while True:
        try:
            return step()
        except RhizoError as error:
            if error.code not in ("store_unreachable", "store_full"):
                raise
            if not said:
                say(f"{error.message.rstrip('.')}. Waiting for it.")
            said = True
        time.sleep(1)


def _report(client: Client, task: Task, code: int) -> str | None:
    """Ack or nack. Returns what became of a task that failed."""
    state = settle(client, "queue.nack" if code else "queue.ack", task)
    return {"queued": "queued again", "dead": "a dead letter"}.get(state)
