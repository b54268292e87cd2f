"""From a send until an idle harness asks its model, on the real programs."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.bench import Figure, sized
from tests.real import programs
from tests.real.agent import Agent
from tests.real.harnesses import WAKEABLE
from tests.support.host import Host, send
from tests.support.servers import CHECKOUT, server_folder

ROUNDS = sized(10)
OFFLINE = Path(programs.__file__).with_name("offline")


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
    server_folder()  # it cannot be fetched once the network is gone
    for name in WAKEABLE:
        title = f"{name.rstrip('12')} {programs.version(name)}"
        if not programs.is_installed(name):
            yield f"| Send to model request, {title} | skipped: {programs.HOW_TO_INSTALL} | | |"
            continue
        command = [OFFLINE, sys.executable, "-m", __name__, name]
        output = subprocess.check_output(command, cwd=CHECKOUT)
        samples = json.loads(output.splitlines()[-1])
        for what, figure in (("median", statistics.median), (f"slowest of {ROUNDS}", max)):
            yield Figure(f"Send to model request, {title}, {what}", figure(samples), "ms", 1000)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
