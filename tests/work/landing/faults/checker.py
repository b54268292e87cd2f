"""The promises of the merge queue, judged from git's own record. Each check yields its breaches."""

from collections import Counter, defaultdict
from itertools import pairwise


def moves(world):
    """Oldest first, as the old tip, the new one, and the reason that was given."""
    entries = world.shop.git("reflog", "--format=%H %gs", "main").splitlines()[::-1]
    pairs = pairwise(entry.split(" ", 1) for entry in entries)
    return [(old, new, reason) for (old, _), (new, reason) in pairs]


def only_checked_trees_land(world):
    passed = set(world.lines("passed"))
    for _, new, reason in moves(world):
        if reason.startswith("rhizo") and world.shop.git("rev-parse", f"{new}:") not in passed:
            yield f"{reason} moved the branch to {new}, whose tree passed no gate"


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
    tips = defaultdict(list)
    for _, new, reason in moves(world):
        tips[reason.removeprefix("rhizo: ")].append(new)
    for change in world.changes:
        landing, made = change.landing, tips[change.landing["id"]]
        has_landed = landing["state"] == "landed"
        holding = [tip for tip in made if _holds(world, tip, change)]
        facts = {
            "its task is completed": (change.task["state"] == "COMPLETED", has_landed),
            "it moved the branch": (len(made), has_landed or _was_taken_off(world, change)),
            "its move had its files": (holding, made),
            "its files are on the branch": (
                _holds(world, "main", change),
                bool(made) and not world.shop.git("rev-list", made[0], "^main"),
            ),
        }
        for fact, (value, expected) in facts.items():
            if value != expected:
                yield f"{landing['id']} is {landing['state']}, but {fact}: {value}"


def _holds(world, commit, change):
    return all(
        world.shop.git("show", f"{commit}:{name}", check=False) == text.strip()
        for name, text in change.files.items()
    )


def _was_taken_off(world, change):
    """Whether it failed since the person reset the branch before the daemon knew of its move."""
    reason = f"rhizo: {change.landing['id']}"
    return "have been on main before" in change.landing["detail"] and any(
        world.shop.git("rev-list", new, "^main") for _, new, why in moves(world) if why == reason
    )


def each_failure_is_reported_once_and_has_a_cause(world):
    told = Counter(m["subject"].split()[0] for m in world.mail if m["type"] == "landing")
    for change in world.changes:
        if (landing := change.landing)["state"] == "landed":
            continue
        if told[landing["id"]] != 1:
            yield f"{landing['id']} is {landing['state']}, told {told[landing['id']]} times"
        if not (
            (change.kind == "conflict" and landing["files"] == ["shared"])
            or (change.kind in ("left", "right") and "is red" in landing["detail"])
            or "was killed by signal 9" in landing["detail"]
            or _was_taken_off(world, change)
        ):
            yield f"a good change did not land: {landing}"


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
    each_failure_is_reported_once_and_has_a_cause,
    no_worktree_loses_a_byte,
    the_checkout_is_never_left_half_moved,
    no_lock_is_left_behind,
    gates_never_overlap,
]


def breaches(world):
    return {check.__name__: found for check in CHECKS if (found := list(check(world)))}
