"""This is Rhizo's own share of waking an idle agent. The clock stops when the daemon writes the
file that Claude Code watches as its signal to wake. Recorded hook calls stand in for the harness.
"""

import statistics
import time

from tests.bench import Figure, sized
from tests.support.host import Host, send
from tests.work.landing.support import Shop
from tests.work.tasks.support import Worker

TITLE = "Handing out a task"
ROUNDS = sized(50)


def until_woken(worker, action):
    time.sleep(0.1)  # for the daemon to fall quiet
    began = time.perf_counter()
    action()
    while not worker.bell.read_text():
        time.sleep(0.0005)
    taken = time.perf_counter() - began
    worker.answer_bell()
    return taken * 1000


def measure(lead, worker):
    mail, tasks = [], []
    for name in map(str, range(ROUNDS)):
        mail.append(until_woken(worker, lambda: send(lead, worker.name)))
        worker.rests()
        task = {"id": f"{worker.name}{name}", "target": worker.name}
        tasks.append(until_woken(worker, lambda task=task: lead.call("task.create", task)))
        worker.call("task.complete", id=task["id"])
        worker.rests()
    return statistics.median(mail), statistics.median(tasks)


def run():
    with Host(RHIZO_WAKE_LIMIT="10000") as host:
        mail, task = measure(host.agent("lead"), Worker(host, "ana"))
        until_signal = "to the signal that wakes an idle agent"
        yield Figure(f"From sending a message {until_signal}, median", mail, "ms")
        yield Figure(f"From creating a task {until_signal}, median", task, "ms")
        shop = Shop(host)
        shop.git("worktree", "add", "--quiet", "-b", "ben", path := host.cwd / "ben")
        _, task = measure(host.agent("lead", cwd=str(path)), Worker(host, "ben", cwd=path))
        label = f"From creating a task {until_signal} in a worktree, with landing set up, median"
        yield Figure(label, task, "ms")
