"""What every harness that can be woken must do.

Starting one takes longer than all that it then does, so each window goes through several steps.
"""

import pytest

from tests.real.harnesses import WAKEABLE
from tests.real.model import Reply
from tests.real.waiting import until
from tests.support.host import kill, send

pytestmark = pytest.mark.parametrize("agent", WAKEABLE, indirect=True)


def test_an_idle_window(agent, lead, own):
    mail_wakes_it(agent, lead, own)
    it_is_woken_after_a_crash_of_the_daemon(agent, lead, own)
    once_closed_it_starts_no_turn(agent, lead, own)


def test_a_working_window(agent, lead, own):
    agent.await_tools(lead)
    for step in (
        mail_arrives_at_the_next_step,
        mail_during_the_last_answer_is_not_left_waiting,
        an_edit_under_a_lock_is_denied,
        a_lease_taken_by_tool_is_renewed_while_it_works,
        urgent_mail_interrupts,
    ):
        step(agent, lead, own)
        agent.await_state("IDLE")
        agent.model.requests.clear()


def mail_wakes_it(agent, lead, own):
    for body in ("before any prompt", "if count < max_size: List<User> & co"):
        asked = len(agent.model.requests)
        sent = send(lead, agent.name, body)
        request = agent.model.await_text(body)
        agent.await_settled(sent)
        assert len(agent.model.requests) == asked + 1
        assert request.text.count(body) == 1
        assert "(redelivered" not in request.text
    assert f"You are '{agent.name}'" in request.text
    assert [row["agent"] for row in own.call("harness.sessions")] == [agent.name]


def mail_arrives_at_the_next_step(agent, lead, own):
    command = agent.harness.long_command()
    agent.model.script(command.step)
    agent.window.enter("Build it")
    command.await_start()
    agent.await_state("BUSY")
    sent = send(lead, agent.name, "in mid-turn")
    command.release()
    agent.await_settled(sent)
    assert ["in mid-turn" in request.text for request in agent.model.requests] == [False, True]


def mail_during_the_last_answer_is_not_left_waiting(agent, lead, own):
    agent.model.script(answer := Reply())
    agent.window.enter("Think")
    answer.await_start()
    sent = send(lead, agent.name, "just too late")
    answer.release()
    agent.await_settled(sent)
    assert agent.model.requests[-1].text.count("just too late") == 1


def an_edit_under_a_lock_is_denied(agent, lead, own):
    lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
    write = agent.harness.write
    agent.model.script(write("taken.txt", "mine"), write("free.txt", "mine"), "Over.")
    agent.window.enter("Write both")
    agent.window.await_screen("Over.")
    assert not (own.cwd / "taken.txt").exists()
    assert (own.cwd / "free.txt").exists()
    assert "taken.txt is locked by lead" in agent.model.requests[1].text


def urgent_mail_interrupts(agent, lead, own):
    command = agent.harness.long_command()
    agent.model.script(command.step)
    agent.window.enter("Build it again")
    command.await_start()
    sent = send(lead, agent.name, "stop at once", urgency="immediate")
    if not agent.harness.stops_tools:
        command.release()
    agent.model.await_text("stop at once")
    agent.await_settled(sent)


def a_lease_taken_by_tool_is_renewed_while_it_works(agent, lead, own):
    """That it runs out after the turn is the daemon's doing, and is tested with no harness."""
    command = agent.harness.long_command()
    agent.model.script(agent.harness.tool("lock", name="schema", ttl=3), command.step)
    agent.window.enter("Migrate")
    command.await_start()

    def expiry():
        (lock,) = (each for each in lead.call("lock.list") if each["name"] == "schema")
        return lock["expires_at"]

    first = expiry()
    until(lambda: expiry() > first, "a renewal")
    command.release()


def it_is_woken_after_a_crash_of_the_daemon(agent, lead, own):
    kill(own.status["pid"])
    own("daemon", "start")
    agent.await_settled(send(lead, agent.name, "after the crash"))
    assert agent.model.saw("after the crash")


def once_closed_it_starts_no_turn(agent, lead, own):
    asked = len(agent.model.requests)
    agent.window.close()
    # Codex keeps a closed window's thread loaded for a minute.
    until(lambda: not own.call("harness.sessions"), "the session to end", timeout=180)
    sent = send(lead, agent.name, "anybody there?")
    assert own.state_of(sent["id"]) == "queued"
    assert len(agent.model.requests) == asked
