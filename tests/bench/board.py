"""The common calls are timed on three boards, which take turns: one with 100 open tasks, one with
10,000, and one with 100 of which 35 have a description of 4 MB. Calls go over an open socket.
"""

import statistics
from itertools import count

from tests.bench import Figure, sized, timed
from tests.bench.dispatch import until_woken
from tests.support.host import Host
from tests.work.tasks.support import Worker

TITLE = "A large task board"
ROUNDS = sized(60)
CALLS = (
    "Creating a task",
    "From creating a task to the signal that wakes an idle agent",
    "Taking the next task (`task next`)",
    "Reading the overview (`now`)",
)


class Board:
    """A third of its tasks are blocked, a third are for an absent agent, and a third are free."""

    def __init__(self, host, tasks, large_specs=0):
        self._lead, self._script = host.agent("lead"), host.agent("script")
        self._ids = map("t{}".format, count())
        self._lead.call("task.create", id="first", target="absent")
        kinds = [{"depends_on": ["first"]}, {"target": "absent"}, {}]
        for number in range(tasks - 1 - large_specs):
            self._create(**kinds[number % 3])
        for _ in range(large_specs):
            self._create(target="absent", spec="x" * 4_000_000)
        self._ana = Worker(host, "ana")

    def _create(self, **fields):
        return self._lead.call("task.create", fields, id=next(self._ids))

    def measure(self):
        """The milliseconds of each call. The number of open tasks stays the same."""
        ana, script, taken = self._ana, self._script, []
        create = timed(self._create)
        dispatch = until_woken(ana, lambda: taken.append(self._create(target="ana")))
        ana.call("task.complete", id=taken.pop()["id"])
        ana.rests()
        ask = timed(lambda: taken.append(script.call("task.next")))
        script.call("task.complete", id=taken.pop()["id"])
        return create, dispatch, ask, timed(lambda: script.call("overview.now", here=True))


def run():
    settings = {"RHIZO_WAKE_LIMIT": "10000"}
    with Host(**settings) as one, Host(**settings) as two, Host(**settings) as three:
        boards = [Board(one, 100), Board(two, sized(10_000)), Board(three, 100, sized(35))]
        # The boards take turns, so that noise falls on all alike.
        rounds = [[board.measure() for board in boards] for _ in range(ROUNDS)]
        small, large, wordy = (
            [statistics.median(call) for call in zip(*board, strict=True)]
            for board in zip(*rounds, strict=True)
        )
        for call, base, with_tasks, with_specs in zip(CALLS, small, large, wordy, strict=True):
            yield Figure(f"{call}, among 100 open tasks, median", base, "ms")
            label = f"{call}: time among 10,000 open tasks, relative to 100"
            yield Figure(label, with_tasks / base, "times", 1.5)
            label = f"{call}: time when 35 tasks have 4 MB descriptions, relative to when none has"
            yield Figure(label, with_specs / base, "times", 1.5)
        for tasks, host in (("10,000 tasks", two), ("100 tasks, 35 with 4 MB descriptions", three)):
            yield Figure(f"Listing {tasks}", timed(lambda h=host: h.call("task.list")), "ms")
