"""The merge queue's planner: what to check next, and whom to blame. There is no I/O here.

The queue asks `plan`, carries the action out, and reports the result through an `after_` function.

    a batch ──passes──► publish it
       │ fails
    its older half ──passes──► publish that. The rest is known to fail, so halve the rest.
       │ fails: halve again, until one change is left
    that change again ──passes──► publish it. The failure was a flake.
       │ fails
    the tip alone ──passes, or has passed since that change first failed──► blame the change
       │ fails, and again when it is retried
    the tip is red: each change is tried on it, and is held unless it turns the tip green
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

RECENT_KEPT = 30
FAILURES_PER_BATCH = 0.7
"""A batch is sized to expect this many bad changes. It then fails half of the time, and so each
run of the gate tells the most."""
FIRST_RECHECK = 60
LONGEST_RECHECK = 3600
"""Seconds between checks of a red tip. While no change waits, the pause doubles without limit."""


@dataclass(frozen=True)
class Queue:
    """The queue as it is now."""

    waiting: Sequence[str]
    """The ids of the changes that could be checked, oldest first."""
    alone: frozenset[str]
    """Those that must not share a batch, such as one that goes on to a reviewer."""
    tip: str
    batch_size: int
    retries: int


@dataclass(frozen=True)
class Failure:
    """Some changes that fail together, when they are merged in this order into `base`."""

    changes: tuple[str, ...]
    base: str
    output: str
    runs: int = 1
    """How often that very tree has failed. It is 0 if the changes are only suspected, since they
    failed on another base, or while the base was failing too."""
    base_failures: int = 0
    """How often in a row `base` has failed alone."""
    is_base_green: bool = False
    """`base` has passed since the changes first failed."""


@dataclass(frozen=True)
class RedTip:
    """A tip that fails the gate with no change merged into it."""

    commit: str | None
    """None if the gate has been changed since, so that any tip must be checked again."""
    output: str
    since: float
    """When the branch was found to be red, at this commit or an earlier one."""
    checked_at: float
    rechecks: int = 0
    held: tuple[str, ...] = ()
    """The changes that were tried on this commit, and did not turn it green."""
    tried: int = 0
    """How many changes have been tried on this commit, with those that have left the queue."""
    is_batch_due: bool = False
    """The held changes are yet to be tried together since the last check of the tip."""


@dataclass(frozen=True)
class Findings:
    """What the runs of the gate have shown so far."""

    green: str = ""
    """The last tip that passed."""
    failure: Failure | None = None
    red: RedTip | None = None
    recent: tuple[bool, ...] = ()
    """For each of the last changes to be judged, whether it was blamed."""


@dataclass(frozen=True)
class Check:
    """Merge the first `size` of `changes` that merge cleanly into `base`, and run the gate."""

    changes: Sequence[str]
    size: int
    base: str


@dataclass(frozen=True)
class CheckTip:
    commit: str


@dataclass(frozen=True)
class Blame:
    """End a change as failed."""

    change: str
    output: str


@dataclass(frozen=True)
class Hold:
    """Tell a change's author that the change waits for a red tip."""

    change: str
    output: str


@dataclass(frozen=True)
class Wait:
    seconds: float = math.inf


Action = Check | CheckTip | Blame | Hold | Wait


