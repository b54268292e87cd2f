"""How fast a dead holder's lock moves on, claims a second, and cost as queues and locks grow."""

import itertools
import statistics
import time

from tests.bench import Figure, rate, timed
from tests.coordination.support import await_line, in_background
from tests.support.host import Host


def handover(host, number):
    """Milliseconds from the SIGKILL of a holder's owner until the waiter has the lock."""
    terminal, name = host.owner(), f"lock-{number}"
    host.agent(f"holder-{number}", owner=terminal).call("lock.acquire", name=name, ttl=3600)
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


def median(action, rounds=500):
    return statistics.median(timed(action) for _ in range(rounds))


def run():
    with Host() as host:
        slowest = max(handover(host, number) for number in range(20))
        yield Figure("Killed holder's lock reaches a waiter, slowest of 20", slowest, "ms", 1000)

    with Host() as host:
        client = host.agent("worker")
        fill(host, "q", 1500)
        short = median(lambda: cycle(client, "q"))
        fill(host, "q", 99_500)
        long = median(lambda: cycle(client, "q"))
        yield Figure("Claim and ack with 1,000 tasks queued, median", short, "ms")
        yield Figure("The same with 100,000, against that", long / short, "times", 1.25)

        def worker(number):
            client = host.agent(f"worker-{number}")
            return lambda: cycle(client, "q")

        yield Figure("Claim-and-ack cycles from 8 clients", rate(worker, 8, 1000), "/s", None, 1000)

    with Host() as host:
        client, numbers = host.agent("worker"), itertools.count()

        def hold(count):
            for number in itertools.islice(numbers, count):
                file = f"{number}.py" if number % 10 else f"gen{number}/*.py"
                client.call("lock.acquire", name=f"file:src/{number % 7}/{file}", ttl=3600)

        def lock_and_unlock():
            client.call("lock.acquire", name="file:src/3/new.py")
            client.call("lock.release", name="file:src/3/new.py")

        hold(100)
        few = median(lock_and_unlock)
        hold(900)
        many = median(lock_and_unlock)
        yield Figure("Lock and unlock with 100 file locks held, median", few, "ms")
        yield Figure("The same with 1,000, against that", many / few, "times", 1.25)
