"""Calls go over an open socket. To show how a cost grows, a small and a large case run in two
daemons and take turns. A tenth of the file locks are glob patterns.
"""

import time
from functools import partial
from statistics import median

from tests.bench import Figure, medians, rate, sized
from tests.bus.coordination.support import await_line, in_background
from tests.support.host import Host

TITLE = "Locks and queues"


def handover(host, number, holders_host):
    """Milliseconds from the SIGKILL of a holder's owner until the waiter has the lock."""
    terminal, name = holders_host.owner(), f"lock-{number}"
    holders_host.agent(f"holder-{number}", owner=terminal).call("lock.acquire", name=name, ttl=3600)
    waiter = in_background(host.agent("waiter").call, "lock.acquire", name=name, wait=True)
    await_line(host, f"lock:{name}", 1)
    began = time.perf_counter()
    terminal.kill()
    waiter.result()
    return (time.perf_counter() - began) * 1000


def fill(host, queue, tasks):
    def adder(number):
        client = host.agent(f"adder-{number}", settings={"max_queue_tasks": 10**6})
        return lambda: client.call("queue.add", queue=queue, body="task")

    rate(adder, 8, tasks // 8)


def cycle(client, queue):
    task = client.call("queue.claim", queue=queue)
    client.call("queue.ack", queue=queue, id=task["id"], token=task["fencing_token"])


def cycles_a_second(host, clients=8, cycles=100):
    """The median of many short rounds, since the machine's speed drifts."""
    rounds = sized(30)
    fill(host, "q", rounds * clients * (cycles + 1))

    def worker(number):
        return partial(cycle, host.agent(f"worker-{number}"), "q")

    return median(rate(worker, clients, cycles) for _ in range(rounds))


def holding(host, locks):
    client = host.agent("worker")
    for number in range(locks):
        file = f"{number}.py" if number % 10 else f"gen{number}/*.py"
        client.call("lock.acquire", name=f"file:src/{number % 7}/{file}", ttl=3600)
    return client


def lock_and_unlock(client):
    client.call("lock.acquire", name="file:src/3/new.py")
    client.call("lock.release", name="file:src/3/new.py")


def run():
    with Host() as host:
        slowest = max(handover(host, number, host) for number in range(20))
        label = "From killing a lock's holder until a waiting agent has the lock, slowest of 20"
        yield Figure(label, slowest, "ms", 1000)

    with Host() as small, Host() as host:
        cycles = [partial(cycle, each.agent("worker"), "q") for each in (small, host)]
        fill(small, "q", 1500)
        fill(host, "q", sized(100_000) + 500)
        short, long = medians(*cycles, rounds=500)
        label = "Claiming and acknowledging a job"
        yield Figure(f"{label} in a queue of 1,000, median", short, "ms")
        label = f"{label}: time in a queue of 100,000, relative to 1,000"
        yield Figure(label, long / short, "times", 1.25)

    with Host() as host:
        host("daemon", "start")
        label = "Queued jobs claimed and acknowledged by 8 clients together"
        yield Figure(label, cycles_a_second(host), "a second")

    with Host() as small, Host() as large:
        clients = holding(small, 100), holding(large, 1000)
        few, many = medians(*(partial(lock_and_unlock, each) for each in clients), rounds=500)
        label = "Locking and unlocking a file"
        yield Figure(f"{label} while 100 file locks are held, median", few, "ms")
        label = f"{label}: time while 1,000 file locks are held, relative to 100"
        yield Figure(label, many / few, "times", 1.25)
