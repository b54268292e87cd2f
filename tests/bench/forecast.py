"""Eight agents each have a worktree of 20,000 files. Every pair of them has changed a file in
common, which is the worst case. Two of them then make conflicting edits, and one ends its turn.
"""

import statistics

from tests.bench import Figure, sized, timed
from tests.bench.landing import repository
from tests.support.host import Host, until
from tests.work.landing.test_forecast import Desk

TITLE = "Warning of a conflict"
ROUNDS = 5


def run():
    files = sized(20_000)
    with Host() as host:
        shop, _ = repository(host, "shop", files)
        desks = [Desk(shop, f"agent-{number}") for number in range(8)]
        for number, desk in enumerate(desks):  # the worst case: every pair overlaps
            desk.write({"everybodys": "alike\n", f"src/{number}/{number * 100}.txt": "own\n"})
        shop.commit({"b": "landed\n"})
        waits, hooks = [], []
        for number in range(ROUNDS):
            one, other = desks[number], desks[number + 1]
            told = len(one.notices)
            one.write({f"new-{number}": "one\n"})
            other.write({f"new-{number}": "other\n"})

            def is_told(one=one, told=told):
                hooks.append(timed(lambda: desks[-1].window.edit("a")))
                return len(one.notices) > told

            waits.append(timed(lambda other=other: (other.end_turn(), until(is_told))) / 1000)
        label = f"From the end of a turn to a conflict warning, in 8 worktrees of {files:,} files"
        yield Figure(f"{label}, median", statistics.median(waits), "s")
        yield Figure(f"{label}, slowest of {ROUNDS}", max(waits), "s", at_most=10)
        label = "Slowest lock check before an edit, while Rhizo looks for conflicts"
        yield Figure(label, max(hooks), "ms", at_most=100)
