"""The rules of delivery, and the ways in which mail has been lost in real use."""

import os
import signal

import pytest

from tests.support.host import bodies, drain, kill, send, until


def test_a_listener_prints_one_envelope_and_the_next_step(rhizo):
    listener = rhizo.listen("worker")
    sent = rhizo("send", "--from", "lead", "--to", "@Worker", "--subject", "S", "--body", "B", "-i")
    heard = listener.finish()
    expected = {"from": "lead", "to": "worker", "subject": "S", "body": "B", "type": "task"}
    assert (expected | {"urgency": "immediate", "redelivered": False}).items() <= heard.json.items()
    assert sent.text == (
        f"ENQUEUED {heard.json['id']} -> worker "
        "(status: ACTIVE, listener: LISTENING, inbox_depth: 1)"
    )
    assert f"--reply-to {heard.json['id']}" in heard.err
    assert rhizo.state_of(heard.json["id"]) == "settled"


@pytest.mark.parametrize(("flags", "env"), [(["-q"], {}), ([], {"RHIZO_QUIET": "1"})])
def test_the_notice_can_be_silenced(rhizo, flags, env):
    send(rhizo.agent("worker"), "worker")
    assert rhizo("listen", "worker", *flags, env=env).err == ""


def test_a_wait_that_ends_empty_prints_nothing_and_frees_the_slot(rhizo):
    assert rhizo("listen", "0.1", "worker").out == ""
    assert rhizo.row("worker")["listener"] == "DETACHED"


def test_an_agent_that_dies_before_finishing_gets_the_message_again(rhizo):
    lead, owner = rhizo.agent("lead"), rhizo.owner()
    rhizo("open", "worker", owner=owner)
    sent = send(lead, "worker")["id"]
    assert rhizo("listen", "--manual-ack", owner=owner).json["id"] == sent
    assert rhizo.state_of(sent) == "delivered"
    kill(owner.pid)

    notice = lead.call("mail.receive")
    assert (notice["from"], notice["type"]) == ("rhizo", "notice")
    assert sent in notice["body"]
    again = rhizo("listen", "worker", "--manual-ack").json
    assert (again["id"], again["redelivered"], again["attempt"]) == (sent, True, 2)
    assert rhizo("ack", sent, "--agent-name", "worker").text == f"ACK: {sent}"
    assert rhizo("trace", sent, "--json").json["recipients"][0]["acked_at"]


@pytest.mark.parametrize("finish", ["mail.ack", "mail.reply"])
def test_an_ack_or_a_reply_settles_so_that_death_returns_nothing(rhizo, finish):
    lead, owner = rhizo.agent("lead"), rhizo.owner()
    worker = rhizo.agent("worker", owner=owner)
    sent = send(lead, "worker")["id"]
    drain(worker, settle=False)
    worker.call(finish, {"id": sent} if finish == "mail.ack" else {"reply_to": sent, "body": "ok"})
    kill(owner.pid)
    rhizo.await_row("worker", status="STALE")
    assert drain(rhizo.agent("worker")) == []


def test_an_ownerless_agent_that_lapses_gets_unsettled_mail_again(rhizo):
    worker = rhizo.agent("worker", settings={"heartbeat_ttl": 1})
    sent = send(rhizo.agent("lead"), "worker")["id"]
    drain(worker, settle=False)
    until(lambda: rhizo.state_of(sent) == "queued")


def test_sweeping_and_closing_keep_mail_and_opening_leaves_it(rhizo):
    lead, owner = rhizo.agent("lead"), rhizo.owner()
    rhizo.agent("worker", owner=owner)
    for body in "123":
        send(lead, "worker", body)
    kill(owner.pid)
    rhizo.await_row("worker", status="STALE")
    assert rhizo("sweep", "--dry-run").json["pruned_agents"] == ["worker"]
    assert rhizo("sweep", "--raw").text == "Pruned 1 dead agents, 0 stale listeners."
    assert rhizo.row("worker") is None
    assert "offline" in rhizo("send", "worker", "subject", "4").err
    assert "[PENDING BACKLOG]: 4" in rhizo("open", "worker").out
    rhizo("close", "worker")
    assert bodies(rhizo("drain", "worker").json) == list("1234")


def test_an_orphaned_listener_exits_and_the_next_one_gets_the_mail(rhizo):
    owner = rhizo.owner()
    orphan = rhizo.listen("worker", owner=owner)
    kill(owner.pid)
    assert "has ended" in orphan.finish(1).err
    send(rhizo.agent("lead"), "worker", "for the next")
    assert rhizo("listen", "worker").json["body"] == "for the next"


@pytest.mark.parametrize("command", ["listen", "drain"])
@pytest.mark.parametrize("stdout", ["closed", "broken"])
def test_mail_that_cannot_be_written_out_still_waits(rhizo, command, stdout):
    worker = rhizo.agent("worker")
    sent = send(worker, "worker")["id"]
    if stdout == "closed":
        ran = rhizo.shell(f"rhizoctl {command} worker >&-", code=1)
    else:
        reading_end, writing_end = os.pipe()
        os.close(reading_end)
        ran = rhizo(command, "worker", stdout=writing_end, code=1)
        os.close(writing_end)
    assert "Cannot write to stdout" in ran.err
    assert [(each["id"], each["redelivered"]) for each in drain(worker)] == [(sent, False)]


