"""The promises of the merge queue, judged from git's own record. Each check yields its breaches."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple


class Run(NamedTuple):
    """A run of the gate, as the gate itself recorded it when it began."""

    tree: str
    base: str
    """The tree into which the changes were merged."""
    changes: frozenset[int]


def moves(world):
    """Oldest first, as the old tip, the new one, and the reason that was given."""
    entries = world.shop.git("reflog", "--format=%H %gs", "main").splitlines()[::-1]
    pairs = pairwise(entry.split(" ", 1) for entry in entries)
    return [(old, new, reason) for (old, _), (new, reason) in pairs]


def landings_in(reason):
    """The ids in the reason for a move. There are none if the move is not Rhizo's."""
    return reason.split()[1:] if reason.startswith("rhizo: ") else []


def runs(world):
    return [
        Run(tree, base, frozenset(int(name.split("/")[1]) for name in files))
        for tree, base, *files in map(str.split, world.lines("runs"))
    ]


def batches(world):
    """The moves that landed several changes."""
    return [move for move in moves(world) if len(landings_in(move[2])) > 1]


def splits(world):
    """The runs in which several changes failed together, other than as a part of the last such."""
    failed, found = set(world.lines("failed")), []
    for run in runs(world):
        if len(run.changes) > 1 and run.tree in failed:
            found += [] if found and run.changes <= found[-1].changes else [run]
    return found


def only_checked_trees_land(world):
    """That goes for the commits inside a batch too. Only the person may move the branch to one."""
    passed = set(world.lines("passed"))
    for _, new, reason in moves(world):
        is_persons = reason.startswith(("commit", "reset"))
        if not is_persons and world.shop.git("rev-parse", f"{new}:") not in passed:
            yield f"'{reason}' moved the branch to {new}, whose tree passed no gate"


def the_branch_loses_nothing(world):
    for old, new, reason in moves(world):
        if reason.startswith("rhizo") and world.shop.git("rev-list", old, f"^{new}"):
            yield f"{reason} dropped commits of {old}"
        changed = world.shop.git("diff", "--name-only", old, new).split()
        if reason.startswith("commit") and [name for name in changed if "person/" not in name]:
            yield f"the person's commit {new} took in more than their own work: {changed}"


def nothing_that_was_taken_off_comes_back(world):
    """Commits and contents alike. No two files that are written in a run have the same content."""
    git, taken_off = world.shop.git, set()
    for old, new, reason in moves(world):
        if not reason.startswith("rhizo"):
            lost = git("rev-list", "--objects", "--filter=object:type=blob", old, f"^{new}")
            taken_off |= {line.split()[0] for line in lost.splitlines()}
        elif back := taken_off & set(git("rev-list", "--objects", new, f"^{old}").split()):
            yield f"{reason} brought back {sorted(back)}"


def each_change_lands_once_or_not_at_all(world):
    every_move = moves(world)
    for change in world.changes:
        landing, made = change.landing, _moves_of(change, every_move)
        has_landed = landing["state"] == "landed"
        tips = [new for _, new in made]
        facts = {
            "its task is completed": (change.task["state"] == "COMPLETED", has_landed),
            "it moved the branch": (len(made), has_landed or _was_taken_off(world, change)),
            "its move had its files": ([tip for tip in tips if _holds(world, tip, change)], tips),
            "its files are on the branch": (
                _holds(world, "main", change),
                bool(made) and _is_still_on(world, change, *made[0]),
            ),
        }
        for fact, (value, expected) in facts.items():
            if value != expected:
                yield f"{landing['id']} is {landing['state']}, but {fact}: {value}"


def _moves_of(change, every_move):
    return [(old, new) for old, new, why in every_move if change.landing["id"] in landings_in(why)]


def _holds(world, commit, change):
    return all(
        world.shop.git("show", f"{commit}:{name}", check=False) == text.strip()
        for name, text in change.files.items()
    )


def _is_still_on(world, change, old, new):
    """Whether the branch has the change's own part of a move. A reset may keep half of a batch."""
    git = world.shop.git
    own = git("rev-list", "--first-parent", f"{old}..{new}", "--", f"new/{change.number}").split()
    return bool(own) and not git("rev-list", *own, "^main")


def _was_taken_off(world, change):
    """Whether it failed since the person reset the branch before the daemon knew of its move."""
    return "have been on main before" in change.landing["detail"] and any(
        not _is_still_on(world, change, *move) for move in _moves_of(change, moves(world))
    )


def each_failure_and_hold_is_reported_once(world):
    subjects = [m["subject"].split() for m in world.mail if m["type"] == "landing"]
    ends = Counter(id for id, verb, *_ in subjects if verb != "waits,")
    holds = Counter(id for id, verb, *_ in subjects if verb == "waits,")
    for change in world.changes:
        id, state = change.landing["id"], change.landing["state"]
        if state != "landed" and ends[id] != 1:
            yield f"{id} is {state}, told {ends[id]} times"
        if holds[id] != (change in world.held):
            yield f"{id} was told {holds[id]} times that it waits for a red tip"


def only_a_change_at_fault_is_turned_away(world):
    for change in world.changes:
        landing = change.landing
        if not (
            landing["state"] == "landed"
            or (change.kind == "conflict" and landing["files"] == ["shared"])
            or (landing["state"] == "failed" and _was_shown_red(world, change))
            or _was_taken_off(world, change)
        ):
            yield f"a change was turned away with no proof against it: {landing}"


def _was_shown_red(world, change):
    """Whether it failed by itself on a tip that passed, and that tree was run at least twice."""
    passed, failed, every_run = set(world.lines("passed")), set(world.lines("failed")), runs(world)
    tries = Counter(run.tree for run in every_run)
    # The author is shown the last run, which may be the one that a fault has killed.
    is_explained = any(text in change.landing["detail"] for text in ("is red", "by signal 9"))
    return (
        change.kind in ("red", "left", "right")
        and is_explained
        and any(
            run.tree in failed and run.base in passed and tries[run.tree] > 1
            for run in every_run
            if run.changes == {change.number}
        )
    )


def no_worktree_loses_a_byte(world):
    yield from (f"{what} was changed" for what in world.lost)


def the_checkout_is_never_left_half_moved(world):
    for name in (*world.half_moved, *world.strange_files()):
        yield f"{name} differed from the branch"


def no_lock_is_left_behind(world):
    yield from world.locks_left


def gates_never_overlap(world):
    yield from world.lines("overlaps")


CHECKS = [
    only_checked_trees_land,
    the_branch_loses_nothing,
    nothing_that_was_taken_off_comes_back,
    each_change_lands_once_or_not_at_all,
    each_failure_and_hold_is_reported_once,
    only_a_change_at_fault_is_turned_away,
    no_worktree_loses_a_byte,
    the_checkout_is_never_left_half_moved,
    no_lock_is_left_behind,
    gates_never_overlap,
]


def breaches(world):
    return {check.__name__: found for check in CHECKS if (found := list(check(world)))}
