"""What a whole `rhizoctl` process costs, with the daemon running and without."""

from functools import partial
from statistics import median

from tests.bench import Figure, medians, sized, timed
from tests.bench._hcom import Hcom
from tests.bench._installed import installed_host
from tests.support.host import Host, send

ROUNDS = sized(40)


def first_command():
    """In a new home, so that it starts the daemon and a new private server from PATH."""
    with Host() as host:
        return timed(lambda: host("open", "worker"))


def run():
    with installed_host() as host:
        host.env["RHIZO_AGENT_NAME"] = "worker"
        hcom, lead = Hcom(host, "lead", "worker"), host.agent("lead")
        host("open", "worker")
        question = send(lead, "worker", type="query")["id"]
        jobs = iter([lead.call("queue.add", queue="q", body="B")["id"] for _ in range(ROUNDS)])
        commands = {
            "send": partial(host, "send", "--to", "lead", "--subject", "S", "--body", "B"),
            "reply": partial(host, "reply", "--reply-to", question, "--body", "B"),
            "lock": partial(host, "lock", "file:a.py"),
            "unlock": partial(host, "unlock", "file:a.py"),
            "claim": partial(host, "claim", "q"),
            "ack": lambda: host("ack", "q", next(jobs)),
            "check-inbox": partial(host, "check-inbox"),
            "now --line": partial(host, "now", "--line"),
        }
        bare, theirs, *ours = medians(
            lambda: host.spawn(host.python, "-c", "").finish(),
            lambda: hcom.send("worker", "lead"),
            *commands.values(),
            rounds=ROUNDS,
        )
    yield Figure("Bare Python, whole process", bare, "ms")
    yield Figure("`hcom send`, whole process", theirs, "ms")
    yield Figure("`rhizoctl send`, whole process", ours[0], "ms")
    for name, took in zip(commands, ours, strict=True):
        yield Figure(f"`rhizoctl {name}`, against bare Python", took / bare, "times", 2.5)
    first = median(first_command() for _ in range(sized(5)))
    yield Figure("First command, with no daemon running", first, "ms", 1500)
