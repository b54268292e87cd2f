"""What a whole `rhizoctl` process costs, with the daemon running and without."""

import sys
from statistics import median

from tests.bench import Figure, medians, sized, timed
from tests.bench._hcom import Hcom
from tests.support.host import Host

MINIMAL_TYPER = "import typer\ndef main(to: str = ''): print(to)\ntyper.run(main)"


def first_command():
    """In a new home, so that it starts the daemon and a new private server from PATH."""
    with Host() as host:
        return timed(lambda: host("open", "worker"))


def run():
    with Host() as host:
        hcom = Hcom(host, "lead", "worker")
        host("open", "worker")
        ours, minimal, theirs = medians(
            lambda: host("send", "--to", "worker", "--subject", "S", "--body", "B"),
            lambda: host.spawn(sys.executable, "-c", MINIMAL_TYPER, "--to", "x").finish(),
            lambda: hcom.send("worker", "lead"),
            rounds=sized(40),
        )
    yield Figure("`rhizoctl send`, whole process", ours, "ms")
    yield Figure("The same, against a minimal typer program", ours / minimal, "times", 1.25)
    yield Figure("The same, against `hcom send`", ours / theirs, "times")
    first = median(first_command() for _ in range(sized(5)))
    yield Figure("First command, with no daemon running", first, "ms", 1500)
