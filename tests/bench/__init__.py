"""What the benchmarks share."""

import multiprocessing
import os
import queue
import statistics
import threading
import time
from dataclasses import dataclass

import psutil


def amount(value, unit):
    digits = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{digits}{'' if unit.startswith('%') else ' '}{unit}"


@dataclass
class Figure:
    """One row of a benchmark's table. `measure` must make sense without the rows around it."""

    HEADER = "| Measure | Result | Target |\n|---|---|---|"

    measure: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        return f"| {self.measure} | {amount(self.value, self.unit)} | {self._target()} |"

    def _target(self):
        if self.at_most is not None:
            sign, bound, is_met = "≤", self.at_most, self.value <= self.at_most
        elif self.at_least is not None:
            sign, bound, is_met = "≥", self.at_least, self.value >= self.at_least
        else:
            return ""
        return f"{sign} {amount(bound, self.unit)}: {'met' if is_met else '**missed**'}"


@dataclass
class Headline:
    """One row of the table that opens docs/benchmarks.md. `number` is its place there."""

    number: int
    measure: str
    rhizo: str
    baseline: str


def sized(full):
    """A count or a duration, cut to a tenth by `--quick`."""
    return max(full // 10, 2) if os.environ.get("RHIZO_BENCH_QUICK") else full


def percentile(samples, share):
    return sorted(samples)[int(share * (len(samples) - 1))]


def timed(action):
    """Milliseconds."""
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def medians(*actions, rounds):
    """Each action's median in milliseconds. They take turns, so that noise falls on all alike."""
    samples = [[timed(action) for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def latencies(send_one, receive_one, rounds, pause=0.005):
    """Milliseconds from the start of each send until a blocked listener has the message.

    `receive_one(arrived)` waits for a message, calls `arrived()`, and then tidies up.
    """
    arrivals, finished, samples = [], queue.SimpleQueue(), []

    def listen():
        for _ in range(rounds):
            receive_one(lambda: arrivals.append(time.perf_counter()))
            finished.put(None)

    threading.Thread(target=listen, daemon=True).start()
    for _ in range(rounds):
        time.sleep(pause)  # for the listener to block again
        began = time.perf_counter()
        send_one()
        finished.get(timeout=60)
        samples.append((arrivals.pop() - began) * 1000)
    return samples


def rate(prepare, clients, each, take=None):
    """Operations a second from several processes. `prepare(number)` returns one operation.

    With `take`, which receives some of what they sent and returns how many, the clock runs until
    all has been received.
    """
    processes = multiprocessing.get_context("fork")
    line = processes.Barrier(clients + 1, timeout=600)

    def work(number):
        try:
            operation = prepare(number)
            operation()
            line.wait()
            for _ in range(each):
                operation()
            line.wait()
        except BaseException:
            line.abort()
            raise

    def finish():
        left = clients * (each + 1)
        while take and left > 0 and not line.broken:
            left -= take()
        line.wait()

    workers = [processes.Process(target=work, args=(number,)) for number in range(clients)]
    for worker in workers:
        worker.start()
    line.wait()
    elapsed = timed(finish) / 1000
    for worker in workers:
        worker.join()
    return clients * each / elapsed


def cpu_seconds(pid):
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def idle_cpu_percents(pids, seconds):
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(seconds)
    return [(cpu_seconds(p) - used) / seconds * 100 for p, used in zip(pids, before, strict=True)]


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6
