"""Code for the daemon's process, which lets a drill stop the merge queue between any two writes.

It is copied beside the altered packages, so it imports nothing from the tests.
"""

import os
import shutil
import subprocess
from pathlib import Path

import trio

from rhizod.base.local.tables import Table
from rhizod.work.landing import planner, steps

HOME = Path.home()
_recover, _plan, _write = steps.recover, planner.plan, Table.__setitem__
_queue_task, _is_in_step = None, False


async def _recover_and_stop(*arguments):
    """Stop before a step is planned, if the drill asks. The daemon still answers its clients."""
    global _queue_task, _is_in_step
    await _recover(*arguments)
    await trio.run_process(_spring("planning"))
    _queue_task, _is_in_step = trio.lowlevel.current_task(), True


def _plan_and_announce(*arguments):
    """Pass over the plans that the queue makes, without its lock, only to see if there is work."""
    global _is_in_step
    findings, action = _plan(*arguments)
    if _is_in_step:
        _is_in_step = False
        _announce(findings, action)
    return findings, action


def _announce(findings, action):
    """Name the action that the queue has chosen, and count its steps from 1."""
    # In another process, since closing a file drops all of this one's locks on it.
    subprocess.run([HOME / "copy-database"], check=True)
    shutil.rmtree(HOME / "traps/counts", ignore_errors=True)
    (HOME / "traps/counts").mkdir(exist_ok=True)
    line = f"{_name_of(action, findings)}\n"
    with (HOME / "traps/actions").open("a") as actions:
        actions.write(line)
    (HOME / "traps/action.new").write_text(line)
    (HOME / "traps/action.new").rename(HOME / "traps/action")


def _name_of(action, findings):
    failure = findings.failure
    suspects = len(failure.changes) if failure else 0
    match action:
        case planner.Check() if suspects == 1:
            return "rerun"
        case planner.Check() if findings.red:
            return "try-on-red-tip"
        case planner.Check() if suspects:
            return f"half-of-{suspects}"
        case planner.Check():
            return f"batch-of-{min(action.size, len(action.changes))}"
        case planner.CheckTip() if findings.red or failure.base_failures:
            return "tip-again"
        case planner.CheckTip():
            return "tip-before-blame" if suspects == 1 else "tip-before-split"
    return type(action).__name__.lower()


def _write_and_stop(table, key, row):
    """Stop after each of the queue's writes, and before the one that says a report was made."""
    old = table.get(key) if table._kind == "landings" else None
    if old and row.reported and not old.reported and (row.held_since or not row.is_open):
        subprocess.run(_spring(f"reported-{'held' if row.held_since else row.state}"))
    _write(table, key, row)
    if _queue_task and trio.lowlevel.current_task() is _queue_task:
        subprocess.run(_spring(f"saved-{_news(old, row) if old else table._kind}"))


def _news(old, new):
    """Say what a write changes about a landing."""
    if new.state != old.state:
        return new.state
    if new.held_since != old.held_since:
        return "held" if new.held_since else "released"
    return "passed" if new.passed else "member"


def _spring(place):
    return [HOME / "spring", place, str(os.getpid())]


steps.recover = _recover_and_stop
planner.plan = _plan_and_announce
Table.__setitem__ = _write_and_stop
