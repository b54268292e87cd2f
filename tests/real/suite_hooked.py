"""The harnesses that cannot be woken."""

import pytest

from tests.real.agent import Agent
from tests.real.harnesses import HOOKED
from tests.real.model import Reply
from tests.real.waiting import until
from tests.support.host import drain, send


@pytest.mark.parametrize("name", HOOKED)
def test_a_working_day(real, own, name):
    """One window each, since these are slow to start."""
    harness, lead = real(name).install(), own.agent("lead", owner=own.owner())
    lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
    command, last_word, model = harness.long_command(), Reply(), harness.model
    tool = harness.tool("send", to="lead", subject="Hello", body="by tool")
    edits = [harness.write(path, "mine") for path in ("taken.txt", "free.txt")]
    model.script(command.step, *edits, tool, last_word)
    window = harness.open()
    window.enter("Begin")
    command.await_start()
    agent = Agent(harness, window)
    agent.await_state("BUSY")
    assert model.saw(f"You are '{agent.name}'")

    send(lead, agent.name, "in mid-turn")
    command.release()
    last_word.await_start()
    assert ("in mid-turn" in model.requests[1].text) == (name != "hermes")
    assert "taken.txt is locked by lead" in model.requests[2].text
    assert sorted(file.name for file in own.cwd.glob("*.txt")) == ["free.txt"]
    assert [(each["from"], each["body"]) for each in drain(lead)] == [(agent.name, "by tool")]

    sent = send(lead, agent.name, "just too late")
    last_word.release()
    agent.await_settled(sent)
    assert model.saw("in mid-turn")
    assert model.saw("just too late")

    sent = send(lead, agent.name, "while idle: a < b")
    assert "cannot be woken" in own("trace", sent["id"]).out
    window.enter("Go on")
    agent.await_settled(sent)
    if name == "gemini":
        assert model.saw("while idle: a &lt; b")
        assert model.saw("wrote the angle brackets above as HTML entities")
    else:
        assert model.saw("while idle: a < b")

    window.close()
    until(lambda: not own.call("harness.sessions"), "the session to end")
