"""What the benchmarks share."""

import multiprocessing
import statistics
import time
from dataclasses import dataclass

import psutil


@dataclass
class Figure:
    measure: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        target, met = "", None
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:,g} {self.unit}", self.value <= self.at_most
        elif self.at_least is not None:
            target, met = f"≥ {self.at_least:,g} {self.unit}", self.value >= self.at_least
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        verdict = {None: "", True: "met", False: "**missed**"}[met]
        return f"| {self.measure} | {value} {self.unit} | {target} | {verdict} |"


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


def rate(prepare, clients, each):
    """Operations a second from several processes. `prepare(number)` returns one operation."""
    processes = multiprocessing.get_context("fork")
    line = processes.Barrier(clients + 1, timeout=600)

    def work(number):
        operation = prepare(number)
        operation()
        line.wait()
        for _ in range(each):
            operation()
        line.wait()

    workers = [processes.Process(target=work, args=(number,)) for number in range(clients)]
    for worker in workers:
        worker.start()
    line.wait()
    elapsed = timed(line.wait) / 1000
    for worker in workers:
        worker.join()
    return clients * each / elapsed


def idle_cpu_percent(pid, seconds):
    def used():
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds * 100


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6
