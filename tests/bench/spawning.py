"""`spawn` beside the bare harness in tmux, and the change from one task to the next.

Use `tests/real/offline`.
"""

import statistics
import time
from functools import partial

from tests.bench import Figure, sized
from tests.real.harnesses import BY_NAME
from tests.real.team import Team
from tests.real.window import Window
from tests.support.host import Host, until

BARE = {
    "claude": ("claude", "Go"),
    "codex": ("codex", "--no-daemon", "Go"),
    "opencode2": ("opencode", "--standalone", "--prompt=Go"),
    "pi": ("pi", "Go"),
}


def until_asked(model, start):
    model.requests.clear()
    began, started = time.monotonic(), start()
    return until(lambda: model.requests)[0].at - began, started


def between_tasks(team, harness):
    """Seconds from a task's creation to its first request, for an idle unattended agent.

    That covers dispatch, ending the old harness, a branch with new code, and the new harness.
    """
    host, samples = team.host, []
    team("spawn", harness.name.rstrip("2"), "ann", "--mode=unattended", "--prompt=Go")
    for number in range(sized(5) + 1):
        team.await_idle("ann")
        team.commit({"shared": f"{number}\n"})
        create = partial(host.call, "task.create", id=f"t{number}", no_commit=True)
        samples.append(until_asked(harness.model, create)[0])
        until(lambda n=number: host.call("task.get", id=f"t{n}")["stage"] == "completed")
    team("stop", "--all")
    return statistics.median(samples[1:])


def run():
    for name, command in BARE.items():
        with Host() as host, BY_NAME[name](host) as harness:
            team, samples = Team(host, [harness]), []
            for number in range(sized(5) + 1):
                spawn = ("spawn", command[0], f"agent-{number}", "--prompt=Go")
                spawned, _ = until_asked(harness.model, lambda s=spawn, t=team: t(*s))
                team("stop", "--all")
                bare, window = until_asked(
                    harness.model, lambda c=command, h=harness: Window(h.host, c, h.env)
                )
                window.close()
                samples.append((spawned, bare))
            spawned, bare = map(statistics.median, zip(*samples[1:], strict=True))
            yield Figure(f"{name}, bare, from its start to its first request, median", bare, "s")
            yield Figure("What `spawn` adds", spawned - bare, "s", at_most=1)
            added = between_tasks(team, harness) - bare
            yield Figure("What going to the next task adds", added, "s", at_most=1)
