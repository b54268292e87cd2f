"""Latency and throughput through the socket, beside hcom and beside bare Redis as the floor.

All three sync every write to disk before they answer.
"""

from functools import partial
from statistics import median

from tests.bench import Figure, cpu_seconds, latencies, percentile, rate, sized
from tests.bench._hcom import Hcom
from tests.support.host import Host, drain, send

SENDERS = [f"sender-{number}" for number in range(8)]


def send_to_listener(send_one, listener, rounds=1000):
    def receive_one(arrived):
        message = listener.call("mail.receive", stay=True)
        arrived()
        listener.call("mail.confirm", id=message["id"])

    return latencies(send_one, receive_one, sized(rounds))


def latency(host, hcom):
    lead, server = host.agent("lead"), host.redis()
    ours = send_to_listener(lambda: send(lead, "worker"), host.agent("worker"))
    theirs = median(hcom.latencies("lead", "worker"))

    def pop(arrived):
        server.brpop("floor")
        arrived()

    floor = median(latencies(lambda: server.lpush("floor", "body"), pop, sized(500)))
    yield Figure("Send to blocked listener, median", median(ours), "ms", 3)
    yield Figure("Send to blocked listener, p99", percentile(ours, 0.99), "ms", 10)
    yield Figure("Send to listener with hcom, median", theirs, "ms")
    yield Figure("Send to listener with bare `LPUSH` and `BRPOP`, median", floor, "ms")
    yield Figure("hcom's median over ours", theirs / median(ours), "times", at_least=5)


def throughput(host, hcom):
    reader, server = host.agent("reader"), host.redis()

    def take():
        if messages := drain(reader):
            return len(messages)
        reader.call("mail.confirm", id=reader.call("mail.receive", timeout=30)["id"])
        return 1

    def pop():
        return len(server.rpop("floor", 1000) or [server.brpop("floor", 30)])

    def to_itself(number):
        return partial(send, host.agent(SENDERS[number]), SENDERS[number])

    each = sized(2000)
    pids = {"the daemon": host.status["pid"], "Redis": server.info()["process_id"]}
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    yield Figure("Sends from 8 clients", rate(to_itself, 8, each), "/s", at_least=2500)
    for name, pid in pids.items():
        used = cpu_seconds(pid) - before[name]
        yield Figure(f"CPU time for each, in {name}", used / (8 * each) * 1e6, "µs")
    ours = rate(lambda n: partial(send, host.agent(SENDERS[n]), "reader"), 8, each, take)
    listen = partial(hcom.listen, "worker")
    theirs = rate(lambda n: partial(hcom.send, "worker", SENDERS[n]), 8, sized(150), listen)
    floor = rate(lambda n: partial(host.redis().lpush, "floor", "body"), 8, each, pop)
    yield Figure("Delivered from 8 senders to one reader", ours, "/s")
    yield Figure("Delivered with hcom", theirs, "/s")
    yield Figure("Delivered with bare `LPUSH` and `BRPOP`", floor, "/s")
    yield Figure("Our rate of delivery over hcom's", ours / theirs, "times", at_least=20)


def run():
    with Host() as host:
        hcom = Hcom(host, "lead", "worker", *SENDERS)
        yield from latency(host, hcom)
        yield from throughput(host, hcom)
