"""Each command is timed as a whole process, installed from a wheel, with the daemon already
running. The baseline is a Python interpreter that starts and does nothing. Most of the time that
`rhizoctl` adds to that goes into importing `typing`, `re` and `json`. hcom is a compiled program.
"""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from tests.bench import Figure, Headline, amount, medians, sized, timed
from tests.bench._hcom import Hcom
from tests.support.host import Host, send
from tests.upgrade import released

TITLE = "Commands"
ROUNDS = sized(40)


@contextmanager
def installed_host():
    """A host that runs a wheel of this tree, as users do."""
    released.main()
    with tempfile.TemporaryDirectory() as folder, Host() as host:
        installation = released.Installation(Path(folder), "current")
        host.env |= installation.env(host)
        host.python = installation.programs / "python"
        yield host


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
    yield Figure("Starting Python to do nothing, median", bare, "ms")
    yield Figure("Running `hcom send`, median", theirs, "ms")
    yield Figure("Running `rhizoctl send`, median", ours[0], "ms")
    for name, took in zip(commands, ours, strict=True):
        label = f"Time to run `rhizoctl {name}`, relative to starting Python"
        yield Figure(label, took / bare, "times", 2.5)
    first = median(first_command() for _ in range(sized(5)))
    label = "Running a first command, which starts the daemon and Redis, median"
    yield Figure(label, first, "ms", 1500)
    yield Headline(
        9,
        "Time to send a message from the command line, as a whole process",
        amount(ours[0], "ms"),
        f"{amount(theirs, 'ms')} with hcom; {amount(bare, 'ms')} to start Python and do nothing",
    )
