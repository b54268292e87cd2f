"""The scripted model of the week. Like a real one, it takes its next step from the conversation."""

import re
from dataclasses import dataclass

from tests.real.dialects import Call
from tests.week.mishaps import Pause
from tests.week.plan import FIRST, INTERRUPTED

ASSIGNMENT = re.compile(r"Task '(\S+)' is claimed for you")
SETBACK = re.compile(r"land_\w+ (?:failed|conflicts with|came back from its pull request)")
SCRIPT_END = re.compile(r"The (\w+) script ended with (\d+)")
STILL_RUNNING = re.compile(r"Process running with session ID (\d+)")
"""Codex's answer to a command that takes over 30 seconds."""


@dataclass(frozen=True)
class Run:
    """A script that an agent has run in its sandbox."""

    task: str
    harness: str
    kind: str
    exit_code: int
    output: str


class Mind:
    def __init__(self, scripts):
        self._scripts = scripts
        self.runs = set()
        self.before_work = {task: Pause() for task in (*FIRST, "last")}
        self.half_way = {task: Pause() for task in INTERRUPTED}
        """These do not end, since the agent that waits there is killed."""
        self.interrupted = set()

    def end_pauses(self):
        for pause in (*self.before_work.values(), *self.half_way.values()):
            pause.end()

    def answer(self, harness, request):
        text = request.text
        if not (assignments := list(ASSIGNMENT.finditer(text))):
            return "Done."
        task, setbacks = assignments[-1][1], list(SETBACK.finditer(text))
        since_order = text[max(each.end() for each in assignments + setbacks) :]
        ended = self._note_runs(task, harness, since_order)
        if any(ended.values()) or "Submitted commit" in since_order:
            return "Done."
        if ended.keys() - {"draft", "rebase"}:
            return harness.tool("land", task=task)
        if "rebase" in ended and "Setup has run" not in since_order:
            return harness.tool("land", action="setup")
        if running := STILL_RUNNING.findall(SCRIPT_END.split(since_order)[-1]):
            return Call("write_stdin", {"session_id": int(running[-1]), "yield_time_ms": 30_000})
        kind, script = self._next_script(task, bool(setbacks), ended)
        return harness.shell(f'(set -e\n{script}) 2>&1\necho "The {kind} script ended with $?"')

    def _note_runs(self, task, harness, text):
        """Record the scripts that have ended in `text`. Return their exit codes, by kind."""
        ends = list(SCRIPT_END.finditer(text))
        self.runs |= {Run(task, harness.name, e[1], int(e[2]), text[: e.end()]) for e in ends}
        return {each[1]: int(each[2]) for each in ends}

    def _next_script(self, task, came_back, ended):
        if task in self.before_work:
            self.before_work[task].wait()
        if came_back and "rebase" not in ended:
            return "rebase", self._scripts.rebase()
        if came_back:
            return "mending", self._scripts.mend(task)
        if task == "careless":
            return "untested", self._scripts.with_bug(task)
        if task not in INTERRUPTED:
            return "whole", self._scripts.draft(task) + self._scripts.finish(task)
        if task not in self.interrupted:
            if "draft" not in ended:
                return "draft", self._scripts.draft(task)
            self.half_way[task].wait()
        return "finishing", self._scripts.finish(task)
