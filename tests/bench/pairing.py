"""Two daemons are paired over loopback, so a real network adds its own delay."""

import random
import statistics

from rhizod.peers.files.storage import MAX_FILE
from tests.bench import Figure, idle_cpu_percents, megabytes, percentile, sized, timed
from tests.bench.messaging import send_to_listener
from tests.peers.support import await_state, open_gateway, pair_up, peer
from tests.support.host import Host, send, until

TITLE = "Mail and files between paired machines"
BACKLOG = sized(1000)


def run():
    with Host() as alice, Host() as bob:
        open_gateway(alice, "alice"), open_gateway(bob, "bob")
        pair_up(alice, bob)
        lead, worker = alice.agent("lead"), bob.agent("worker")
        pid = alice.status["pid"]
        idle = "an idle daemon that is paired with one other"
        yield Figure(f"CPU use of {idle}", idle_cpu_percents([pid], sized(30))[0], "% of a core")
        yield Figure(f"Memory of {idle}", megabytes(pid), "MB")

        samples = send_to_listener(lambda: send(lead, "worker@bob"), worker)
        median, p99 = statistics.median(samples), percentile(samples, 0.99)
        label = "Delivering a message to a waiting agent on a paired machine"
        yield Figure(f"{label}, median", median, "ms", 10)
        yield Figure(f"{label}, p99", p99, "ms")

        bob.call("gateway.configure", mode="off")
        await_state(alice, "bob", "disconnected")
        for _ in range(BACKLOG):
            send(lead, "worker@bob")
        bob.call("gateway.configure", mode="lan")
        until(lambda: peer(bob, "alice")["connected"])
        left = peer(alice, "bob")["outbox"]
        rate = left / timed(lambda: until(lambda: not peer(alice, "bob")["outbox"])) * 1000
        label = f"Messages forwarded from a backlog of {BACKLOG:,} when a paired machine reconnects"
        yield Figure(label, rate, "a second", at_least=505)

        (alice.cwd / "big").write_bytes(random.Random(1).randbytes(MAX_FILE))
        offer = lead.call("files.send", to="worker@bob", path="big")
        elapsed = timed(lambda: worker.call("files.accept", id=offer["id"]))
        yield Figure("Receiving a file of 64 MiB from a paired machine", elapsed / 1000, "s")
