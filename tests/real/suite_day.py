"""The unattended day: twelve tasks, four vendors, much that goes wrong, and one question."""

import re
import threading
from collections import Counter, defaultdict, deque

from tests.real.dialects import TOKENS
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.attention import allow_answers, costs, needs
from tests.support.host import kill
from tests.support.terminal import Terminal

SETTINGS = """
gate.command = "test ! -e broken"
land.review = true
team.ann = { harness = "claude" }
team.bob = { harness = "codex", mode = "workspace-write", fallback = "pi" }
team.cleo = { harness = "opencode" }
team.dan = { harness = "pi" }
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
    "notes": "--depends-on killed",
    "release": "--depends-on docs,notes",
}
FRAME = re.compile(r"^- (?:From @|This is from the user).*?^- End of message (\S+)", re.M | re.S)


class Minds:
    """Agents that do as Rhizo's messages say, and know nothing else."""

    def __init__(self, folder):
        self.folder, self.seen, self.lock = folder, set(), threading.Lock()
        self.steps, self.task, self.is_resting = defaultdict(deque), {}, defaultdict(lambda: True)
        self.requests, self.has_rejected = Counter(), False

    def of(self, harness):
        def mind(request):
            with self.lock:
                return self._answer(harness, request.text)

        return mind

    def _answer(self, harness, text):
        name = re.search(r"You are '(\w+)' in project", text)[1]
        if self.task.get(name) == "quota" and harness.name == "codex":
            self.requests["refused at the limit"] += 1
            return harness.quota_error(3600)
        steps = self.steps[name]
        if "You take over from" in text and (name, "brief") not in self.seen:
            self.seen.add((name, "brief"))
            steps.clear()
            steps += self._work(harness, name, re.search(r"You hold task '(\S+)'", text)[1])
        for frame in FRAME.finditer(text):
            if frame[1] not in self.seen:
                self.seen.add(frame[1])
                steps += self._react(harness, name, frame[0])
        kind = "work" if steps else "for nothing" if self.is_resting[name] else "to end a turn"
        self.requests[kind] += 1
        self.is_resting[name] = not steps
        return steps.popleft() if steps else "Done."

    def _react(self, harness, name, message):
        if found := re.search(r"Task '(\S+)' is claimed for you", message):
            return self._work(harness, name, found[1])
        if found := re.search(r"land approve (\w+)", message):
            if "sloppy" in message and not self.has_rejected:
                self.has_rejected = True
                return [_land(harness, action="reject", id=found[1], body="Tidy it")]
            return [_land(harness, action="approve", id=found[1])]
        mends = {
            "conflicts with main": "git merge -X ours main",
            "Fix this, commit": "git rm broken; git commit -m Mend",
            "Tidy it": "git commit --allow-empty -m Tidy",
        }
        mend = next((script for sign, script in mends.items() if sign in message), None)
        return [harness.shell(mend), _land(harness, task=self.task[name])] if mend else []

    def _work(self, harness, name, task):
        self.task[name], marks = task, self.folder
        both = f"[ -e {marks}/clash-1 -a -e {marks}/clash-2 ]"
        hang = f"touch draft; echo {name} > {marks}/victim; sleep 600"
        script = {
            "clash": f"echo {name} > shared; touch {marks}/{task}; until {both}; do sleep .1; done",
            "red": "touch broken",
            "killed": f"[ -e draft ] || {{ {hang}; }}",
        }.get(task.partition("-")[0], "true")
        commit = harness.shell(f"{script}; touch {task}.done; git add -A; git commit -m {task}")
        asks = [harness.shell("touch allowed")] if task == "asks" else []
        return [*asks, commit, _land(harness, task=task)]


def _land(harness, **arguments):
    if harness.name == "codex":  # whose sandbox keeps commands from the daemon
        return harness.tool("land", **arguments)
    if action := arguments.get("action"):
        reason = f" --body '{arguments['body']}'" if "body" in arguments else ""
        return harness.shell(f"rhizoctl land {action} {arguments['id']}{reason}")
    return harness.shell(f"rhizoctl land --task {arguments['task']} --no-wait")


def test_the_unattended_day(real, own, request):
    harnesses = list(map(real, ("claude", "codex", "opencode2", "pi")))
    permissions = {"allow": ["Bash"], "ask": ["Bash(touch allowed)"], "defaultMode": "default"}
    harnesses[0].amend(".claude/settings.json", permissions=permissions)
    allow_answers(own)
    team, minds, person = Team(own, harnesses, SETTINGS), Minds(own.folder), Terminal(own)
    request.addfinalizer(lambda: print(screens(own), own("now").out, own("stop", "--all").out))
    for harness in harnesses:
        harness.model.mind = minds.of(harness)

    for task, options in TASKS.items():
        person(f"rhizoctl task create {task} 'Do {task}' {options}")
    team("spawn", "--team")

    happened, victim = set(), own.folder / "victim"

    def is_over():
        states = {task["id"]: task["state"] for task in own.call("task.list")}
        for item in needs(own, "permission"):
            # Claude Code may show that it waits before its hook has said what for.
            assert "touch allowed" in item["text"] or "is open in its window" in item["text"]
            if "touch allowed" in item["text"] and "answered" not in happened:
                happened.add("answered")
                person(f"rhizoctl answer {item['id']} --allow")
        if states["restart"] != "BLOCKED" and "restart" not in happened:
            happened.add("restart")
            own("daemon", "restart")
        if victim.exists() and victim.read_text() and "kill" not in happened:
            happened.add("kill")
            kill(team.pid_of(victim.read_text().strip()))
        assert not needs(own, "stalled"), needs(own)
        return set(states.values()) == {"COMPLETED"} or threading.Event().wait(0.2)

    until(is_over, "all twelve to land", timeout=420)
    assert happened == {"answered", "restart", "kill"}
    landings = Counter(each["state"] for each in own.call("land.list"))
    assert landings == {"landed": 12, "conflict": 1, "failed": 1, "rejected": 1}
    files = set(team.git("ls-files").split())
    assert files >= {f"{task}.done" for task in TASKS} | {"allowed", "draft"}
    for tip in team.git("reflog", "--format=%H", "main").split():
        assert not team.git("ls-tree", tip, "broken"), "main was red"
    assert harnesses[3].model.saw("You take over from 'bob'")
    print(f"Model requests: {dict(minds.requests)}")
    assert minds.requests["for nothing"] <= 2

    # Turns between tasks, as for reviews, are charged to none.
    charged = [(each["seconds"], each["tokens"]) for each in costs(own).values()]
    print(f"Seconds and tokens: {charged}")
    assert len(charged) == 12 and all(seconds and tokens for seconds, tokens in charged)
    answers = sum(len(each.model.requests) + each.model.side_requests for each in harnesses)
    assert sum(tokens for _, tokens in charged) <= TOKENS * answers
