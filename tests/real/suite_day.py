"""The unattended day: twelve tasks, four vendors in sandboxes, and much that goes wrong.

The user has granted nothing. Their whole part is one answer, and `spawn --team` after a reboot.
"""

import threading
from collections import Counter

from tests.real.dialects import TOKENS
from tests.real.minds import Minds, commit
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.attention import costs, needs
from tests.support.host import kill
from tests.support.reboot import reboot
from tests.support.terminal import Terminal

SETTINGS = """
gate.command = "test ! -e broken"
land.review = true
team.ann = { harness = "claude", mode = "unattended" }
team.bob = { harness = "codex", mode = "unattended", fallback = "pi" }
team.cleo = { harness = "opencode", mode = "unattended" }
team.dan = { harness = "pi", mode = "unattended" }
"""
TASKS = {
    "clash-1": "--target ann",
    "clash-2": "--target cleo",
    "sandboxed": "--target bob",
    "red": "",
    "sloppy": "--depends-on red",
    "quota": "--target bob --depends-on sandboxed",
    "asks": "--target ann --depends-on clash-1",
    "restart": "--depends-on sloppy,clash-2,asks",
    "killed": "--depends-on quota,asks,restart",
    "docs": "--depends-on killed",
    "reboot": "--depends-on docs",
    "release": "--depends-on reboot",
}
HANG = "[ -e {0}.draft ] || {{ touch {0}.draft; sleep 600; }}"


class Day(Minds):
    mends = {
        "conflicts with main": "git rebase -X theirs main 2>&1 | tail -1",
        "Fix this, commit": "git rm -q broken && git commit -qm Mend",
        "Tidy it": "echo tidy >> sloppy.done; git commit -qam Tidy",
        "Use tabs": "true",
    }

    def __init__(self):
        super().__init__()
        self._both_began, self._has_rejected = threading.Barrier(2), False
        self.daemon_restarted = threading.Event()

    def work(self, harness, name, task):
        script = {
            "clash": f"echo {name} > shared",
            "red": "touch broken",
            "killed": HANG.format(task),
            "reboot": HANG.format(task),
        }.get(task.partition("-")[0], "true")
        first, last = commit(harness, task, script), harness.tool("land", task=task)
        if task.startswith("clash"):
            return [lambda: (self._both_began.wait(), first)[1], last]
        if task == "restart":  # or it may be over between two looks at the board
            return [lambda: (self.daemon_restarted.wait(), first)[1], last]
        return [first, "Tabs or spaces?" if task == "asks" else last]

    def review(self, harness, landing, message):
        if "sloppy" in message and not self._has_rejected:
            self._has_rejected = True
            return harness.tool("land", action="reject", id=landing, body="Tidy it")
        return super().review(harness, landing, message)

    def failure(self, harness, name):
        is_used_up = self.task.get(name) == "quota" and harness.name == "codex"
        return harness.quota_error(3600) if is_used_up else None


def test_the_unattended_day(real, own, request):
    harnesses = list(map(real, ("claude", "codex", "opencode2", "pi")))
    team, minds, person = Team(own, harnesses, SETTINGS, grants_nothing=True), Day(), Terminal(own)
    request.addfinalizer(lambda: print(screens(own), own("now").out, own("stop", "--all").out))
    for harness in harnesses:
        harness.model.mind = minds.of(harness)

    for task, options in TASKS.items():
        person(f"rhizoctl task create {task} 'Do {task}' {options}")
    team("spawn", "--team")
    happened = set()

    def is_time_for(event, condition):
        is_time = condition and event not in happened
        happened.update([event] if is_time else [])
        return is_time

    def is_over():
        tasks = {task["id"]: task for task in own.call("task.list")}

        def hangs(task):
            return (team.worktree(tasks[task]["owner"]) / f"{task}.draft").exists()

        assert not needs(own, "permission") and not needs(own, "stalled"), needs(own)
        if is_time_for("answer", questions := needs(own, "question")):
            person(f"rhizoctl answer {questions[0]['id']} 'Use tabs'")
        if is_time_for("restart", tasks["restart"]["stage"] == "working"):
            own("daemon", "restart")
            minds.daemon_restarted.set()
        if is_time_for("kill", hangs("killed")):
            kill(team.pid_of(tasks["killed"]["owner"]))
        if is_time_for("reboot", hangs("reboot")):
            reboot(own)
            team("spawn", "--team")
        is_done = all(task["stage"] == "completed" for task in tasks.values())
        return is_done or threading.Event().wait(0.2)

    until(is_over, "all twelve to land", timeout=600)
    assert happened == {"answer", "restart", "kill", "reboot"}
    landings = Counter(each["state"] for each in own.call("land.list"))
    assert landings == {"landed": 12, "conflict": 1, "failed": 1, "rejected": 1}
    files = set(team.git("ls-files").split())
    assert files >= {f"{task}.done" for task in TASKS} | {"killed.draft", "reboot.draft"}
    for tip in team.git("reflog", "--format=%H", "main").split():
        assert not team.git("ls-tree", tip, "broken"), "main was red"
    assert "your sandbox" in harnesses[3].model.saw("You take over from 'bob'").text
    print(f"Model requests: {dict(minds.requests)}")
    assert minds.requests["for nothing"] <= 2

    # Turns between tasks, as for reviews, are charged to none.
    charged = [(each["seconds"], each["tokens"]) for each in costs(own).values()]
    print(f"Seconds and tokens: {charged}")
    assert len(charged) == 12 and all(seconds and tokens for seconds, tokens in charged)
    answers = sum(len(each.model.requests) + each.model.side_requests for each in harnesses)
    assert sum(tokens for _, tokens in charged) <= TOKENS * answers
