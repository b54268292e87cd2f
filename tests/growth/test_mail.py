"""Mail is bounded in bytes, and what has piled up costs the next message nothing."""

import json
import socket
import threading

import pytest

from rhizoctl.client import connect
from rhizoctl.common.home import Home
from tests.bus.coordination.support import in_background
from tests.harness.adapters.support import Window
from tests.support.host import bodies, drain, send, until

LARGE = "x" * 20_000


@pytest.mark.slow
def test_a_look_at_a_sessions_inbox_costs_the_same_however_many_wait(host, work):
    window, ana, costs = Window(host, name="coder").start(), host.agent("ana"), []
    for total in (100, 500):
        for _ in range(total - window.hearing["waiting"]):
            send(ana, "coder", type="status")
        assert window.hearing["waiting"] == total
        with work() as scripts:
            send(ana, "coder", type="status")
            assert window.hearing["waiting"] == total + 1
        costs.append(max(scripts))
    assert costs[1] < 2 * costs[0]

    send(host.agent("bob"), "coder", "from the very back")
    assert "from the very back" in window.answer_bell()


def test_a_long_backlog_reaches_a_session_once_and_in_order(host):
    window, ana = Window(host, name="coder").start(), host.agent("ana")
    window("UserPromptSubmit")
    for number in range(250):
        send(ana, "coder", f"note-{number:03}", type="status" if number % 3 else "task")
    words = []
    while text := window("PostToolBatch").text:
        words += [word for word in text.split() if word.startswith("note-")]
    assert words == [f"note-{number:03}" for number in range(250)]


def test_mail_that_returns_to_the_front_is_seen_again(host):
    window, ana = Window(host, name="coder").start(), host.agent("ana")
    window("UserPromptSubmit")
    first = send(ana, "coder", "first")["id"]
    assert "first" in window("PostToolBatch").text
    send(ana, "coder", "second")
    assert window.hearing["waiting"] == 1
    server, entry = host.redis(), f"coder {first}"
    state = json.loads(server.hget(host.key("mail_state"), entry)) | {"state": "queued"}
    server.hset(host.key("mail_state"), entry, json.dumps(state))
    server.zadd(host.key("inbox"), {f"coder {state['position']} {first} ": 0})
    assert window.hearing["waiting"] == 2


@pytest.mark.slow
def test_a_request_gets_its_reply_from_behind_a_backlog(host):
    ana, bob = host.agent("ana"), host.agent("bob")
    for _ in range(450):
        send(bob, "ana")
    asking = in_background(ana.call, "mail.request", to="bob", subject="s", body="?", timeout=60)
    bob.call("mail.reply", reply_to=bob.call("mail.receive")["id"], body="answer")
    assert asking.result()["body"] == "answer"
    assert len(bob.call("mail.peek", agent="ana", count=1000)) == 451


def test_a_broadcast_past_the_limit_reaches_nobody(host, refused):
    readers = [host.agent(f"reader{number}") for number in range(3)]
    ana = host.agent("ana", settings={"max_broadcast_bytes": 900_000})
    with refused("too_large"):
        ana.call("mail.broadcast", subject="s", body="x" * 300_001)
    assert ana.call("mail.broadcast", subject="s", body="x" * 300_000)["delivered"] == 3
    assert [len(drain(reader)) for reader in readers] == [1, 1, 1]


def test_older_settled_mail_keeps_only_its_start_and_can_still_be_answered(host):
    settings = {"max_settled_bytes": 50_000}
    ana, bob = (host.agent(name, settings=settings) for name in ("ana", "bob"))
    ids = [send(ana, "bob", LARGE)["id"] for _ in range(4)]
    assert bodies(drain(bob)) == [LARGE] * 4

    def whole():
        return [bob.call("mail.read", id=each)["body"] == LARGE for each in ids]

    until(lambda: whole() == [False, False, True, True], "the two oldest to be shortened")
    assert "no longer keeps the other 19000" in bob.call("mail.read", id=ids[0])["body"]
    assert bob.call("mail.reply", reply_to=ids[0], body="done")["recipient"] == "ana"


def test_a_client_that_is_dropped_as_overloaded_repeats_its_call_under_the_same_id(host):
    """A proxy lets the first send take effect, and then answers as an overloaded daemon does."""
    bob, home = host.agent("bob"), str(host.folder / "proxy")
    refusal = {
        "id": None,
        "error": {"code": 1003, "message": "", "data": {"code": "overloaded", "hint": "-"}},
    }

    def relay(listener):
        for is_overloaded in (True, False):
            with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(host.home.socket)
                for _, line in zip(range(2), client.makefile("rb"), strict=False):
                    daemon.sendall(line)
                    answer = daemon.makefile("rb").readline()
                    is_dropped = is_overloaded and b"mail.send" in line
                    client.sendall(json.dumps(refusal).encode() + b"\n" if is_dropped else answer)

    proxy = Home(home)
    proxy.prepare()
    with socket.create_server(proxy.socket, family=socket.AF_UNIX) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        hello = {"agent": "ana", "cwd": str(host.cwd), "env": host.env, "terminal": None}
        with connect(home=home, autostart=False, **hello) as ana:
            assert not send(ana, "bob", "once")["duplicate"]
    assert bodies(drain(bob)) == ["once"]
