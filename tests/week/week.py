"""What happens in the week, in order. Each mishap comes at a point where the model is held."""

import time

from tests.real.waiting import until
from tests.support.attention import needs
from tests.support.host import kill
from tests.week import plan

TEAM = ("claude-1", "codex-1", "opencode-1", "pi-1")
ALL_DONE = "The task board is finished"
"""The one notice that the person may get. It asks for nothing."""
STEP_TIMEOUT = 900
"""Seconds. Rhizo looks at the upstream once a minute, and a step may need several looks."""


class Week:
    def __init__(self, person, colleague, mind, service, *, pull_requests):
        self.person, self.colleague, self.mind, self.service = person, colleague, mind, service
        self.host, self.pull_requests = person.host, pull_requests
        self.trunk = "origin/main" if pull_requests else "main"
        self.colleagues_files = set()
        self._began = time.monotonic()

    @property
    def seconds(self):
        return round(time.monotonic() - self._began)

    def run(self):
        self._start_the_team()
        self._let_a_colleague_push()
        self._kill_an_agent()
        squashed = self._restart_the_machine()
        self._await(lambda: self._trunk_has(squashed), "the squash to come in")
        self.mind.before_work["last"].end()
        self._await(self._is_all_completed, "every task to be completed")
        self._await(self._is_all_measured, "the last turn to end, and its landing to be measured")

    def _start_the_team(self):
        options = " --pull-requests" if self.pull_requests else ""
        self.person.answers_dialogs(self.person.types(f"rhizoctl init --yes{options}"))
        (self.host.folder / "plan.md").write_text(plan.markdown())
        self.person.types("rhizoctl task import ~/plan.md")
        self.person.types("rhizoctl spawn --team")

    def _let_a_colleague_push(self):
        pushed, self.colleagues_files = self.colleague.adds_dependency()
        first = {task: self.mind.before_work[task] for task in plan.FIRST}
        self._await(
            lambda: all(e.is_reached() for e in first.values()), "each agent to have a task"
        )
        first["exported"].end()
        first["plain"].end()
        self._await(lambda: self._trunk_has(pushed), "the colleague's push to come in")
        first["patient"].end()
        self._await(lambda: self._task("exported")["stage"] == "completed", "a task to land")
        first["clashing"].end()

    def _kill_an_agent(self):
        self._await(self.mind.half_way["killed"].is_reached, "a task to be half done")
        owner = self._task("killed")["owner"]
        self.mind.interrupted.add("killed")
        kill(next(s["pid"] for s in self.host.call("harness.sessions") if s["agent"] == owner))

    def _restart_the_machine(self):
        """Return the commit that the colleague makes meanwhile, by squashing all that has landed.

        Where each task has a pull request, they have been squashing those all along.
        """
        self._await(self.service.hang.is_reached, "a landing to be in the gate")
        self._await(self.mind.half_way["drafted"].is_reached, "another task to be half done")
        self._await(lambda: self._busy() == [self._task("drafted")["owner"]], "the others to rest")
        self.person.restarts_the_machine()
        self.mind.interrupted.add("drafted")
        squashed = self.person.git("rev-parse", self.trunk)
        if not self.pull_requests:
            squashed = self.colleague.squashes(self.person.path)
        self.person.types("rhizoctl spawn --team")
        return squashed

    def _task(self, task):
        return self.host.call("task.get", id=task)

    def _busy(self):
        return [name for name in TEAM if self.host.row(name)["condition"] != "idle"]

    def _trunk_has(self, commit):
        return self.person.git("merge-base", commit, self.trunk, check=False) == commit

    def _is_all_completed(self):
        return all(task["stage"] == "completed" for task in self.host.call("task.list"))

    def _is_all_measured(self):
        landed = self.host.call("overview.report")["landed"]
        return not self._busy() and all(each["size"] for each in landed)

    def _await(self, condition, what):
        """Wait, and fail as soon as the person is needed or an agent's script has failed."""

        def look():
            assert not (items := [i for i in needs(self.host) if ALL_DONE not in i["text"]]), items
            for run in tuple(self.mind.runs):
                assert run.exit_code == 0, f"{run.task} in {run.harness}:\n{run.output}"
            if self.pull_requests:
                self.colleague.merges_pull_requests()
            return condition() or time.sleep(0.4)

        until(look, what, STEP_TIMEOUT)
        print(f"{self.seconds} s: waited for {what}")
