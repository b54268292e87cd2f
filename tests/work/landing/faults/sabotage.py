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


FLAWS = [
    Flaw(
        "only_checked_trees_land",
        "rhizod/work/landing/queue.py",
        "await candidate.check(merged, tip)",
        "pass",
    ),
    Flaw(
        "the_branch_loses_nothing",
        "rhizod/work/landing/queue.py",
        "Move(team, lock, landing.branch, tip, landing.merged)\n",
        "Move(team, lock, landing.branch, await self._tip_of(landing), landing.merged)\n",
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
        "rhizod/work/landing/queue.py",
        'await move.make(f"rhizo: {landing.id}")',
        "None",
    ),
    Flaw(
        "each_failure_is_reported_once_and_has_a_cause",
        "rhizod/work/landing/outcomes.py",
        '== "conflict"',
        '== ""',
        ["conflict", "conflict"],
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
        "await runner.run_gate(command, self.git, env, timeout, is_clean=is_clean)",
        "await runner.run_gate(runner.shell(f'flock $HOME/gate-lock sh -c \"{command[-1]}\"'), "
        "self.git, env, timeout)",
    ),
]
