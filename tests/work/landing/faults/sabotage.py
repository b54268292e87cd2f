"""Flaws to put into the daemon, each with the shortest run in which a check must notice it."""

from collections.abc import Sequence
from typing import NamedTuple


class Flaw(NamedTuple):
    check: str
    file: str
    good: str
    bad: str
    kinds: Sequence[str] = ("own",)
    faults: Sequence[tuple[str, str]] = ()
    scene: str = ""
    """The drill that shows it, in place of `kinds`."""


FLAWS = [
    Flaw(
        "only_checked_trees_land",
        "rhizod/work/landing/batches.py",
        "await worktree.run_gate()",
        "pass",
    ),
    Flaw(  # it publishes a prefix that was not run
        "only_checked_trees_land",
        "rhizod/work/landing/checker.py",
        "head=batch.head",
        "head=batch.members[0].result",
        scene="batch",
    ),
    Flaw(
        "the_branch_loses_nothing",
        "rhizod/work/landing/publisher.py",
        "self.lock, branch, batch.base",
        "self.lock, branch, await team.git().tip(branch)",
        ["raced"],
    ),
    Flaw(
        "nothing_that_was_taken_off_comes_back",
        "rhizod/work/workspace/trunk.py",
        "removed.get(each.authorship, [])",
        "[]",
        ["reset"],
    ),
    Flaw(
        "each_change_lands_once_or_not_at_all",
        "rhizod/work/landing/publisher.py",
        "await move.make(",
        "None and (",
    ),
    Flaw(
        "each_failure_and_hold_is_reported_once",
        "rhizod/work/landing/setbacks.py",
        'case "conflict"',
        'case ""',
        ["conflict", "conflict"],
    ),
    Flaw(  # a report that is made again after a crash is a new message
        "each_failure_and_hold_is_reported_once",
        "rhizod/work/landing/outcomes.py",
        'derive_id("note", _report_id(landing))',
        'derive_id("note", _report_id(landing), str(__import__("os").getpid()))',
        faults=[("kill_the_daemon", "reported-failed")],
        scene="split",
    ),
    Flaw(  # it blames with no rerun
        "only_a_change_at_fault_is_turned_away",
        "rhizod/work/landing/waiting_landings.py",
        "settings.gate_retries",
        "0",
        faults=[("kill_the_script", "before-gate")],
    ),
    Flaw(
        "no_worktree_loses_a_byte",
        "rhizod/work/landing/move/journal.py",
        "if stamp_of(path) == step.stamp:",
        "if stamp_of(path):",
        faults=[("cut_the_power_and_edit", "ref-locked")],
    ),
    Flaw(
        "the_checkout_is_never_left_half_moved",
        "rhizod/work/landing/move/recovery.py",
        "await _undo(checkout, journal)",
        "pass",
        faults=[("cut_the_power", "ref-locked")],
    ),
    Flaw(
        "no_lock_is_left_behind",
        "rhizod/work/landing/move/recovery.py",
        "await _remove_ref_locks(team, journal)",
        "pass",
        faults=[("kill_the_mover", "ref-locked")],
    ),
    Flaw(
        "gates_never_overlap",
        "rhizod/work/workspace/gate_worktree.py",
        ".run_gate(command,",
        ".run_gate(runner.shell(f'flock $HOME/gate-lock sh -c \"{command[-1]}\"'),",
    ),
]
