"""Two daemons side by side, with 100 and with 1,000 live agents, each a blocked listener."""

import resource
from contextlib import ExitStack
from functools import partial

from tests.bench import Figure, idle_cpu_percents, medians, megabytes, sized
from tests.support.host import Host, send, until
from tests.support.wire import Wire, request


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
        yield Figure("Idle daemon, 100 listeners, CPU", few, "%", 0.2)
        yield Figure("Idle daemon, 100 listeners, memory", megabytes(pids[0]), "MB", 70)
        yield Figure("Idle daemon, 1,000 listeners, CPU", many, "%", 0.5)
        yield Figure("Idle daemon, 1,000 listeners, memory", megabytes(pids[1]), "MB")

        leads = [host.agent("lead") for host in hosts]
        # Growth is allowed a fifth more than constant or linear, for noise.
        for what, action, rounds, growth in [
            ("Direct send", lambda lead: send(lead, "lead"), 500, 1.2),
            ("`who`", lambda lead: lead.call("agent.list"), 30, 12),
            ("Broadcast", broadcast, 10, 12),
        ]:
            few, many = medians(*(partial(action, lead) for lead in leads), rounds=sized(rounds))
            yield Figure(f"{what} among 1,000 agents", many, "ms")
            yield Figure("Its cost, relative to 100 agents", many / few, "times", growth)