def test_unconfirmed_mail_returns_to_the_front_with_a_mark(rhizo):
    lead, first = rhizo.agent("lead"), rhizo.agent("worker")
    for body in "123":
        send(lead, "worker", body)
    assert first.call("mail.receive")["body"] == "1"
    second = rhizo.client("worker")
    assert drain(second) == [], "nobody may pass mail that is on offer"
    first.close()
    messages = until(lambda: drain(second))
    assert [(m["body"], m["redelivered"]) for m in messages] == [
        ("1", True),
        ("2", False),
        ("3", False),
    ]


def test_a_frozen_receiver_is_never_shown_as_delivered(rhizo):
    listener = rhizo.listen("worker")
    listener.send_signal(signal.SIGSTOP)
    sent = send(rhizo.agent("lead"), "worker")["id"]
    until(lambda: rhizo.call("mail.trace", id=sent)["recipients"][0]["attempt"], "the offer")
    assert rhizo.state_of(sent) == "queued"
    listener.send_signal(signal.SIGCONT)
    assert listener.finish().json["id"] == sent
    assert rhizo.state_of(sent) == "settled"


def test_one_listener_per_agent(rhizo):
    first = rhizo.listen("worker")
    assert (
        f"Listener already active for agent 'worker' (PID {first.pid}"
        in rhizo("listen", "worker", code=1).err
    )
    assert "already active" in rhizo("status", "idle", "", "worker", "--listen").err
    second = rhizo.start("listen", "worker", "--force")
    first.finish(1)
    send(rhizo.agent("lead"), "worker")
    assert second.finish().json["from"] == "lead"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_listener_frees_the_slot(rhizo, how):
    listener = rhizo.listen("worker")
    listener.send_signal(how)
    assert listener.finish(None).code in (128 + how, -how)
    rhizo.await_row("worker", listener="DETACHED")


def test_closing_ends_the_listener(rhizo):
    listener = rhizo.listen("worker")
    rhizo("close", "worker")
    assert "was closed" in listener.finish(1).err
    assert rhizo.row("worker") is None


def test_continuous_listening_keeps_each_senders_order(rhizo):
    listener, senders = rhizo.listen("worker", "--continuous"), [rhizo.agent(n) for n in "ab"]
    for number in range(40):
        send(senders[number % 2], "worker", str(number))
    assert [listener.next_json()["body"] for _ in range(40)] == [str(n) for n in range(40)]


def test_looking_consumes_nothing(rhizo):
    worker = rhizo.agent("worker")
    assert rhizo("check-inbox", "worker", code=1).text == "0"
    for body in "123":
        send(worker, "worker", body)
    assert rhizo("drain", "1", "worker").json["body"] == "1"
    assert bodies(rhizo("inbox", "worker").json) == ["2", "3"]
    everything = rhizo("inbox", "worker", "--all").json
    assert [each["state"] for each in everything] == ["settled", "queued", "queued"]
    assert rhizo("check-inbox", "worker").text == "2"


def test_drain_formats(rhizo):
    worker = rhizo.agent("worker", settings={"hostname": "dev-mac"})
    assert [rhizo("drain", "-a", "worker", *flags).out for flags in ([], ["1"], ["--hook"])] == [
        "[]\n",
        "\n",
        "",
    ]
    assert "no agent" in rhizo("drain", "wroker", code=1).err
    sent = send(worker, "worker", "one\ntwo")["id"]
    assert rhizo("drain", "worker", "--hook").out.splitlines()[:5] == [
        "[RHIZO BUS] 1 new message received on inbox for 'worker':",
        '- From @worker [host: dev-mac] (subject: "subject") [type: task, urgency: soon]:',
        "  one",
        "  two",
        f"- End of message {sent}",
    ]


def test_mail_expires(rhizo):
    worker = rhizo.agent("worker", settings={"message_ttl": 1})
    sent = send(worker, "worker")["id"]
    until(lambda: rhizo.state_of(sent) == "expired")
    assert drain(worker) == []


@pytest.mark.slow
def test_only_the_newest_settled_messages_are_kept_but_every_id_is(rhizo):
    worker = rhizo.agent("worker")
    for number in range(1010):
        send(worker, "worker", id=f"m{number}")
    assert len(drain(worker) + drain(worker)) == 1010
    assert rhizo.redis().hlen(rhizo.key("mail")) == 1000
    assert send(worker, "worker", id="m0")["duplicate"]


def test_acks_are_for_mail_that_was_delivered(rhizo, refused):
    worker = rhizo.agent("worker")
    sent = send(worker, "worker")["id"]
    with refused("not_delivered"):
        worker.call("mail.ack", id=sent)
    with refused("unknown_message"):
        rhizo.agent("other").call("mail.ack", id=sent)


def test_notify_passes_the_text_as_an_argument(rhizo):
    record = rhizo.folder / "banner"
    (rhizo.folder / "notify-send").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {record}\n')
    (rhizo.folder / "notify-send").chmod(0o755)
    env = {"PATH": f"{rhizo.folder}:{rhizo.env['PATH']}"}
    session = rhizo.agent("inside", session_id=f"claude:{rhizo.folder.name}")
    send(rhizo.agent("lead"), "inside", "<b>$(id)</b>", urgency="immediate")
    assert rhizo("listen", "inside", "--notify", env=env).out == ""
    assert record.read_text() == "--\nRhizo: [URGENT] @lead\nsubject: &lt;b&gt;$(id)&lt;/b&gt;\n"
    assert len(drain(session)) == 1, "from outside its session, it consumed nothing"
