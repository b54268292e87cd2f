"""500,000 messages through one daemon, each sent, taken and settled.

The retention rule: Redis keeps the text of an agent's last 1,000 settled messages, a project's last
10,000 events, and a settled message's id until a minute after its `message_ttl`. This run sets that
to 10 seconds, so that it outlasts the rule. Ids are forgotten as mail is taken, and at least once a
minute.
"""

import json
import time

import psutil

from tests.bench import Figure, megabytes, rate, sized
from tests.support.host import Host, drain
from tests.support.wire import Wire, request

MESSAGES, STAGES, TTL = 500_000, 10, 10
PROCESSES, CONNECTIONS, SENDS = 4, 25, 4
BODY = "x" * 500


def traffic(host, number):
    """One operation sends some mail on each of many connections, and then reads it all."""
    name = f"agent-{number}"
    reader, wires = host.agent(name), [Wire(host, name) for _ in range(CONNECTIONS)]
    sends = [request("mail.send", to=name, subject="S", body=BODY)] * SENDS

    def operation():
        for wire in wires:
            wire.write(*sends)
        assert all("result" in wire.read() for wire in wires for _ in sends)
        assert len(drain(reader)) == CONNECTIONS * SENDS

    return operation


def run():
    stage = sized(MESSAGES) // STAGES
    operations = round(stage / (PROCESSES * CONNECTIONS * SENDS))
    with Host(RHIZO_MESSAGE_TTL=str(TTL)) as host:
        host.agent("lead")
        daemon, server = psutil.Process(host.status["pid"]), host.redis()
        memory, descriptors = [], []
        for _ in range(STAGES):
            rate(lambda number: traffic(host, number), PROCESSES, operations - 1)
            time.sleep(0.5)  # for the daemon to see the connections go
            memory.append(megabytes(daemon.pid))
            descriptors.append(daemon.num_fds())

        ended = time.time()
        ids, texts = (server.hlen(host.key(name)) for name in ("mail_state", "mail"))
        states = (
            json.loads(text) for _, text in server.hscan_iter(host.key("mail_state"), count=5000)
        )
        age = ended - min(state["queued_at"] for state in states) / 1000
        used = server.info("memory")["used_memory"]

    total = STAGES * operations * PROCESSES * CONNECTIONS * SENDS
    yield Figure(f"Daemon memory after {total:,} messages", memory[-1], "MB")
    yield Figure("Its growth since the first tenth", memory[-1] - memory[0], "MB", 2)
    yield Figure("Growth in its descriptors", descriptors[-1] - descriptors[0], "files", 0)
    yield Figure("Redis memory at the end", used / 1e6, "MB")
    yield Figure("Texts that it keeps, for 4 agents", texts, "texts", PROCESSES * 1000)
    yield Figure("The oldest id that it keeps", age, "s", TTL + 60 + 60)
    yield Figure("Its memory for each id kept, all told", used / ids, "bytes")
