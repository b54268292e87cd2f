"""A message is sent to an agent whose harness is idle, and the clock stops when the harness sends
the message to its model. The harnesses are the real programs, with a scripted model.
"""

import statistics
import time

from tests.bench import Figure, sized
from tests.bench._offline import measured_offline, title
from tests.real.agent import Agent
from tests.real.harnesses import WAKEABLE
from tests.support.host import Host, send

TITLE = "Waking an idle harness"
ROUNDS = sized(10)


def measure(name):
    """Milliseconds for each wake of a window that has had a turn."""
    with Host() as host, WAKEABLE[name](host) as harness:
        agent, lead = Agent(harness.install(), harness.open()), host.agent("lead")
        samples = []
        for number in range(ROUNDS + 1):
            time.sleep(1)  # for the harness to fall quiet
            began = time.monotonic()
            sent = send(lead, agent.name, f"Round {number}.")
            samples.append((harness.model.await_text(f"Round {number}.").at - began) * 1000)
            agent.await_settled(sent)
        return samples[1:]


def run():
    for name in WAKEABLE:
        samples = measured_offline(__name__, name)
        label = f"From sending a message to an idle {title(name)} until it asks its model"
        yield Figure(f"{label}, median", statistics.median(samples), "ms", 1000)
        yield Figure(f"{label}, slowest of {ROUNDS}", max(samples), "ms", 1000)
