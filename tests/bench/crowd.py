"""Two daemons run side by side, one with 100 agents and one with 1,000. Every agent has a
connection open and waits for mail. Memory is the resident size of the daemon alone, without Redis.
"""

import resource
from contextlib import ExitStack
from functools import partial

from tests.bench import Figure, idle_cpu_percents, medians, megabytes, sized
from tests.support.host import Host, send, until
from tests.support.wire import Wire, request

TITLE = "A thousand agents"


def crowded(cleanup, agents):
    host = cleanup.enter_context(Host())
    for number in range(agents):
        cleanup.enter_context(Wire(host, f"idle-{number}")).write(request("mail.receive"))
    until(lambda: sum(row["listener"] == "LISTENING" for row in host.call("agent.list")) == agents)
    return host


def broadcast(lead):
    assert not lead.call("mail.broadcast", subject="S", body="B")["refused"]


def run():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4096), most_files))
    with ExitStack() as cleanup:
        hosts = [crowded(cleanup, agents) for agents in (100, 1000)]
        pids = [host.status["pid"] for host in hosts]
        few, many = idle_cpu_percents(pids, sized(65))  # longer than the slowest timer
        small, large = (f"an idle daemon with {n} waiting agents" for n in ("100", "1,000"))
        yield Figure(f"CPU use of {small}", few, "% of a core", 0.2)
        yield Figure(f"Memory of {small}", megabytes(pids[0]), "MB", 70)
        yield Figure(f"CPU use of {large}", many, "% of a core", 0.5)
        yield Figure(f"Memory of {large}", megabytes(pids[1]), "MB")

        leads = [host.agent("lead") for host in hosts]
        # Growth is allowed a fifth more than constant or linear, for noise.
        for what, action, rounds, growth in [
            ("Sending one message", lambda lead: send(lead, "lead"), 500, 1.2),
            ("Listing the agents (`who`)", lambda lead: lead.call("agent.list"), 30, 12),
            ("Broadcasting a message", broadcast, 10, 12),
        ]:
            few, many = medians(*(partial(action, lead) for lead in leads), rounds=sized(rounds))
            yield Figure(f"{what} among 1,000 agents, median", many, "ms")
            label = f"{what}: time among 1,000 agents, relative to 100"
            yield Figure(label, many / few, "times", growth)
