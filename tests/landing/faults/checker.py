"""The promises of the merge queue, judged from git's own record. Each check yields its breaches."""

from collections import Counter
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
        if world.shop.git("rev-list", old, f"^{new}"):
            yield f"{reason} dropped commits of {old}"
        changed = world.shop.git("diff", "--name-only", old, new)
        if not reason.startswith("rhizo") and changed != "person/diary":
            yield f"the person's commit {new} took in more than their own work: {changed}"


def each_change_lands_once_or_not_at_all(world):
    on_branch = set(world.shop.git("rev-list", "main").split())
    counts = Counter(reason.removeprefix("rhizo: ") for _, _, reason in moves(world))
    for change in world.changes:
        has_landed = change.landing["state"] == "landed"
        facts = {
            "its commit is on the branch": change.commit in on_branch,
            "it moved the branch": counts[change.landing["id"]],
            "its task is completed": change.task["state"] == "COMPLETED",
        }
        for fact, value in facts.items():
            if value != has_landed:
                yield f"{change.landing['id']} is {change.landing['state']}, but {fact}: {value}"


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
        ):
            yield f"a good change did not land: {landing}"


def no_worktree_loses_a_byte(world):
    yield from (f"{what} was changed" for what in world.lost)
    dirty = {line.split()[-1] for line in world.shop.git("status", "--short").splitlines()}
    if strange := dirty - {"notes", "scratch", "person/", "person/diary"}:
        yield f"the checkout did not follow its branch: {strange}"


def gates_never_overlap(world):
    yield from world.lines("overlaps")


CHECKS = [
    only_checked_trees_land,
    the_branch_loses_nothing,
    each_change_lands_once_or_not_at_all,
    each_failure_is_reported_once_and_has_a_cause,
    no_worktree_loses_a_byte,
    gates_never_overlap,
]


def breaches(world):
    return {check.__name__: found for check in CHECKS if (found := list(check(world)))}
