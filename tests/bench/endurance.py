"""Four agents send, read and settle 500,000 messages of 500 bytes through one daemon.

Redis keeps the text of an agent's last 1,000 settled messages, and a project's last 10,000 events.
It keeps a settled message's id for `message_ttl` and up to two minutes more, so its memory follows
the number of messages sent in that time. This run sets `message_ttl` to 10 seconds, so that ids
expire while it lasts.
"""

import json
import time

import psutil

from tests.bench import Figure, megabytes, rate, sized
from tests.support.host import Host, drain
from tests.support.wire import Wire, request

TITLE = "Half a million messages"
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
    after, between = f"after {total:,} messages", f"from message {total // STAGES:,} to {total:,}"
    yield Figure(f"Memory of the daemon {after}", memory[-1], "MB")
    yield Figure(f"Growth of the daemon's memory {between}", memory[-1] - memory[0], "MB", 2)
    opened = descriptors[-1] - descriptors[0]
    yield Figure(f"Growth of the daemon's open files {between}", opened, "files", 0)
    yield Figure(f"Memory of Redis {after}", used / 1e6, "MB")
    label = f"Message texts that Redis keeps for {PROCESSES} agents {after}"
    yield Figure(label, texts, "texts", PROCESSES * 1000)
    label = f"Age of the oldest message id in Redis, with a `message_ttl` of {TTL} s"
    yield Figure(label, age, "s", TTL + 60 + 60)
    yield Figure("All of Redis's memory, divided by the message ids it keeps", used / ids, "bytes")
