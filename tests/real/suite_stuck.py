"""Agents that are stuck do not look well, and agents whose work outlasts a turn keep their task."""

import time

import pytest

from tests.real.agent import Agent
from tests.real.dialects import TOKENS, Call
from tests.real.harnesses import WAKEABLE
from tests.real.model import Fail, Reply
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.attention import await_item, await_nothing, overview, tokens_of
from tests.support.host import has_ended, send

TOO_LONG = Fail(
    400, "context_length_exceeded", message="prompt is too long: 250000 tokens > 200000 maximum"
)
NO_EXTRA_USAGE = Fail(400, "invalid_request_error", message="You're out of extra usage.")
MODES = {"codex": ("--mode", "workspace-write"), "opencode": ("--mode", "auto")}
IN_BACKGROUND = {
    "claude": {"run_in_background": True},
    "codex": {"yield_time_ms": 250},
    "opencode2": {"background": True},
}


@pytest.fixture
def team(real, own):
    yield lambda name: Team(own, [real(name)])
    print(screens(own))
    own("stop", "--all")


def in_background(harness, step):
    return Call(step.name, step.input | IN_BACKGROUND[harness.name], step.namespace)


def await_background(own, name):
    def tool():
        return next(each["tool"] for each in overview(own)["agents"] if each["agent"] == name)

    until(lambda: (tool() or {}).get("name") == "the background", "its turn to end")
    own.await_row(name, condition="working")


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
    assert all(each["hears"] for each in own.call("harness.sessions")), "it was taken for Esc"
    print(len(model.requests))


def test_claude_is_stopped_inside_a_tool_that_never_returns(real, own):
    rhizo = Team(own, [harness := real("claude")], "budget.task_tokens = 1000\n")
    server = in_background(harness, harness.shell("sleep 3000"))
    harness.model.script(server, harness.shell("echo $$ > pid; exec sleep 3000 < /dev/null"))
    own.call("task.create", id="hang")
    try:
        rhizo("spawn", "claude", "ann", "--task", "hang")
        pid = int(until(lambda: (f := rhizo.worktree("ann") / "pid").exists() and f.read_text()))
        harness_pid = rhizo.pid_of("ann")
        rhizo.await_idle("ann")
        assert has_ended(pid) and not has_ended(harness_pid)
        assert len(harness.model.requests) == 2
    finally:
        print(screens(own))
        own("stop", "--all")


@pytest.mark.parametrize("agent", WAKEABLE, indirect=True)
def test_background_work_a_quota_and_a_full_context(agent, lead, own):
    if agent.harness.name in IN_BACKGROUND:
        check_background_work(agent, lead, own)
    check_failures(agent, lead, own)


def check_background_work(agent, lead, own):
    """A command, and then a subagent that is started at the reminder, each keep the task held."""
    harness, model = agent.harness, agent.model
    tests, survey = harness.long_command(), harness.long_command()
    model.script(in_background(harness, tests.step))
    lead.call("task.create", id="build", target=agent.name)
    tests.await_start()
    await_background(own, agent.name)
    sent = send(lead, agent.name, "Meanwhile")
    until(lambda: own.state_of(sent["id"]) == "settled", "the mail to be dealt with")
    await_background(own, agent.name)
    assert not model.saw("Task build is unfinished")

    subagent = harness.subagent()
    subagent.input |= {"codex": {"fork_context": False}, "opencode2": {"background": True}}.get(
        harness.name, {}
    )

    def mind(request):
        if "Meanwhile" not in request.text:
            return "Done." if survey.script in request.text else survey.step
        if "Task build is unfinished" not in request.text:
            return "Done."
        return "Done." if "Look around" in request.text else subagent

    model.mind = mind
    tests.release()
    survey.await_start()
    await_background(own, agent.name)
    assert lead.call("task.get", id="build")["stage"] == "working"
    survey.release()
    until(lambda: lead.call("task.get", id="build")["stage"] != "working", "the task to go back")
    lead.call("task.cancel", id="build")
    own.await_row(agent.name, condition="idle")


def check_failures(agent, lead, own):
    model = agent.model
    model.failing = NO_EXTRA_USAGE
    agent.window.enter("Begin")
    await_item(own, "limited", "Quota used up")
    until(lambda: not own.call("harness.sessions")[0]["busy"], "the turn to end")

    model.answer = lambda request: model.requests.append(request) or TOO_LONG  # compaction too
    agent.window.enter("Go on")
    assert "begin a new one" in await_item(own, "limited", "Its context is full")["text"]
    assert "context_full" in own("doctor", agent.name, code=1).out
    assert "context is full" in own("trace", send(lead, agent.name)["id"]).out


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
