"""The harnesses are the real programs, with a scripted model, and the clock stops at a harness's
first request to that model. The baseline is the same harness, started directly in tmux. Rhizo's
hooks are installed in both cases.

An unattended agent gets a new harness process for each task. That is timed from the creation of the
task, so it covers handing the task out, ending the old process, checking out a new branch and
starting the harness. The repository is small and has no `worktree.setup`, so your own project's
install comes on top.
"""

import statistics
import time
from functools import partial

from tests.bench import Figure, Headline, amount, sized
from tests.bench._offline import measured_offline, title
from tests.real.harnesses import BY_NAME
from tests.real.team import Team
from tests.real.window import Window
from tests.support.host import Host, until

TITLE = "Starting an agent, and its next task"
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


def measure(name):
    """Seconds until the first request: of the bare harness, of `spawn`, and of a next task."""
    command = BARE[name]
    with Host() as host, BY_NAME[name](host) as harness:
        team, samples = Team(host, [harness]), []
        for number in range(sized(5) + 1):
            spawn = partial(team, "spawn", command[0], f"agent-{number}", "--prompt=Go")
            spawned, _ = until_asked(harness.model, spawn)
            team("stop", "--all")
            bare, window = until_asked(harness.model, partial(Window, host, command, harness.env))
            window.close()
            samples.append((bare, spawned))
        bare, spawned = map(statistics.median, zip(*samples[1:], strict=True))
        return bare, spawned, between_tasks(team, harness)


def run():
    for name in BARE:
        bare, spawned, next_task = measured_offline(__name__, name)
        harness = title(name)
        label = f"From starting {harness} without `spawn` to its first model request, median"
        yield Figure(label, bare, "s")
        label = f"Time that `spawn` adds to the start of {harness}"
        yield Figure(label, spawned - bare, "s", at_most=1)
        label = f"Time that moving to the next task adds to the start of {harness}"
        yield Figure(label, next_task - bare, "s", at_most=1)
        if name == "claude":
            baseline = f"{amount(bare, 's')} when you start Claude Code directly"
            label = "Time from `rhizoctl spawn` to Claude Code's first model request"
            yield Headline(5, label, amount(spawned, "s"), baseline)
            label = "Time from a new task to an unattended Claude Code's first model request for it"
            yield Headline(6, label, amount(next_task, "s"), baseline)
