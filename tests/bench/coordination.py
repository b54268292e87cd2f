"""How fast a dead holder's lock moves on, claims a second, and cost as queues and locks grow."""

import time
from functools import partial

from tests.bench import Figure, medians, rate, sized
from tests.bus.coordination.support import await_line, in_background
from tests.support.host import Host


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
        yield Figure("Killed holder's lock reaches a waiter, slowest of 20", slowest, "ms", 1000)

    with Host() as small, Host() as host:
        cycles = [partial(cycle, each.agent("worker"), "q") for each in (small, host)]
        fill(small, "q", 1500)
        fill(host, "q", sized(100_000) + 500)
        short, long = medians(*cycles, rounds=500)
        yield Figure("Claim and ack with 1,000 tasks queued, median", short, "ms")
        yield Figure("Claim and ack with 100,000, relative to 1,000", long / short, "times", 1.25)

    with Host() as small, Host() as large:
        clients = holding(small, 100), holding(large, 1000)
        few, many = medians(*(partial(lock_and_unlock, each) for each in clients), rounds=500)
        yield Figure("Lock and unlock with 100 file locks held, median", few, "ms")
        yield Figure("Lock and unlock with 1,000, relative to 100", many / few, "times", 1.25)
