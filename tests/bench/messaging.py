"""Rhizo is compared with hcom, and with a bare Redis list (`LPUSH` and `BRPOP`), which is the least
that anything built on Redis could cost. All three sync every write to disk before they answer.
Delivery is timed from the start of a send until the waiting reader has the message. The clients of
Rhizo and Redis keep a connection open, whereas hcom starts a process for each send.
"""

from functools import partial
from statistics import median

from tests.bench import Figure, Headline, amount, cpu_seconds, latencies, percentile, rate, sized
from tests.bench._hcom import Hcom
from tests.support.host import Host, drain, send

TITLE = "Mail over the socket"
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
    label = "Delivering a message to a waiting reader with"
    yield Figure(f"{label} Rhizo, median", median(ours), "ms", 3)
    yield Figure(f"{label} Rhizo, p99", percentile(ours, 0.99), "ms", 10)
    yield Figure(f"{label} hcom, median", theirs, "ms")
    yield Figure(f"{label} a bare Redis list, median", floor, "ms")
    label = "Time to deliver a message with hcom, relative to Rhizo"
    yield Figure(label, theirs / median(ours), "times", at_least=5)
    yield Headline(
        7,
        "Time for a message to reach a waiting reader, synced to disk",
        f"{amount(median(ours), 'ms')} over an open socket",
        f"{amount(theirs, 'ms')} with hcom, which starts a process to send; "
        f"{amount(floor, 'ms')} with a bare Redis list",
    )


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
    sends = rate(to_itself, 8, each)
    yield Figure("Messages that Rhizo accepts from 8 senders", sends, "a second", at_least=2500)
    for name, pid in pids.items():
        used = cpu_seconds(pid) - before[name]
        yield Figure(f"CPU time that one send takes in {name}", used / (8 * each) * 1e6, "µs")
    ours = rate(lambda n: partial(send, host.agent(SENDERS[n]), "reader"), 8, each, take)
    listen = partial(hcom.listen, "worker")
    theirs = rate(lambda n: partial(hcom.send, "worker", SENDERS[n]), 8, sized(150), listen)
    floor = rate(lambda n: partial(host.redis().lpush, "floor", "body"), 8, each, pop)
    label = "Messages delivered from 8 senders to one reader with"
    yield Figure(f"{label} Rhizo", ours, "a second")
    yield Figure(f"{label} hcom", theirs, "a second")
    yield Figure(f"{label} a bare Redis list", floor, "a second")
    yield Figure(
        "Rhizo's rate of delivery, relative to hcom's", ours / theirs, "times", at_least=20
    )


def run():
    with Host() as host:
        hcom = Hcom(host, "lead", "worker", *SENDERS)
        yield from latency(host, hcom)
        yield from throughput(host, hcom)
