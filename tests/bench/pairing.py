"""Mail and files between two paired daemons on loopback."""

import random
import statistics

from rhizod.peers.files.storage import MAX_FILE
from tests.bench import Figure, idle_cpu_percents, megabytes, percentile, sized, timed
from tests.bench.messaging import send_to_listener
from tests.peers.support import await_state, open_gateway, pair_up, peer
from tests.support.host import Host, send, until

BACKLOG = sized(1000)


def run():
    with Host() as alice, Host() as bob:
        open_gateway(alice, "alice"), open_gateway(bob, "bob")
        pair_up(alice, bob)
        lead, worker = alice.agent("lead"), bob.agent("worker")
        pid = alice.status["pid"]
        yield Figure("Idle daemon, one peer, CPU", idle_cpu_percents([pid], sized(30))[0], "%")
        yield Figure("Idle daemon, one peer, memory", megabytes(pid), "MB")

        samples = send_to_listener(lambda: send(lead, "worker@bob"), worker)
        median, p99 = statistics.median(samples), percentile(samples, 0.99)
        yield Figure("Send to listener across a pairing, median", median, "ms", 10)
        yield Figure("Send to listener across a pairing, p99", p99, "ms")

        bob.call("gateway.configure", mode="off")
        await_state(alice, "bob", "disconnected")
        for _ in range(BACKLOG):
            send(lead, "worker@bob")
        bob.call("gateway.configure", mode="lan")
        until(lambda: peer(bob, "alice")["connected"])
        left = peer(alice, "bob")["outbox"]
        rate = left / timed(lambda: until(lambda: not peer(alice, "bob")["outbox"])) * 1000
        yield Figure("An outbox of 1,000 emptying to one agent", rate, "/s", at_least=505)

        (alice.cwd / "big").write_bytes(random.Random(1).randbytes(MAX_FILE))
        offer = lead.call("files.send", to="worker@bob", path="big")
        elapsed = timed(lambda: worker.call("files.accept", id=offer["id"]))
        yield Figure("Accepting a file of 64 MiB", elapsed / 1000, "s")
