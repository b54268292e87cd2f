"""The whole `rhizoctl task import` command is timed, with the daemon running. The plan is a
Markdown file with a section of two checkboxes for each task, and each task depends on the one
before.
"""

import statistics
import threading

from tests.bench import Figure, sized, timed
from tests.support.host import Host

TITLE = "Importing a plan"


def plan(count):
    lines = (
        f"## {number}. Build part {number}\n\nIt comes next.\n\n- [ ] Write it\n- [ ] Test it\n"
        for number in range(1, count + 1)
    )
    return "\n".join(lines).encode()


def run():
    with Host() as host:
        neighbour, waits, is_done = host.agent("neighbour"), [0.0], threading.Event()
        host("task", "import", "-", "--dry-run", stdin=plan(1))

        def seconds(project, count, code=0):
            words, text = ("task", "import", "-", "--project", project), plan(count)
            return timed(lambda: host(*words, stdin=text, code=code)) / 1000

        def keep_locking():
            while not is_done.wait(0.05):
                waits.append(timed(lambda: neighbour.call("lock.acquire", name=f"l{len(waits)}")))

        small = statistics.median(seconds(f"small{each}", sized(1000)) for each in range(5))
        yield Figure("Importing a plan of 1,000 tasks, median", small, "s", 2)
        (locker := threading.Thread(target=keep_locking)).start()
        large = seconds("large", sized(10_000))
        is_done.set()
        locker.join()
        yield Figure("Time to import 10,000 tasks, relative to 1,000", large / small, "times", 12)
        label = "Slowest lock in another project while 10,000 tasks are imported"
        yield Figure(label, max(waits), "ms")
        again, refusal = seconds("large", sized(10_000)), seconds("huge", 25_000, None)
        yield Figure("Importing an unchanged plan of 10,000 tasks again", again, "s")
        yield Figure("Refusing a plan of 25,000 tasks as too large", refusal, "s")
