"""The way into and out of each condition, in every harness that can be woken."""

import time

import pytest

from tests.real.agent import Agent
from tests.real.dialects import Call
from tests.real.harnesses import WAKEABLE
from tests.real.model import Fail
from tests.real.waiting import repeat_until, until
from tests.support.attention import (
    allow_answers,
    await_item,
    await_nothing,
    needs,
    overview,
    tokens_of,
)
from tests.support.host import kill, send
from tests.support.terminal import Terminal

ASKS_BY_AN_EXTENSION = """
export default (pi) => pi.on("tool_call", async ({ input }, { ui }) => {
  if (!(await ui.confirm(`Run ${input.command}?`, "Say so"))) return { block: true };
});
"""
TOO_LONG = Fail(
    400, "context_length_exceeded", message="prompt is too long: 250000 tokens > 200000 maximum"
)
NO_EXTRA_USAGE = Fail(400, "invalid_request_error", message="You're out of extra usage.")
IN_BACKGROUND = {
    "claude": {"run_in_background": True},
    "codex": {"yield_time_ms": 250},
    "opencode2": {"background": True},
}


def await_condition(agent, condition):
    agent.harness.host.await_row(agent.name, condition=condition)


def restart_daemon(host):
    kill(host.status["pid"])
    host("daemon", "start")


def await_dialog(agent, text):
    agent.window.await_screen(agent.harness.permission_dialog)
    item = await_item(agent.harness.host, "permission", text)
    await_condition(agent, "waiting")
    return item["id"]


def choose(agent, key):
    """Keys are dropped while a dialog is new."""

    window, dialog = agent.window, agent.harness.permission_dialog
    repeat_until(
        lambda: window.press(key), lambda: dialog not in window.screen, "the dialog to close", 3
    )


@pytest.mark.parametrize("name", sorted(WAKEABLE.keys() - {"pi"}))
def test_dialogs_are_answered_in_the_window_from_rhizo_and_with_esc(real, own, name):
    harness = real(name).install()
    allow_answers(own)
    agent = Agent(harness, harness.open(*harness.ask_before_commands()))
    model, person, held = harness.model, Terminal(own), harness.long_command()
    model.script(harness.guarded_shell(held.script))
    model.script(*(harness.guarded_shell(f"touch {file}") for file in ("allowed", "denied")))
    agent.window.enter("Begin")

    first = await_dialog(agent, held.script)
    choose(agent, "Enter")
    held.await_start()
    await_nothing(own)
    await_condition(agent, "working")
    held.release()

    second = await_dialog(agent, "touch allowed")
    person(f"rhizoctl answer {first} --allow", code=1)
    restart_daemon(own)
    assert await_dialog(agent, "touch allowed") == second
    assert not (own.cwd / "allowed").exists()
    person(f"rhizoctl answer {second} --allow")

    person(f"rhizoctl answer {await_dialog(agent, 'touch denied')} --deny 'Not that one'")
    await_condition(agent, "idle")
    assert (own.cwd / "allowed").exists() and not (own.cwd / "denied").exists()
    assert name == "codex" or model.saw("Not that one")

    if name == "codex":  # it asks only in plan mode
        model.script(harness.write("patched", "a new line"))
        agent.window.enter("Patch")
        person(f"rhizoctl answer {await_dialog(agent, 'a new line')} --allow")
        await_condition(agent, "idle")
        assert (own.cwd / "patched").exists()
        agent.window.press_until("BTab", "Plan mode")
    model.script(harness.question("Which database?", "Postgres", "MySQL"))
    agent.window.enter("Ask me")
    person(f"rhizoctl answer {await_item(own, 'question', '- MySQL')['id']} SQLite")
    model.await_text("SQLite")
    await_condition(agent, "idle")

    model.script(harness.guarded_shell("touch escaped"))
    agent.window.enter("Once more")
    await_dialog(agent, "touch escaped")
    choose(agent, "Escape")
    await_nothing(own)
    await_condition(agent, "idle")


