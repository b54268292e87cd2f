"""What the board's common calls cost among 10,000 open tasks, and among large specs."""

import statistics
from itertools import count

from tests.bench import Figure, sized, timed
from tests.bench.dispatch import until_rung
from tests.support.host import Host
from tests.work.tasks.support import Worker

ROUNDS = sized(60)
CALLS = ("`task create`", "Dispatch, to the bell", "`task next`", "`now`")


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
        dispatch = until_rung(ana, lambda: taken.append(self._create(target="ana")))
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
            yield Figure(f"{call} among 100 open tasks, median", base, "ms")
            yield Figure(f"{call} among 10,000, relative to 100", with_tasks / base, "times", 1.5)
            label = f"{call} among 35 specs of 4 MB, relative to none"
            yield Figure(label, with_specs / base, "times", 1.5)
        for label, host in (("10,000 tasks", two), ("100 tasks, 35 with specs of 4 MB", three)):
            yield Figure(f"`task list` of {label}", timed(lambda h=host: h.call("task.list")), "ms")
