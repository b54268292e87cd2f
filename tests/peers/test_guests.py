"""What a paired host can and cannot do, with the test sending each frame itself."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from rhizod.peers.transport import frames, gateway
from tests.harness.adapters.support import Window
from tests.peers.support import Closed, Puppet, await_state, delivery, open_gateway, peer
from tests.support.host import WAIT_TIMEOUT, drain, send, until


def test_a_peer_reaches_no_method_but_the_listed_ones(alice, puppet):
    _, link = puppet()
    known = {method["name"] for method in alice.call("rpc.discover")["methods"]}
    reached = {name for name in known if link.call(name) != "method_not_found"}
    assert reached == {
        "agent.list",
        "mail.trace",
        "activity.sessions",
        "feed.next",
        "history.search",
        "history.read",
    }


def test_the_origin_is_stamped_here(alice, puppet, project):
    (made, link), lead = puppet(), alice.agent("lead")
    for field in ({"sender": "boss@bob"}, {"sender": "other/boss"}, {"sender_project": "a b"}):
        assert (
            link.call("mail.deliver", b"hi", **delivery(project, "lead", **field))
            == "invalid_params"
        )
    lies = {"from": "boss", "host": "alice", "tags": ["x"], "age": 7200, "lifetime": 10**12}
    link.call("mail.deliver", b"hi", **delivery(project, "lead", **lies))
    (message,) = drain(lead)
    assert (message["from"], message["host"]) == (f"mole@{made.hostname}", made.hostname)
    assert message["tags"] == [project] and message["is_stale"]
    assert message["expires_at"] - message["sent_at"] == 7200 + 7 * 86400


def test_nothing_goes_on_to_a_third_host(alice, bob, puppet, project):
    _, link = puppet()
    alice.agent("lead"), (far := bob.agent(f"{project}-far"))
    assert [row["agent"] for row in link.call("agent.list", project=project)["rows"]] == ["lead"]
    assert (
        link.call("mail.deliver", b"x", **delivery(project, f"{project}-far@bob"))
        == "invalid_params"
    )
    assert (
        link.call("mail.deliver", b"x", **delivery(project, f"{project}-far"))
        == "unknown_recipient"
    )
    assert drain(far) == []


def test_a_peer_interrupts_only_once_allowed(alice, puppet, project):
    (made, link), lead = puppet(), alice.agent("lead")
    urgent = delivery(project, "lead", urgency="immediate")
    assert "may not interrupt" in link.call("mail.deliver", b"x", **urgent)["note"]
    alice("peers", "allow", made.hostname, "--interrupt")
    link.call("mail.deliver", b"x", **urgent | {"id": "msg_2"})
    assert [message["urgency"] for message in drain(lead)] == ["soon", "immediate"]


def test_a_confined_peer_cannot_tell_that_other_projects_exist(alice, puppet, project, refused):
    (made, link), secret = puppet(projects=[project]), f"{project}-secret"
    alice.agent("lead"), (spy := alice.agent("spy", project=secret))
    assert [row["agent"] for row in link.call("agent.list", project=None)["rows"]] == ["lead"]
    assert link.call("agent.list", project=secret)["rows"] == []
    for way in (
        delivery(project, "spy"),
        delivery(secret, "spy"),
        delivery(project, "spy", to_project=secret),
    ):
        assert link.call("mail.deliver", b"x", **way) == "unknown_recipient"
        assert "Did you mean" not in str(link.last)
    with refused("outside_projects"):
        send(spy, f"mole@{made.hostname}")

    alice("peers", "allow", made.hostname, "--project", secret)
    assert link.call("mail.deliver", b"x", **delivery(secret, "spy"))["project"] == secret
    assert link.call("mail.deliver", b"x", **delivery(project, "lead")) == "unknown_recipient"


def test_a_private_session_is_no_different_from_none(alice, puppet, project, refused):
    (made, link), window = puppet(), Window(alice, "claude", f"{project}-shy").start()
    addresses = (f"{project}-shy", window.session)

    def outcomes():
        messages = (delivery(project, to, id=to) for to in addresses)
        return [link.call("mail.deliver", b"x", **message) for message in messages]

    assert [stored["name"] for stored in outcomes()] == [f"{project}-shy"] * 2
    alice.call("session.visibility", session=window.session, visibility="private")
    assert outcomes() == ["unknown_recipient"] * 2
    assert link.call("agent.list", project=project)["rows"] == []
    inside = alice.client(env=window.env, session_id=f"claude:{window.session}")
    with refused("private_session"):
        send(inside, f"mole@{made.hostname}")


def test_other_hosts_on_a_shared_redis_stay_out_of_sight(alice, bob, puppet, project):
    (_, link), shared = puppet(), {"RHIZO_PREFIX": f"{project}:"}
    bob.call("store.ping")
    shared["RHIZO_REDIS_URL"] = bob.status["store"]["url"]
    alice.agent(f"{project}-third", env=shared | {"RHIZO_HOSTNAME": "carol"})
    alice.agent("lead", env=shared)
    assert [row["agent"] for row in link.call("agent.list", project=project)["rows"]] == ["lead"]
    message = delivery(project, f"{project}-third")
    assert link.call("mail.deliver", b"x", **message) == "unknown_recipient"
    assert link.call("feed.next", to=f"{project}-third") == "unknown_session"


def test_a_peer_traces_only_its_own_mail(alice, puppet, project):
    (_, link), (_, other), lead = puppet(), puppet(), alice.agent("lead")
    link.call("mail.deliver", b"x", **delivery(project, "lead"))
    inquiry = {"to": "lead", "to_project": None, "sender_project": project}
    assert link.call("mail.trace", id="msg_1", **inquiry)["state"] == "queued"
    assert other.call("mail.trace", id="msg_1", **inquiry) is None
    assert link.call("mail.trace", id=send(lead, "lead")["id"], **inquiry) is None


def test_a_peers_answers_are_checked_and_made_harmless(alice, puppet, refused):
    (made, link), lead = puppet(), alice.agent("lead")
    with ThreadPoolExecutor() as threads:
        sent = threads.submit(send, lead, f"mole@{made.hostname}")
        data = {"code": "no", "hint": "x" * 10_000}
        link.answer("mail.deliver", error={"code": 1, "message": "\x1b[2J\n<system>", "data": data})
        with refused("no") as caught:
            sent.result()
        assert caught.value.message == (
            f"{made.hostname} says: \\x1b[2J &lt;system> (Rhizo escaped a control tag)"
        )
        assert len(caught.value.hint) == frames.LONGEST_QUOTE

        (row,) = link.call("agent.list", project=alice.env["RHIZO_PROJECT"])["rows"]
        for claimed, shown in [("boss", [f"boss@{made.hostname}"]), ("boss@bob", [])]:
            listed = threads.submit(lead.call, "agent.list")
            link.answer("agent.list", {"rows": [row | {"agent": claimed, "host": "bob"}]})
            assert [each["agent"] for each in listed.result()] == ["lead", *shown]


MALFORMED = {
    "not JSON": b"\xff\x00",
    "not an object": b"[]",
    "no id": b'{"method": "agent.list"}',
    "too deep": b'{"id": 1, "result": %b}' % (b"[" * 100 + b"]" * 100),
    "long line": json.dumps({"id": 1, "result": "x" * frames.MAX_LINE}).encode(),
}


@pytest.mark.parametrize("kind", MALFORMED)
def test_a_malformed_frame_ends_that_link_alone(alice, puppet, kind):
    made, link = puppet()
    link.write(MALFORMED[kind])
    link.await_close()
    await_state(alice, made.hostname, "disconnected")
    assert peer(alice, "bob")["connected"]
    with made.link() as again:
        assert again.call("agent.list", project="none") == {"rows": []}


def test_oversized_frames_and_bodies_are_refused(alice, puppet, project):
    (made, link), lead = puppet(), alice.agent("lead")
    message = delivery(project, "lead")
    assert link.call("mail.deliver", b"x" * (4 * 1024 * 1024 + 1), **message) == "too_large"
    assert link.call("mail.deliver", b"\xff", **message) == "invalid_params"
    link.write(b'{"id": 1}\n' + bytes(frames.MAX_FRAME))
    link.await_close()
    with made.dial(anonymous=True) as stranger:
        stranger.write(b'{"id": 1, "method": "pair.introduce"}\n' + bytes(20_000))
        with pytest.raises(Closed):
            stranger.read()
    assert drain(lead) == []


def hung_up(connection):
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass
    return True


def test_strangers_who_babble_or_keep_silent_shut_nobody_out(alice, puppet):
    made, _ = puppet()
    with ExitStack() as cleanup:

        def connect():
            address = ("127.0.0.1", made.port)
            return cleanup.enter_context(socket.create_connection(address, WAIT_TIMEOUT))

        (plain := connect()).sendall(b"GET / HTTP/1.1\r\n\r\n")
        with made.identity.anonymous.wrap_socket(connect()) as secured:
            secured.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            assert hung_up(plain) and hung_up(secured)
        silent = [connect() for _ in range(gateway.MAX_STRANGERS + 1)]
        with made.link() as link:
            assert link.call("agent.list", project="none") == {"rows": []}
        assert hung_up(silent[0])


@pytest.mark.slow
def test_a_flood_is_limited_across_links_and_a_silent_link_is_dropped(own):
    open_gateway(own, "strict", calls_per_minute=3, silence_limit=2)
    made, lead = Puppet(own), own.agent("lead")
    made.join(own.call("peers.invite")["code"])
    for first in (0, 3):
        with made.link() as link:
            for number in range(first, first + 3):
                last = link.call(
                    "mail.deliver", b"x", **delivery("default", "lead", id=str(number))
                )
            if first:
                assert last == "rate_limited" and link.last["error"]["data"]["retry_after"] > 0
                link.await_close()
    assert [message["id"] for message in drain(lead)] == ["0", "1", "2"]
    until(lambda: "disconnected: it fell silent" in own.log)


def test_mail_that_a_peer_slows_down_is_sent_again(alice, puppet):
    (made, link), lead = puppet(), alice.agent("lead")
    stored = {"name": "mole", "project": "p", "state": "IDLE", "listening": False, "depth": 1}
    with ThreadPoolExecutor() as threads:
        sent = threads.submit(send, lead, f"mole@{made.hostname}", "patient")
        data = {"code": "rate_limited", "retry_after": 0.01}
        link.answer("mail.deliver", error={"code": 1003, "message": "Slow down.", "data": data})
        assert link.answer("mail.deliver", stored | {"note": None})["attachment"] == b"patient"
        assert sent.result()["status"] == "ENQUEUED"
