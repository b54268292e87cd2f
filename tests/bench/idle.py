"""Ten agents wait for mail for 65 seconds, once with Rhizo and once with hcom.

Rhizo then runs its daemon, Redis, and one `rhizo-mcp` for each agent. hcom has no daemon, and runs
one `hcom listen` for each agent. The harnesses are not counted. Memory is the proportional set
size, which divides a shared page among the processes that share it.
"""

from contextlib import ExitStack

import psutil

from tests.app.mcp.support import Server
from tests.bench import Figure, Headline, amount, idle_cpu_percents, sized
from tests.bench._hcom import Hcom
from tests.support.host import Host

TITLE = "An idle team"
AGENTS = [f"agent{letter}" for letter in "abcdefghij"]


def with_children(pids):
    processes = list(map(psutil.Process, pids))
    children = [child for each in processes for child in each.children(recursive=True)]
    return list({each.pid for each in processes + children})


def run():
    with Host() as host, ExitStack() as cleanup:
        servers = [Server(host, name) for name in AGENTS]
        for name, server in zip(AGENTS, servers, strict=True):
            server.begin("inbox", "wait", timeout=600)
            host.await_row(name, listener="LISTENING")
        hcom = Hcom(host, *AGENTS)
        listeners = [cleanup.enter_context(hcom.waiting(name)) for name in AGENTS]
        shared = [host.status["pid"], host.redis().info()["process_id"]]
        programs = {
            "Rhizo": with_children(shared + [server.process.pid for server in servers]),
            "hcom": with_children(listener.pid for listener in listeners),
        }
        pids = programs["Rhizo"] + programs["hcom"]
        # Longer than the daemon's slowest timer.
        cpu = dict(zip(pids, idle_cpu_percents(pids, sized(65)), strict=True))
        memory = {pid: psutil.Process(pid).memory_full_info().pss / 1e6 for pid in pids}
        assert all(listener.poll() is None for listener in listeners)
        assert all(host.row(name)["listener"] == "LISTENING" for name in AGENTS)

    totals = []
    for program, pids in programs.items():
        megabytes, percent = (sum(usage[pid] for pid in pids) for usage in (memory, cpu))
        who = f"all of {program}'s processes while 10 agents wait for mail"
        yield Figure(f"Memory of {who}", megabytes, "MB")
        yield Figure(f"CPU use of {who}", percent, "% of a core")
        totals.append(f"{amount(megabytes, 'MB')} and {amount(percent, '% of a core')}")
    measure = "Memory and CPU in use while 10 agents wait for mail, not counting their harnesses"
    yield Headline(10, measure, totals[0], f"{totals[1]} with hcom")
