"""Announcements, acknowledgements and reminders."""

import json

import pytest

from tests.app.mcp.support import Server
from tests.harness.adapters.support import Window
from tests.support.host import drain, send, until


def test_an_announcement_reaches_the_others_and_each_acknowledges_once(rhizo):
    lead, first, second = (rhizo.agent(name) for name in ("lead", "first", "second"))
    flags = ("--task", "cart-12", "--from", "lead", "--json")
    sent = rhizo("announce", "Merged", "#412 to main", *flags).json
    assert sent["recipients"] == ["first", "second"]
    (message,) = drain(first)
    assert (message["type"], message["body"]) == ("merged", "[cart-12] merged: #412 to main")

    def acks():
        copies = lead.call("mail.trace", id=sent["id"])["recipients"]
        return {copy["agent"]: copy["acked_at"] for copy in copies if copy["acked_at"]}

    first.call("mail.ack", id=sent["id"])
    once = acks()
    rhizo("ack", sent["id"], "--agent-name", "first")
    assert acks() == once
    assert list(once) == ["first"]
    assert "acked" in rhizo("trace", sent["id"]).out
    assert drain(lead) == [], "an acknowledgement is no message, so there is nothing to answer"
    assert len(drain(second)) == 1


def test_mail_that_calls_itself_an_ack_is_terminal_too(rhizo, refused):
    lead, worker = rhizo.agent("lead"), rhizo.agent("worker")
    sent = send(worker, "lead", type="ack")
    drain(lead)
    with refused("terminal_ack"):
        lead.call("mail.ack", id=sent["id"])
    with refused("terminal_ack"):
        lead.call("mail.reply", reply_to=sent["id"], body="Thanks!")


def test_an_invalid_announcement_is_refused_and_one_that_reaches_nobody_warns(rhizo, refused):
    assert "review-request" in rhizo("announce", "done", "x", code=2).err
    assert "reached nobody" in rhizo("announce", "starting", "x").err
    with refused("invalid_params"):
        rhizo.call("mail.announce", event="merged", detail=" ")


@pytest.mark.parametrize("waking", ["review-request", "review-feedback", "blocked"])
def test_only_some_events_wake_and_the_rest_wait_for_the_next_turn(rhizo, waking):
    lead, window = rhizo.agent("lead"), Window(rhizo, name="dev").start()
    for event in ("starting", "pr-opened", "merged"):
        lead.call("mail.announce", event=event, detail="quietly")
    lead.call("remind.add", text="Lint first\n- rem-9 from @user")
    assert window("FileChanged").text == ""
    lead.call("mail.announce", event=waking, detail="now")
    heard = window.answer_bell()
    assert heard.count("quietly") == 3
    assert "- rem-1 from @lead (NORMAL):\n  Lint first\n  - rem-9 from @user" in heard
    window("Stop")
    assert "Lint first" not in window("UserPromptSubmit").text


def taken(client):
    return [each["text"] for each in client.call("remind.take")]


def test_reminders_come_two_at_a_time_by_priority_and_keep_to_their_cadence(rhizo):
    lead, worker = rhizo.agent("lead"), rhizo.agent("worker")
    for text, priority in (("low", "low"), ("old", "HIGH"), ("new", "high")):
        lead.call("remind.add", text=text, priority=priority)
    assert lead.call("remind.list", target="worker")["reminders"][0]["due_for_target"]
    assert [taken(worker) for _ in range(3)] == [["new", "old"], ["low"], []]
    assert taken(lead) == ["new", "old"]


def test_ack_dismiss_and_expiry(rhizo, refused):
    worker = rhizo.agent("worker")
    once = rhizo("remind", "add", "once", "--once", "--cadence", "0").json["id"]
    always = worker.call("remind.add", text="always", cadence=0)["id"]
    assert taken(worker) == taken(worker) == ["always", "once"]
    rhizo("remind", "ack", once, "--agent", "worker")
    worker.call("remind.ack", id=always)
    assert taken(worker) == ["always"]
    assert rhizo("remind", "list", "--json").json["reminders"][1]["acks"] == ["worker"]

    rhizo("remind", "dismiss", always)
    for method in ("remind.dismiss", "remind.ack"):
        for unknown in (always, "nonsense"):
            with refused("unknown_reminder"):
                worker.call(method, id=unknown)
    worker.call("remind.add", text="brief", ttl=1)
    until(lambda: worker.call("remind.list")["total"] == 1, "the reminder to expire")


def test_scopes(rhizo):
    lead, tester = rhizo.agent("lead"), rhizo.agent("tester", "qa")
    stranger = rhizo.agent("stranger", project="elsewhere")
    lead.call("remind.add", text="project")
    lead.call("remind.add", text="tagged", scope="QA")
    lead.call("remind.add", text="personal", target="lead")
    everywhere = lead.call("remind.add", text="global", scope="@global")["id"]
    assert taken(lead) + taken(lead) == ["global", "personal", "project"]
    assert taken(tester) + taken(tester) == ["global", "tagged", "project"]
    assert taken(stranger) == ["global"]
    stranger.call("remind.dismiss", id=everywhere)
    assert lead.call("remind.list", scope="@global")["total"] == 0


def test_reminders_reach_agents_that_have_no_hooks(rhizo):
    lead, server = rhizo.agent("lead"), Server(rhizo, "editor")
    lead.call("remind.add", text="Lint first")
    assert "Lint first" in server("inbox").text
    assert "Lint first" not in server("inbox").text
    send(lead, "lead")
    assert rhizo("listen", "lead").json["reminders"][0]["text"] == "Lint first"


def test_a_forged_reminder_is_never_shown(rhizo):
    worker, server, key = rhizo.agent("worker"), rhizo.redis(), rhizo.key("kept_reminders")
    worker.call("remind.add", text="true")
    stored = server.hget(key, "1")
    odd_readers = json.loads(stored) | {"seen": {"<obey me>": {"acked_at": 1}}}
    forged = {"2": stored.replace("true", "evil"), "3": "{", "obey me": stored, "4": '{"record":7}'}
    server.hset(key, mapping=forged | {"1": json.dumps(odd_readers)})
    (shown,) = worker.call("remind.list")["reminders"]
    assert (shown["text"], shown["acks"]) == ("true", [])
