"""A restless day. After each step the agent is still woken once, and still denied a locked file."""

import json

import pytest

from tests.real.agent import Agent
from tests.real.harnesses import KEY, WAKEABLE
from tests.real.model import Fail, Reply
from tests.real.waiting import until
from tests.support.host import send

SCRIPTED = {
    "claude": "claude -p",
    "codex": "codex exec --dangerously-bypass-hook-trust",
    "opencode1": "opencode run",
    "opencode2": "opencode run",
    "pi": "pi -p",
}
GIT = "git -c user.name=Tester -c user.email=tester@example.com"


class Day:
    """One agent, whose window is in a linked worktree, and `lead`, who holds a lock."""

    def __init__(self, real, host, name):
        self.host, self.main = host, host.cwd
        host.shell(f"git init -q && {GIT} commit -qm Start --allow-empty")
        host.shell("git worktree add -q ../lane && mkdir ../lane/sub")
        self.lead = host.agent("lead", owner=host.owner())
        self.lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
        host.cwd = host.folder / "lane"
        self.harness = real(name).install()
        self.model = self.harness.model
        if name == "pi":  # or it finds so short a conversation not worth compacting
            self.harness.amend(".pi/agent/settings.json", compaction={"keepRecentTokens": 1})
        if name == "codex":  # whose sandbox would keep a nested run from the model
            settings = host.folder / ".codex/config.toml"
            settings.write_text(f'sandbox_mode = "danger-full-access"\n{settings.read_text()}')
        if name.startswith("opencode"):
            outside = {"external_directory": "allow"}
            self.harness.amend(".config/opencode/opencode.json", permission=outside)
        self.agent = Agent(self.harness, self.harness.open())
        self.name = self.agent.name

    def check(self, step):
        asked, body = len(self.model.requests), f"Mail after {step}."
        self.model.script(self.harness.write(f"{self.host.cwd}/taken.txt", "mine"), "Over.")
        self.agent.await_settled(send(self.lead, self.name, body))
        assert len(self.model.requests) == asked + 2, step
        woken, denied = (request.text for request in self.model.requests[asked:])
        assert woken.count(body) == 1, step
        assert denied.count("is locked by lead") == woken.count("is locked by lead") + 1, step
        assert not (self.host.cwd / "taken.txt").exists(), step

    def do(self, *steps):
        self.model.script(*steps)
        self.agent.await_settled(send(self.lead, self.name, "Go on."))

    def sessions(self):
        return {row["agent"] for row in self.host.call("harness.sessions")}

    def start(self):
        self.agent.await_tools(self.lead)

    def change_folder(self):
        self.do(self.harness.shell("cd sub && ls"))

    def compact(self):
        usual, self.model.mind = self.model.mind, lambda request: "## Objective\n- Read mail"
        self.agent.window.compact("[Cc]ompacted|Compaction ·")
        until(lambda: "esc interrupt" not in self.agent.window.screen, "its end")
        self.agent.await_state("IDLE")
        self.model.mind = usual

    def start_a_nested_run(self):
        env = f"PATH={self.harness.env['PATH']} MODEL_KEY={KEY}"  # Codex passes on neither
        run = f"{SCRIPTED[self.harness.name]} 'Write a commit message'"
        command = f"{env} {run} </dev/null >said.txt"
        self.model.script(self.harness.shell(command), answer := Reply("Fix the totals"))
        sent = send(self.lead, self.name, "Commit it.")
        answer.await_start()
        reached = self.lead.call("mail.broadcast", subject="All", body="News", type="status")
        answer.release()
        self.agent.await_settled(sent)
        (said,) = self.host.cwd.rglob("said.txt")
        assert said.read_text().strip() == "Fix the totals"
        assert reached["recipients"] == [self.name]

    def resume(self):
        (row,) = [r for r in self.host.call("harness.sessions") if r["agent"] == self.name]
        kind, _, session_id = row["session"].partition(":")
        self.agent.window.close()
        if self.harness.name != "codex":  # whose thread stays loaded for a minute
            until(lambda: self.name not in self.sessions(), "the session to end")
        self.agent.window = self.harness.open(
            *["resume", session_id] if kind == "codex" else ["--continue"]
        )
        until(lambda: self.name in self.sessions(), "the session to return")

    def meet_an_api_error(self):
        self.model.failing = Fail(400, "invalid_request_error")
        sent = send(self.lead, self.name, "This turn fails.")
        self.model.await_text("This turn fails.")
        self.agent.await_state("IDLE")
        assert self.host.state_of(sent["id"]) != "settled"
        self.model.failing = None
        self.agent.window.enter("Try again")
        self.agent.await_settled(sent)

    def lose_its_worktree(self):
        self.host.cwd, lane = self.main, self.host.cwd
        self.do(self.harness.shell(f"cd {self.main}"))
        self.host.shell(f"git worktree remove --force {lane}")


STEPS = (
    Day.start,
    Day.change_folder,
    Day.compact,
    Day.start_a_nested_run,
    Day.resume,
    Day.meet_an_api_error,
    Day.lose_its_worktree,
)


@pytest.mark.parametrize("name", WAKEABLE)
def test_a_restless_day(real, own, name):
    day = Day(real, own, name)
    for step in STEPS:
        print(step.__name__)
        step(day)
        day.check(step.__name__)


def test_a_scripted_run_that_continues_a_windows_session_leaves_it_alone(real, own):
    day = Day(real, own, "claude")
    day.start()
    day.do(day.harness.shell("rhizoctl lock deploy 3600"))
    day.model.script("Hello.")
    assert day.harness.run("claude", "-p", "--continue", "hi", stdin=b"").text == "Hello."
    day.check("a run beside it")
    assert day.name in {lock["holder"] for lock in day.lead.call("lock.list")}


def test_codex_is_woken_behind_an_ide(real, own):
    def call(method, **params):
        server.stdin.write(json.dumps({"id": method, "method": method, "params": params}).encode())
        server.stdin.write(b"\n")
        server.stdin.flush()
        return next(line for line in iter(server.next_json, None) if line.get("id") == method)

    codex = real("codex").install()
    codex.open("--no-daemon").close()  # to trust the hooks
    server = own.spawn("codex", "app-server", env=codex.env)
    call("initialize", clientInfo={"name": "an-ide", "version": "1"})
    thread = call("thread/start", cwd=str(own.cwd))["result"]["thread"]["id"]
    call("turn/start", threadId=thread, input=[{"type": "text", "text": "Begin"}])
    codex.model.await_text("Begin")
    agent = Agent(codex, None)
    agent.await_state("IDLE")
    agent.await_settled(send(own.agent("lead"), agent.name, "Through the queue"))
    assert codex.model.requests[-1].text.count("Through the queue") == 1
