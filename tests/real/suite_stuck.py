"""Agents that are stuck do not look well."""

import time

import pytest

from tests.real.agent import Agent
from tests.real.dialects import TOKENS, Call
from tests.real.harnesses import WAKEABLE
from tests.real.model import Fail, Reply
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.attention import await_item, await_nothing, tokens_of
from tests.support.host import has_ended, send

MODES = {"codex": ("--mode", "workspace-write"), "opencode": ("--mode", "auto")}


@pytest.fixture
def team(real, own):
    yield lambda name: Team(own, [real(name)])
    print(screens(own))
    own("stop", "--all")


@pytest.mark.parametrize("name", WAKEABLE)
def test_a_spawned_agent_in_a_loop_is_shown_and_then_stopped(team, own, name):
    rhizo = team(name)
    ((kind, harness),) = rhizo.harnesses.items()
    model, failing = harness.model, harness.shell("ls missing")
    model.script(harness.shell("echo 1 > kept"), *[failing] * 10, tenth := Reply(failing))
    model.mind = lambda request: failing
    own.call("task.create", id="fix")
    rhizo("spawn", kind, "ann", "--task", "fix", *MODES.get(kind, ()))

    tenth.await_start()
    await_item(own, "stalled", "call 10 times in a row")
    until(lambda: (tokens_of(own, "ann") or 0) >= 10 * TOKENS, "tokens to be counted in the turn")
    tenth.release()
    assert "same failing" in await_item(own, "stalled", "was stopped")["text"]
    rhizo.await_idle("ann")
    assert 25 < len(model.requests) < 60
    assert (rhizo.worktree("ann") / "kept").exists()

    def hears():  # not while its harness is started again, to end what the turn left running
        rows = own.call("harness.sessions")
        assert not any("interrupted it" in each["reason"] for each in rows), "it was taken for Esc"
        return [each["hears"] for each in rows] == [True]

    until(hears, "it to hear mail again")


def test_claude_is_stopped_inside_a_tool_that_never_returns(real, own):
    rhizo = Team(own, [harness := real("claude")], "budget.task_tokens = 1000\n")
    server = Call("Bash", {"command": "sleep 3000", "run_in_background": True})
    harness.model.script(server, harness.shell("echo $$ > pid; exec sleep 3000 < /dev/null"))
    own.call("task.create", id="hang")
    try:
        rhizo("spawn", "claude", "ann", "--task", "hang")
        pid = int(until(lambda: (f := rhizo.worktree("ann") / "pid").exists() and f.read_text()))
        background = f"pgrep -f 'slee[p] 3000' | xargs -r pwdx | grep {rhizo.worktree('ann')}"
        assert own.shell(background, None).out
        until(lambda: not own.shell(background, None).out, "its background command to end too")
        rhizo.await_idle("ann")
        assert has_ended(pid) and "budget" in own.call("task.get", id="hang")["stalled"]
        assert len(harness.model.requests) == 2
    finally:
        print(screens(own))
        own("stop", "--all")


def test_mail_waits_while_the_limit_menu_of_claude_is_open(real, own):
    harness = real("claude").install()
    del harness.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": "made-up", "refreshToken": "made-up", "expiresAt": 10**13}
    login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
    harness.save(".claude/.credentials.json", {"claudeAiOauth": login})
    harness.amend(".claude/settings.json", autoContinueAtUsageLimit=False)
    agent = Agent(harness, harness.open())

    def limit():
        fields = {"status": "rejected", "representative-claim": "five_hour"}
        fields["reset"] = int(time.time()) + 4
        return Fail(headers={f"anthropic-ratelimit-unified-{k}": v for k, v in fields.items()})

    harness.model.script(limit)
    agent.window.enter("Begin")
    agent.window.await_screen("Stop and wait for limit to reset")
    sent = send(own.agent("lead", owner=own.owner()), agent.name)
    await_item(own, "question", "until a key is pressed")
    assert (own.state_of(sent["id"]), len(harness.model.requests)) == ("queued", 1)
    agent.window.press("Escape")
    agent.await_settled(sent)
    await_nothing(own)
