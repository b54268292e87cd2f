"""Claim-and-ack cycles a second, beside the first release."""

from functools import partial
from statistics import median

from tests.bench import Figure, rate, sized
from tests.bench._installed import installed_host
from tests.bench.coordination import cycle, fill


def cycles_a_second(**which):
    with installed_host(**which) as host:
        host("daemon", "start")
        fill(host, "q", 8 * (sized(500) + 2))
        return rate(lambda n: partial(cycle, host.agent(f"worker-{n}"), "q"), 8, sized(500))


def run():
    runs = [(cycles_a_second(), cycles_a_second(first_release=True)) for _ in range(3)]
    ours, before = map(median, zip(*runs, strict=True))
    yield Figure("Claim-and-ack cycles from 8 clients", ours, "/s")
    yield Figure("The same with Rhizo 0.1.0", before, "/s")
    yield Figure("Ours over that", ours / before, "times", at_least=2.5)
