"""Mail and events that must not start a turn."""

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import send, until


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


def test_only_announcements_that_ask_for_something_wake(rhizo):
    claude, bob = Window(rhizo, name="ann").start(), rhizo.agent("bob")
    quiet = ["starting", "pr-opened", "merged"]
    for event in quiet:
        bob.call("mail.announce", event=event, detail="the totals")
    bob.call("remind.add", text="Keep commits small")
    assert claude("FileChanged").code == 0
    heard = claude("UserPromptSubmit").text
    assert all(words in heard for words in [*quiet, "Keep commits small"])

    for event in ("review-request", "review-feedback", "blocked"):
        claude("Stop")
        bob.call("mail.announce", event=event, detail="the totals")
        assert event in claude.answer_bell()


def test_the_user_is_told_once_of_mail_for_a_harness_that_cannot_be_woken(own):
    banners, program = own.folder / "banners", own.folder / "bin" / "notify-send"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" >> {banners}\n')
    program.chmod(0o755)
    program.with_name("osascript").symlink_to(program)
    own.env["PATH"] = f"{program.parent}:{own.env['PATH']}"
    lead, gemini = own.agent("lead"), own.client(owner=own.owner(), env={"RHIZO_AGENT_NAME": "gem"})
    gemini.call("harness.hook", harness="gemini", event="SessionStart", input='{"session_id": "g"}')

    send(lead, "gem", subject="Quiet", type="status")
    assert "cannot be woken" in send(lead, "gem", subject="First")["note"]
    until(lambda: banners.exists() and "First" in banners.read_text())
    send(lead, "gem", subject="Second")
    until(lambda: "Second" in banners.read_text())
    assert [line.split()[-1] for line in banners.read_text().splitlines()] == ["First", "Second"]
