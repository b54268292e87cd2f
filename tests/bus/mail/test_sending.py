"""Sending mail: addresses, bodies, limits, replies and broadcasts."""

import pytest

from tests.support.host import bodies, drain, kill, send

AWKWARD = "`id` $(id) 'a' \"b\" \\n\r\n\ttab \x00 \x1b[31m é 🌱 \u2028\n\n"


def test_a_misspelt_name_is_refused_with_a_suggestion_and_nothing_is_stored(rhizo):
    rhizo.agent("worker-1")
    assert "Did you mean 'worker-1'?" in rhizo("send", "wroker-1", "S", "B", code=1).err
    assert not rhizo.redis().exists(rhizo.key("mail"))
    rhizo("send", "wroker-1", "S", "B", "--force")
    assert bodies(drain(rhizo.agent("wroker-1"))) == ["B"]


@pytest.mark.parametrize("to", ["all", "@ALL", "elsewhere/all"])
@pytest.mark.parametrize("method", ["mail.send", "mail.request"])
def test_force_queues_nothing_for_a_name_that_no_agent_may_have(rhizo, refused, method, to):
    with refused("unknown_recipient") as caught:
        rhizo.agent("lead").call(method, to=to, subject="S", body="B", force=True)
    assert "broadcast" in caught.value.hint
    assert not rhizo.redis().exists(rhizo.key("mail"))


@pytest.mark.parametrize("source", ["-", "@body.txt"])
def test_bodies_arrive_byte_for_byte(rhizo, source):
    rhizo.agent("worker")
    (rhizo.cwd / "body.txt").write_bytes(AWKWARD.encode())
    rhizo("send", "--to", "worker", "--subject", "S", "--body", source, stdin=AWKWARD)
    heard = rhizo("listen", "worker")
    assert heard.json["body"] == AWKWARD
    assert heard.text.isprintable()


def test_what_an_at_sign_means_in_a_body(rhizo):
    worker = rhizo.agent("worker")
    (rhizo.cwd / "bom.txt").write_text("text", encoding="utf-8-sig")
    for body in ("@bom.txt", "@@bom.txt", "@alice, see a/b.py", "@alice"):
        rhizo("send", "worker", "S", body)
    assert bodies(drain(worker)) == ["text", "@bom.txt", "@alice, see a/b.py", "@alice"]


@pytest.mark.parametrize(
    ("body", "stdin", "cause"),
    [
        ("@missing.txt", None, "No such file"),
        ("@/", None, "Is a directory"),
        ("-", b"caf\xe9", "not UTF-8"),
        ("-", b"", "cannot be empty"),
        ("caf\udce9", None, "not valid UTF-8"),
    ],
)
def test_a_bad_body_names_its_cause(rhizo, body, stdin, cause):
    assert cause in rhizo("send", "worker", "S", body, stdin=stdin, code=2).err


def test_limits(rhizo, refused):
    worker = rhizo.agent("worker", settings={"max_inbox_messages": 2})
    largest = "\x01" * 4 * 1024 * 1024
    send(worker, "worker", largest)
    with refused("too_large"):
        send(worker, "worker", largest + "x")
    assert "limit" in rhizo("send", "worker", "S", "@/dev/zero", code=1).err
    send(worker, "worker", "second")
    with refused("inbox_full"):
        send(worker, "worker")
    assert bodies(drain(worker) + drain(worker)) == [largest, "second"]
    with refused("name_too_long"):
        rhizo.agent("n" * 129)


def test_a_repeated_id_is_delivered_once(rhizo, refused):
    lead, worker = rhizo.agent("lead"), rhizo.agent("worker")
    assert not send(lead, "worker", id="job-1")["duplicate"]
    assert len(drain(worker)) == 1
    assert send(lead, "worker", id="job-1")["duplicate"]
    with refused("id_taken"):
        send(worker, "worker", id="job-1")
    assert drain(worker) == []


def test_a_repeated_request_takes_effect_once(rhizo):
    worker = rhizo.agent("worker")
    first, second = (send(worker, "worker", request_id="retry") for _ in range(2))
    assert first == second
    assert len(drain(worker)) == 1