def test_the_dialog_of_an_extension_of_pi_is_shown_and_left_to_its_window(real, own):
    harness = real("pi").install()
    harness.permission_dialog = "Say so"
    (own.folder / ".pi/agent/extensions/ask.js").write_text(ASKS_BY_AN_EXTENSION)
    allow_answers(own)
    agent = Agent(harness, harness.open())
    for key in ("Enter", "Escape"):
        harness.model.script(harness.shell(f"touch {key}"))
        agent.window.enter(f"Try {key}")
        item = await_dialog(agent, f"touch {key}")
        if key == "Enter":
            assert "window" in Terminal(own)(f"rhizoctl answer {item} --allow", code=1).err
            restart_daemon(own)
            assert await_dialog(agent, "touch Enter") == item
        choose(agent, key)
        await_nothing(own)
        await_condition(agent, "idle")


def in_background(harness, step):
    return Call(step.name, step.input | IN_BACKGROUND[harness.name], step.namespace)


def await_background(own, name):
    def tool():
        return next(each["tool"] for each in overview(own)["agents"] if each["agent"] == name)

    until(lambda: (tool() or {}).get("name") == "the background", "its turn to end")
    own.await_row(name, condition="working")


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
    await_condition(agent, "idle")
    model.mind = lambda request: "Done."


def check_failures(agent, lead, own):
    model = agent.model
    if agent.harness.name == "opencode1":  # it reports an error also if it then compacts
        model.script(TOO_LONG, "It fits now.")
        agent.await_settled(send(lead, agent.name))
        assert not needs(own)

    model.failing = NO_EXTRA_USAGE
    agent.window.enter("Spend more")
    await_item(own, "limited", "Quota used up")
    until(lambda: not own.call("harness.sessions")[0]["busy"], "the turn to end")

    model.answer = lambda request: model.requests.append(request) or TOO_LONG  # compaction too
    agent.window.enter("Read everything")
    assert "begin a new one" in await_item(own, "limited", "Its context is full")["text"]
    assert "context_full" in own("doctor", agent.name, code=1).out
    assert "context is full" in own("trace", send(lead, agent.name)["id"]).out


@pytest.mark.parametrize("agent", WAKEABLE, indirect=True)
def test_background_work_a_question_limits_and_esc(agent, lead, own):
    harness, model, window = agent.harness, agent.model, agent.window
    if harness.name in IN_BACKGROUND:
        check_background_work(agent, lead, own)
    model.script("Shall I go on?")
    window.enter("Begin")
    question = await_item(own, "question", "Shall I go on?")
    until(lambda: tokens_of(own, agent.name), "its tokens to be counted")
    Terminal(own)(f"rhizoctl answer {question['id']} 'By all means'")
    model.await_text("By all means")
    window.await_screen("An answer to your question")
    await_condition(agent, "idle")
    assert not needs(own)

    model.failing = Fail() if harness.name == "pi" else harness.quota_error(3600)
    sent = send(lead, agent.name, "into the limit")
    limited = await_item(own, "limited")
    own.await_row(agent.name, condition="limited", state="IDLE")
    until(lambda: own.state_of(sent["id"]) == "queued", "the mail to be queued again")
    assert not limited["text"].startswith("API error")
    if harness.name == "codex":
        lifts = until(lambda: own.row(agent.name)["until"], "the limit's end to be known")
        assert lifts > time.time() + 3000
    restart_daemon(own)
    assert await_item(own, "limited")["id"] == limited["id"]
    model.failing = None
    window.enter("Try now")
    agent.await_settled(sent)
    assert not needs(own)

    model.script((command := harness.long_command()).step)
    window.enter("Build it")
    command.await_start()
    harness.escape(window)
    await_condition(agent, "idle")
    lead = own.client("lead")
    held = send(lead, agent.name, "after Esc")
    assert "interrupted it" in own("trace", held["id"]).out
    send(lead, agent.name, "now", urgency="immediate")
    agent.await_settled(held)
    check_failures(agent, lead, own)
