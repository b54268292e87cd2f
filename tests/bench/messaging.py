"""Latency and throughput through the socket, the command's cost, and the idle daemon."""

import queue
import statistics
import sys
import threading
import time
from contextlib import ExitStack

from tests.bench import Figure, idle_cpu_percent, medians, megabytes, percentile, rate
from tests.support.host import Host, send, until
from tests.support.wire import Wire, request

MINIMAL_TYPER = "import typer\ndef main(to: str = ''): print(to)\ntyper.run(main)"


def send_to_listener(send_one, listener, rounds=1000):
    """Milliseconds from the start of each send until a blocked listener has the message."""
    arrivals, samples = queue.SimpleQueue(), []

    def listen():
        for _ in range(rounds):
            message = listener.call("mail.receive", stay=True)
            arrived = time.perf_counter()
            listener.call("mail.confirm", id=message["id"])
            arrivals.put(arrived)

    threading.Thread(target=listen, daemon=True).start()
    for _ in range(rounds):
        time.sleep(0.005)  # for the listener to block again
        began = time.perf_counter()
        send_one()
        samples.append((arrivals.get() - began) * 1000)
    return samples


def run():
    with Host() as host:
        lead = host.agent("lead")
        samples = send_to_listener(lambda: send(lead, "worker"), host.agent("worker"))
        yield Figure("Send to blocked listener, median", statistics.median(samples), "ms", 3)
        yield Figure("Send to blocked listener, p99", percentile(samples, 0.99), "ms", 10)

        def sender(number):
            client = host.agent(f"sender-{number}")
            return lambda: send(client, f"sender-{number}")

        yield Figure("Sends from 8 clients", rate(sender, 8, 2000), "/s", at_least=2500)

        ours, minimal = medians(
            lambda: host("send", "--to", "worker", "--subject", "S", "--body", "B"),
            lambda: host.spawn(sys.executable, "-c", MINIMAL_TYPER, "--to", "x").finish(),
            rounds=40,
        )
        yield Figure("`rhizoctl send`, whole process", ours, "ms")
        yield Figure("The same, against a minimal typer program", ours / minimal, "times", 1.25)

    with Host() as host, ExitStack() as wires:
        for number in range(100):
            wires.enter_context(Wire(host, f"idle-{number}")).write(request("mail.receive"))
        until(lambda: sum(r["listener"] == "LISTENING" for r in host.call("agent.list")) == 100)
        pid = host.status["pid"]
        yield Figure("Idle daemon, 100 listeners, CPU", idle_cpu_percent(pid, 65), "%", 0.2)
        yield Figure("Idle daemon, 100 listeners, memory", megabytes(pid), "MB", 70)
