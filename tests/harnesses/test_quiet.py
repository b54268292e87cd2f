"""What must not cost a turn."""

import pytest

from tests.harnesses.support import Window
from tests.support.host import send


def exchange(asker, answerer):
    """One auto-replier writes to the other, whose turn then runs to its end."""
    send(asker.shell(), answerer.name, "Thanks!")
    answerer.answer_bell()
    answerer("Stop")


@pytest.fixture
def pair(rhizo):
    return Window(rhizo, name="ann").start(), Window(rhizo, name="bob").start()


def test_status_changes_status_mail_and_acks_wake_nobody(rhizo):
    claude, bob = Window(rhizo, name="ann").start(), rhizo.agent("bob")
    ann = claude.shell()
    for number in range(100):
        bob.call("agent.status", state="busy", activity=f"step {number}")
        send(ann, "bob")
        bob.call("mail.ack", id=bob.call("mail.receive")["id"])
    sent = send(bob, "ann", "Halfway there", type="status")["id"]

    assert claude("FileChanged").code == 0
    assert not claude.bell.read_text()
    assert "Halfway there" in claude("UserPromptSubmit").text
    send(bob, "ann", "Nearly done", type="status")
    assert claude("Stop").json == {}
    assert rhizo.state_of(sent) == "settled"


def test_two_auto_repliers_are_stopped_told_once_and_resumed(rhizo, pair):
    ann, bob = pair
    for _ in range(10):
        exchange(ann, bob)
        exchange(bob, ann)
    assert rhizo.row("ann")["paused_with"] == []
    exchange(ann, bob)

    receipt = send(bob.shell(), "ann", "You are welcome!")
    assert "rhizoctl resume" in receipt["note"]
    assert ann("FileChanged").code == 0
    assert "wakes paused with bob" in rhizo("who").out
    assert (rhizo.row("bob")["paused_with"], ann.hearing["hears"]) == (["ann"], False)
    assert bob("UserPromptSubmit").text.count("Mail between you and ann is paused") == 1
    assert bob("Stop").json == {}

    send(rhizo.agent("lead"), "bob", "Others still get through")
    assert "Others still get through" in bob.answer_bell()

    assert "ann and bob may wake each other again" in rhizo("resume").out
    heard = ann.answer_bell()
    assert "You are welcome!" in heard and heard.count("is paused") == 1
    assert rhizo("resume").text == "Nothing is paused."


def test_a_pause_lifts_by_itself(rhizo):
    (rhizo.cwd / ".rhizo.toml").write_text("wake_limit = 1\nwake_window = 2")
    ann, bob = Window(rhizo, name="ann").start(), Window(rhizo, name="bob").start()
    while not rhizo.row("ann")["paused_with"]:
        exchange(ann, bob)
    send(bob.shell(), "ann", "Later, then")
    assert "Later, then" in ann.answer_bell()
    assert rhizo.row("ann")["paused_with"] == []


def test_a_backlog_counts_as_one_wake(rhizo):
    (rhizo.cwd / ".rhizo.toml").write_text("wake_limit = 2")
    claude, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    claude("UserPromptSubmit")
    for _ in range(5):
        send(lead, "ann", "x" * 6000)
    assert len(list(iter(lambda: claude("Stop").text, ""))) == 5
    assert rhizo.row("ann")["paused_with"] == []
