"""A real unattended worker over many tasks: new conversations, rework, crashes and a reboot."""

import json
import os
import signal
from collections import Counter

import pytest

from tests.real.minds import Minds, commit
from tests.real.model import Reply
from tests.real.team import Team, screens
from tests.real.waiting import repeat_until, until
from tests.support.attention import needs
from tests.support.host import has_ended, kill, send
from tests.support.marks import full_only
from tests.support.reboot import reboot, tmux_server

HARNESSES = ["claude", "pi", *full_only("codex", "opencode2")]
TASKS = int(os.environ.get("RHIZO_TEST_TASKS", 3))
"""The figures in docs/benchmarks.md are for 13."""
HANG = "echo begun >> draft; [ $(wc -l < draft) -gt 3 ] || sleep 600"


@pytest.fixture
def team_of(real, own):
    def make(name, minds, settings=""):
        member = f'team.ann = {{ harness = "{name.rstrip("2")}", mode = "unattended" }}\n'
        team = Team(own, [harness := real(name)], member + settings, grants_nothing=True)
        harness.model.mind = minds.of(harness)
        return team, harness

    yield make
    print(screens(own), own("now").out, own("stop", "--all").out)


def stages(own):
    return {task["id"]: task["stage"] for task in own.call("task.list")}


class Steady(Minds):
    def work(self, harness, name, task):
        if task == "long":
            return [commit(harness, task, HANG), harness.tool("land", task=task)]
        return ["That is the answer."]


@pytest.mark.parametrize("name", HARNESSES)
def test_tasks_do_not_pile_up_and_a_task_outlives_three_kills(team_of, own, name):
    team, harness = team_of(name, minds := Steady())
    lead, letters = own.agent("lead", owner=own.owner()), set()
    for number in range(1, TASKS + 1):
        lead.call("task.create", id=f"t{number:02}", spec="Answer.", no_commit=True)
    team("spawn", "--team")

    def is_done():
        done = Counter(stages(own).values())["completed"]
        if 0 < done < TASKS - 1 and own.row("ann")["condition"] == "paused" and done not in letters:
            letters.add(done)
            send(lead, "ann", f"Letter number {done}.")
        return done == TASKS

    until(is_done, "the tasks", timeout=400)
    sizes = {task: len(json.dumps(each.body)) for task, each in minds.first_requests.items()}
    print(f"First requests: {sizes}")
    assert sizes[f"t{TASKS:02}"] <= 1.1 * sizes["t01"]
    last_requests = {
        task: [each for each in harness.model.requests if f"'{task}' is claimed" in each.text][-1]
        for task in sizes
    }
    assert all(each.text.count("is claimed for you") == 1 for each in last_requests.values())
    everything = "".join(each.text for each in last_requests.values())
    assert letters and all(everything.count(f"Letter number {n}.") == 1 for n in letters)

    def await_command(count):
        draft = team.worktree("ann") / "draft"
        until(lambda: draft.exists() and draft.read_text().count("begun") == count, timeout=120)

    own.call("task.create", id="long")
    await_command(1)
    kill(team.pid_of("ann"))
    await_command(2)
    tmux_server(own).kill()
    await_command(3)
    reboot(own)
    own("now")
    until(lambda: any("spawn --team" in each["text"] for each in needs(own, "stalled")))
    team("spawn", "--team")
    until(lambda: stages(own)["long"] == "completed", "it to land", timeout=120)
    assert team.read("draft").count("begun") == 4 and not needs(own, "stalled")
    assert harness.model.requests[-1].text.count("You were started again") == 3, "it was resumed"

    # A polite kill is a crash too. Only the person's own keys end it for good.
    team.await_idle("ann")
    kill(old := team.pid_of("ann"), signal.SIGTERM)
    until(lambda: any(each["pid"] != old for each in own.call("harness.sessions")), "a restart")
    team.await_idle("ann")
    server = tmux_server(own)
    keys = f"tmux -S {own.home.run}/tmux-* send-keys C-d C-d"
    repeat_until(lambda: own.shell(keys, None), lambda: has_ended(server.pid), "it to quit", 3)
    assert not needs(own, "stalled")


class Revising(Minds):
    mends = {"Tidy it": "echo tidy > first.done && git commit -qam Tidy"}

    def work(self, harness, name, task):
        wait = "until [ -e go.ok ]; do sleep 0.1; done" if task == "second" else "true"
        return [commit(harness, task, wait), harness.tool("land", task=task)]


def test_an_author_goes_on_during_review_and_returns_to_its_conversation(team_of, own):
    team, harness = team_of("claude", minds := Revising(), 'land.review = "human"')
    team.commit({".gitignore": "*.ok\n"})
    own.call("task.create", id="first")
    own.call("task.create", id="second")
    own.call("task.create", id="after", depends_on=["first"])
    team("spawn", "--team")
    expected = {"first": "in_review", "second": "working", "after": "blocked"}
    until(lambda: stages(own) == expected and "second" in minds.first_requests, "the second task")

    own.call("task.create", id="urgent", priority=0)
    own("land", "reject", own.call("task.get", id="first")["landing"], "--body", "Tidy it")
    until(lambda: stages(own)["first"] == "ready")
    (team.worktree("ann") / "go.ok").touch()
    rework = harness.model.await_text("Tidy it").text
    assert "'second' is claimed" not in rework and rework.count("'first' is claimed") == 2
    assert "urgent" not in minds.first_requests, "a task that comes back goes first"

    def approve_all():
        for each in own.call("land.list"):
            if each["state"] == "in_review":
                own("land", "approve", each["id"])
        return set(stages(own).values()) == {"completed"}

    until(approve_all, "all four to land", timeout=120)
    assert "has landed" not in minds.first_requests["after"].text, "old news is left out"
    assert team.read("first.done") == "tidy\n"
    assert own.call("task.get", id="first")["branch"] == "rhizo/ann-first"
    seconds = [each["commit"] for each in own.call("land.list") if each["task"] == "second"]
    assert [team.git("ls-tree", each, "first.done") for each in seconds] == [""]


def test_a_confined_harness_goes_on_after_the_daemon_was_away(team_of, own):
    """OpenCode runs in a sandbox as a whole, and so cannot start the daemon."""
    team, harness = team_of("opencode2", Minds())
    harness.model.mind = lambda request: "Done."
    ending, landing = Reply("That is all."), Reply(harness.tool("land", task="orders"))
    harness.model.script(commit(harness, "orders"), ending, landing)
    own.call("task.create", id="orders")
    team("spawn", "--team")

    # It is reminded of its task only if the daemon learns that the first turn has ended.
    for reply, shown in ((ending, "That is all."), (landing, "rhizo.land")):
        reply.await_start()
        own("daemon", "stop")
        reply.release()
        until(lambda shown=shown: shown in screens(own), "the harness to go on")
        own("daemon", "start")
    until(lambda: stages(own) == {"orders": "completed"}, "its task to land")