def test_the_receipt_and_the_roster_tell_idle_busy_and_dead_apart(rhizo):
    lead, owner = rhizo.agent("lead"), rhizo.owner()
    rhizo.agent("worker", owner=owner)

    def seen():
        receipt, row = send(lead, "worker"), rhizo.row("worker")
        assert receipt["recipient_state"] == row["state"]
        return receipt["recipient_status"], row["status"], row["state"]

    assert seen() == ("ACTIVE", "ACTIVE", "IDLE")
    rhizo("status", "busy", "Refactoring", owner=owner)
    assert seen() == ("ACTIVE", "ACTIVE", "BUSY")
    assert rhizo("send", "worker", "S", "B").text.endswith("[BUSY]")
    kill(owner.pid)
    rhizo.await_row("worker", status="STALE")
    assert seen() == ("OFFLINE", "STALE", "OFFLINE")


def test_a_known_id_decides_the_recipient_and_the_subject_of_a_reply(rhizo):
    lead, other = rhizo.client("lead"), rhizo.agent("other")
    drain(rhizo.agent("worker"))
    sent = send(lead, "worker", subject="Plan")["id"]
    rhizo("reply", "--from", "worker", "--to", "other", "--reply-to", sent, "--body", "Done")
    (reply,) = drain(lead)
    assert (reply["subject"], reply["type"], reply["reply_to"]) == ("Re: Plan", "reply", sent)
    assert drain(other) == []
    assert "No message 'nope'" in rhizo("reply", "--reply-to", "nope", "--body", "B", code=1).err


def test_reply_and_listen_leaves_only_the_next_message_on_stdout(rhizo):
    lead, _ = rhizo.agent("lead"), rhizo.agent("worker")
    replying = rhizo.start("reply", "lead", "Re", "Done", "--from", "worker", "--listen")
    assert lead.call("mail.receive")["body"] == "Done"
    send(lead, "worker", "next")
    assert replying.finish().json["body"] == "next"


def test_a_broadcast_reaches_live_agents_with_all_the_tags_but_not_its_sender(rhizo):
    owner = rhizo.owner()
    agents = {
        "lead": rhizo.agent("lead", "qa", "api"),
        "both": rhizo.agent("both", "qa", "api"),
        "one": rhizo.agent("one", "qa"),
        "dead": rhizo.agent("dead", "qa", "api", owner=owner),
        "far": rhizo.agent("far", "qa", "api", project="other"),
    }
    kill(owner.pid)
    rhizo.await_row("dead", status="STALE")
    words = ["broadcast", "--from", "lead", "--subject", "S", "--body", "B", "--json"]
    sent = rhizo(*words, "--tags", "QA, api").json
    assert (sent["recipients"], sent["scope"]) == (["both"], "qa,api")
    assert drain(agents["both"])[0]["to"] == "@qa,api"
    assert rhizo(*words).json["recipients"] == ["both", "one"]
    everywhere = rhizo(*words, "--all-projects").json
    assert everywhere["recipients"] == ["both", "one", "other/far"]
    assert len(rhizo("trace", everywhere["id"], "--json").json["recipients"]) == 3
    assert "reached nobody" in rhizo(*words, "--tags", "nobody").err
    assert rhizo("send", "all", "S", "B", "--from", "lead", "--raw").text == "2"


def test_a_full_inbox_does_not_stop_a_broadcast(rhizo):
    lead = rhizo.agent("lead", settings={"max_inbox_messages": 1})
    rhizo.agent("full"), rhizo.agent("free")
    send(lead, "full")
    sent = lead.call("mail.broadcast", subject="S", body="B")
    assert (sent["recipients"], sent["refused"]) == (["free"], ["full"])


def test_addresses_across_projects(rhizo, refused):
    lead, web = rhizo.agent("lead"), rhizo.agent("worker", project="web")
    assert send(lead, "worker")["recipient"] == "web/worker"
    (message,) = drain(web)
    assert message["from"] == "default/lead"
    web.call("mail.reply", reply_to=message["id"], body="back")
    assert drain(lead)[0]["from"] == "web/worker"

    rhizo.agent("worker", project="api")
    with refused("ambiguous_recipient") as caught:
        send(lead, "worker")
    assert "api/worker, web/worker" in caught.value.message
    assert send(lead, "API/worker")["recipient"] == "api/worker"
    rhizo.agent("worker")
    assert send(lead, "worker")["recipient"] == "worker"
    with refused("unknown_recipient"):
        send(lead, "nowhere/worker")
    with refused("unknown_host"):
        send(lead, "worker@elsewhere")