def plan(findings: Findings, queue: Queue, now: float) -> tuple[Findings, Action]:
    """Return what to do next, and the findings as they are once that has begun."""
    failure, red = findings.failure, findings.red
    if failure and not _still_holds(failure, queue):
        findings = replace(findings, failure=(failure := None))
    if red:
        return _plan_on_red_tip(findings, red, queue, now)
    if not failure:
        return findings, _new_batch(findings, queue)

    if len(failure.changes) > 1:
        # Splitting takes several runs, so first rule out a tip that has never passed.
        if failure.base == queue.tip and (failure.base_failures or findings.green != queue.tip):
            return findings, CheckTip(queue.tip)
        older_half = failure.changes[: len(failure.changes) // 2]
        return findings, Check(older_half, len(older_half), queue.tip)

    # A change is judged on the tip where it failed, or a branch that keeps moving would never let
    # the verdict be reached.
    if failure.runs <= queue.retries:
        return findings, Check(failure.changes, 1, failure.base if failure.runs else queue.tip)
    if not failure.is_base_green:
        return findings, CheckTip(failure.base)
    recent = (*findings.recent, True)[-RECENT_KEPT:]
    return replace(findings, failure=None, recent=recent), Blame(failure.changes[0], failure.output)


def may_move_tip(findings: Findings, queue: Queue, now: float) -> bool:
    """Whether the upstream can come in now.

    A verdict takes several runs on one tip, so an upstream that keeps moving must wait for it.
    """
    if isinstance(plan(findings, queue, now)[1], Wait):
        return True
    if findings.failure and _still_holds(findings.failure, queue):
        return False
    # The upstream may have the fix for a red tip, but so may the newest or the oldest change.
    return not (findings.red and queue.waiting) or findings.red.tried >= 2


def batch_size(findings: Findings, most: int) -> int:
    """Return how many changes to check together: `most`, or fewer after recent failures."""
    if not (blamed := sum(findings.recent)):
        return most
    return max(1, min(most, int(FAILURES_PER_BATCH * RECENT_KEPT / blamed)))


def _still_holds(failure: Failure, queue: Queue) -> bool:
    """Whether all of a failure's changes still wait, and it was not due to an earlier tip."""
    if failure.base_failures and failure.base != queue.tip:
        return False
    if len(failure.changes) > 1 and not queue.alone.isdisjoint(failure.changes):
        return False
    return set(failure.changes) <= set(queue.waiting)


def _new_batch(findings: Findings, queue: Queue) -> Check | Wait:
    if not queue.waiting:
        return Wait()
    if queue.waiting[0] in queue.alone:
        return Check(queue.waiting[:1], 1, queue.tip)
    together = [each for each in queue.waiting if each not in queue.alone]
    return Check(together, batch_size(findings, queue.batch_size), queue.tip)


def _plan_on_red_tip(
    findings: Findings, red: RedTip, queue: Queue, now: float
) -> tuple[Findings, Action]:
    if red.commit != queue.tip:
        return replace(findings, failure=None), CheckTip(queue.tip)
    if (failure := findings.failure) and len(failure.changes) == 1:
        if failure.runs <= queue.retries:
            return findings, Check(failure.changes, 1, queue.tip)
        held = (*(each for each in red.held if each in queue.waiting), *failure.changes)
        findings = replace(findings, failure=None, red=replace(red, held=held, tried=red.tried + 1))
        return findings, Hold(failure.changes[0], failure.output)

    pause = FIRST_RECHECK * 2**red.rechecks
    due_in = red.checked_at + (min(pause, LONGEST_RECHECK) if queue.waiting else pause) - now
    if due_in <= 0:
        return findings, CheckTip(queue.tip)
    # The newest is the likeliest to be the fix. It takes turns with the oldest, so none starves.
    if untried := [each for each in queue.waiting if each not in red.held]:
        return findings, Check([untried[0 if red.tried % 2 else -1]], 1, queue.tip)
    # The fix may be spread over several changes.
    together = [each for each in queue.waiting if each not in queue.alone]
    if red.is_batch_due and len(together) > 1 and queue.batch_size > 1:
        findings = replace(findings, red=replace(red, is_batch_due=False))
        return findings, Check(together, queue.batch_size, queue.tip)
    return findings, Wait(due_in)


def is_flaky(findings: Findings, passed: Sequence[str], base: str) -> bool:
    """Whether changes that have just passed on `base` had failed there before."""
    earlier = _same_failure(findings, passed, base)
    return bool(earlier and earlier.runs)


def after_failure(findings: Findings, changes: Sequence[str], base: str, output: str) -> Findings:
    failure = Failure(tuple(changes), base, output)
    if earlier := _same_failure(findings, changes, base):
        failure = replace(earlier, output=output, runs=earlier.runs + 1)
    return replace(findings, failure=failure)


def after_pass(findings: Findings, changes: Sequence[str]) -> Findings:
    """Record that changes passed, whether or not they can be published."""
    is_cleared = findings.failure and set(findings.failure.changes) <= set(changes)
    return replace(findings, failure=None) if is_cleared else findings


def after_landing(findings: Findings, changes: Sequence[str], base: str, tip: str) -> Findings:
    """Record that changes which passed have moved the branch from `base` to `tip`."""
    failure, count = None if findings.red else findings.failure, len(changes)
    if not failure or failure.changes[:count] != tuple(changes):
        failure = None
    elif failure.base == base and failure.runs:
        # The rest, merged into the new tip, is the very tree that failed.
        failure = Failure(failure.changes[count:], tip, failure.output, is_base_green=True)
    else:
        failure = Failure(failure.changes[count:], tip, failure.output, runs=0)
    recent = (*findings.recent, *[False] * count)[-RECENT_KEPT:]
    return Findings(green=tip, failure=failure, recent=recent)


def after_tip_passed(findings: Findings, commit: str) -> Findings:
    failure = None if findings.red else findings.failure
    if failure and failure.base == commit:
        # If the tip has just failed too, the cause may have failed the changes, and gone since.
        runs = 0 if failure.base_failures else failure.runs
        failure = replace(
            failure, runs=runs, base_failures=0, is_base_green=len(failure.changes) == 1
        )
    return replace(findings, green=commit, failure=failure, red=None)


def after_tip_failed(
    findings: Findings, commit: str, output: str, queue: Queue, now: float
) -> Findings:
    if (red := findings.red) and red.commit == commit:
        red = replace(
            red, output=output, checked_at=now, rechecks=red.rechecks + 1, is_batch_due=True
        )
        return replace(findings, red=red)
    if red:
        return replace(findings, red=RedTip(commit, output, red.since, now))
    assert findings.failure
    failure = replace(findings.failure, base_failures=findings.failure.base_failures + 1)
    if failure.base_failures > queue.retries and commit == queue.tip:
        red = RedTip(commit, output, now, now)
    return replace(findings, green="", failure=failure, red=red)


def after_new_settings(findings: Findings) -> Findings:
    """Forget the verdicts of another gate. A red tip stays red until it has been checked again."""
    red = findings.red and replace(findings.red, commit=None)
    return Findings(red=red, recent=findings.recent)


def _same_failure(findings: Findings, changes: Sequence[str], base: str) -> Failure | None:
    failure = findings.failure
    return (
        failure if failure and (failure.changes, failure.base) == (tuple(changes), base) else None
    )
