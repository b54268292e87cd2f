"""Claim-and-ack cycles a second, beside the first release."""

from functools import partial
from statistics import median

from tests.bench import Figure, rate, sized
from tests.bench._installed import installed_host
from tests.bench.coordination import cycle, fill

CLIENTS, CYCLES, ROUNDS = 8, 100, sized(30)


def cycles_a_second(host):
    return rate(lambda n: partial(cycle, host.agent(f"worker-{n}"), "q"), CLIENTS, CYCLES)


def run():
    with installed_host() as current, installed_host(first_release=True) as first:
        for host in (current, first):
            host("daemon", "start")
            fill(host, "q", ROUNDS * CLIENTS * (CYCLES + 1))
        # Many short rounds, in turns, since the machine's speed drifts by more than the two differ.
        rounds = [(cycles_a_second(current), cycles_a_second(first)) for _ in range(ROUNDS)]
    ours, before = map(median, zip(*rounds, strict=True))
    ratio = median(ours / before for ours, before in rounds)
    yield Figure("Claim-and-ack cycles from 8 clients", ours, "/s")
    yield Figure("Claim-and-ack cycles with Rhizo 0.1.0", before, "/s")
    yield Figure("Claim-and-ack, relative to 0.1.0", ratio, "times", at_least=2.5)
