"""From a ready task, and from a send, until an idle session's bell rings."""

import statistics
import time

from tests.bench import Figure, sized
from tests.support.host import Host, send
from tests.work.landing.support import Shop
from tests.work.tasks.support import Worker

ROUNDS = sized(50)


def until_rung(worker, action):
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
        mail.append(until_rung(worker, lambda: send(lead, worker.name)))
        worker.rests()
        task = {"id": f"{worker.name}{name}", "target": worker.name}
        tasks.append(until_rung(worker, lambda task=task: lead.call("task.create", task)))
        worker.call("task.complete", id=task["id"])
        worker.rests()
    return statistics.median(mail), statistics.median(tasks)


def run():
    with Host(RHIZO_WAKE_LIMIT="10000") as host:
        mail, task = measure(host.agent("lead"), Worker(host, "ana"))
        yield Figure("Send to an idle session's bell, median", mail, "ms")
        yield Figure("Ready task to that bell, median", task, "ms")
        shop = Shop(host)
        shop.git("worktree", "add", "--quiet", "-b", "ben", path := host.cwd / "ben")
        _, task = measure(host.agent("lead", cwd=str(path)), Worker(host, "ben", cwd=path))
        yield Figure("Ready task to the bell in a worktree, with landing on", task, "ms")
