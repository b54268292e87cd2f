"""Mail and `who` between two real daemons."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.peers.support import await_state, peer, receive
from tests.support.host import bodies, drain, kill, send, until


def test_a_message_and_its_reply_cross_and_show_where_they_came_from(alice, bob, network):
    lead, worker = alice.agent("lead"), bob.agent("worker")
    body = 'né "quoted"\n\x00 unmistakable'
    receipt = send(lead, "Worker@BOB", body)
    assert (receipt["recipient"], receipt["recipient_status"]) == ("worker@bob", "ACTIVE")
    assert alice.state_of(receipt["id"]) == "queued"

    message = receive(worker)
    assert (message["from"], message["host"], message["body"]) == ("lead@alice", "alice", body)
    assert b"unmistakable" not in network.carried
    assert "to worker@bob: settled" in alice("trace", receipt["id"]).out

    bob("reply", "--from", "worker", "--reply-to", message["id"], "--body", "done")
    assert "From @worker@bob [host: bob]" in alice("drain", "lead", "--hook").out


def test_request_and_scatter_get_their_answers(alice, bob):
    lead, near, far = alice.agent("lead"), alice.agent("near"), bob.agent("far")
    question = {"subject": "s", "body": "6 x 7?"}
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(lead.call, "mail.request", question, to="far@bob")
        far.call("mail.reply", reply_to=receive(far)["reply_to"], body="42")
        assert asked.result()["body"] == "42"

        asked = threads.submit(lead.call, "mail.scatter", question, targets="near, far@bob")
        for agent in (near, far):
            agent.call("mail.reply", reply_to=receive(agent)["id"], body="42")
        assert {reply["from"] for reply in asked.result()["replies"]} == {"near", "far@bob"}


def test_who_lists_a_peers_agents_under_addresses_that_work(alice, bob, project):
    lead = alice.agent("lead")
    bob.agent("worker", "backend")
    other = bob.agent(f"{project}-loner", project=f"{project}-other")
    assert [row["agent"] for row in alice("who", "--json").json] == ["lead", "worker@bob"]
    assert [row["host"] for row in alice.call("agent.list", tag="backend")] == ["bob"]
    assert f"{project}-other/{project}-loner@bob" in alice("who", "-a").out

    assert send(lead, f"{project}-loner@bob")["recipient"] == f"{project}-other/{project}-loner@bob"
    message = receive(other)
    assert message["from"] == f"{project}/lead@alice"
    other.call("mail.reply", reply_to=message["id"], body="back")
    assert receive(lead)["body"] == "back"


def test_a_wrong_address_is_refused_with_a_suggestion(alice, bob, project, refused):
    lead = alice.agent("lead")
    bob.agent("reviewer")
    with refused("unknown_host") as caught:
        send(lead, "reviewer@bobb")
    assert "'bob'" in caught.value.hint
    with refused("unknown_recipient") as caught:
        send(lead, "reviewr@bob", id="again", force=True)
    assert "'reviewer'" in caught.value.hint
    assert alice.state_of("again") == "rejected"
    assert drain(lead) == [], "a sender who was told needs no notice"

    for suffix in "ab":
        bob.agent(f"{project}-twin", project=f"{project}-{suffix}")
    with refused("ambiguous_recipient"):
        send(lead, f"{project}-twin@bob")


def test_a_repeated_id_arrives_once(alice, bob):
    lead, worker = alice.agent("lead"), bob.agent("worker")
    assert [send(lead, "worker@bob", id="x")["duplicate"] for _ in "12"] == [False, True]
    assert len(drain(worker)) == 1


def test_the_largest_body_arrives_whole(alice, bob):
    worker, body = bob.agent("worker"), "é" * (2 * 1024 * 1024)
    send(alice.agent("lead"), "worker@bob", body)
    assert receive(worker)["body"] == body


def test_mail_waits_while_the_link_is_down_and_says_so(alice, bob, network):
    lead, worker = alice.agent("lead"), bob.agent("worker")
    with alice.client() as watcher:
        events = watcher.events()
        next(events)
        network.cut()
        assert next(each for each in events if each["kind"] == "peer.disconnected")["host"] == "bob"

    sent = alice("send", "worker@bob", "s", "0", "--from", "lead", "--json")
    assert "waits in the outbox for bob" in sent.err
    for number in range(1, 20):
        send(lead, "worker@bob", str(number))
    typo = send(lead, "wroker@bob")["id"]
    assert "queued" in (traced := alice("trace", sent.json["id"]).out) and "outbox" in traced
    assert peer(alice, "bob")["outbox"] == 21
    assert "Left out the agents of bob" in alice("who").err

    network.heal()
    assert [receive(worker)["body"] for _ in range(20)] == [str(n) for n in range(20)]
    notice = receive(lead)
    assert notice["from"] == "rhizo" and typo in notice["body"] and "'worker'" in notice["body"]
    until(lambda: peer(alice, "bob")["outbox"] == 0)
    assert alice.state_of(typo) == "rejected"


@pytest.mark.slow
def test_a_message_whose_answer_was_lost_is_not_doubled_even_by_a_crash(alice, bob, network):
    lead, worker = alice.agent("lead"), bob.agent("worker")
    network.swallows = {"back"}
    first = bob.start("send", "lead@alice", "s", "first", "--from", "worker")
    assert receive(lead)["body"] == "first"
    first.finish()
    assert send(worker, "lead@alice", "second")["recipient_state"] == "OUTBOX"

    kill(bob.status["pid"])
    network.cut(), network.heal()
    bob("daemon", "start")
    assert receive(lead)["body"] == "second"
    assert drain(lead) == []


def test_a_full_inbox_holds_up_only_its_own_mail(alice, bob, network, refused):
    small = {"env": {"RHIZO_MAX_INBOX_MESSAGES": "1"}}
    lead, slow, quick = alice.agent("lead"), bob.agent("slow", **small), bob.agent("quick", **small)
    send(lead, "slow@bob", "1")
    with refused("inbox_full"):
        send(lead, "slow@bob", "refused")

    network.cut()
    await_state(alice, "bob", "disconnected")
    waiting = send(lead, "slow@bob", "2")["id"]
    send(lead, "quick@bob", "3")
    network.heal()
    assert receive(quick)["body"] == "3"
    until(lambda: "is full" in json.dumps(alice.call("mail.trace", id=waiting)))
    assert [receive(slow)["body"] for _ in "12"] == ["1", "2"]


@pytest.mark.slow
def test_the_outbox_is_bounded_sealed_and_expires(alice, bob, network, project, refused):
    lead, worker = alice.agent("lead", env={"RHIZO_ENCRYPT": "true"}), bob.agent("worker")
    network.cut()
    await_state(alice, "bob", "disconnected")
    brief = send(alice.client("lead", env={"RHIZO_MESSAGE_TTL": "1"}), "worker@bob", "brief")["id"]
    forged, _ = (send(lead, "worker@bob", body)["id"] for body in ("forged", "confidential"))
    with refused("outbox_full"):
        send(alice.client("lead", env={"RHIZO_MAX_INBOX_MESSAGES": "2"}), "worker@bob")

    server, key = alice.redis(), alice.key("outbox_mail", project)
    assert "confidential" not in str(server.hgetall(key))
    server.hset(key, f"{forged} worker@bob", server.hget(key, f"{brief} worker@bob"))
    until(lambda: alice.state_of(brief) == "expired")
    network.heal()
    assert bodies([receive(worker)]) == ["confidential"]
    assert "expired" in receive(lead)["body"]
    assert all(server.pttl(each) > 0 for each in server.scan_iter(alice.key("outbox*", project)))


def test_a_sender_hears_when_its_far_reader_dies(alice, bob):
    lead, namesake, owner = alice.agent("lead"), bob.agent("lead"), bob.owner()
    worker = bob.agent("worker", owner=owner)
    send(lead, "worker@bob")
    drain(worker, settle=False)
    kill(owner.pid)
    notice = receive(lead)
    assert notice["from"] == "rhizo@bob" and "worker died" in notice["subject"]
    assert drain(namesake) == []


def test_an_id_repeated_by_another_spelling_of_the_address_is_a_duplicate(alice, bob, project):
    lead, worker = alice.agent("lead"), bob.agent("worker")
    assert not send(lead, "worker@bob", "first", id="once")["duplicate"]
    assert send(lead, f"{project}/worker@bob", "second", id="once")["duplicate"]
    assert [message["body"] for message in drain(worker)] == ["first"]
