"""Strict conformance to JSON-RPC 2.0, on a real socket."""

import os
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.host import bodies, drain, send
from tests.support.wire import Wire, notification, request


@pytest.fixture
def wire(rhizo):
    with Wire(rhizo, "me") as wire:
        yield wire


@pytest.mark.parametrize(
    ("frame", "code", "answered_id"),
    [
        (b'{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]', -32700, None),
        (b"\xff\xfe", -32700, None),
        (b"[" * 100_000, -32700, None),
        (b'{"jsonrpc": "2.0", "method": 1, "params": "bar"}', -32600, None),
        (b"[]", -32600, None),
        (b"[" * 40 + b"]" * 40, -32600, None),
        ({"id": 7, "method": "store.ping"}, -32600, 7),
        (request("store.ping", True), -32600, None),
        (request("store.ping") | {"params": None}, -32600, 1),
        (request("mail.sned", "text id"), -32601, "text id"),
        (request("mail.send", None, to=5), -32602, None),
        (request("mail.receive", timeout=-1), -32602, 1),
        (request("mail.count") | {"params": ["x"]}, -32602, 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_standard_errors_leave_the_connection_usable(wire, frame, code, answered_id):
    answer = wire.ask(frame)
    assert (answer["jsonrpc"], answer["error"]["code"], answer["id"]) == ("2.0", code, answered_id)
    assert wire.ask(request("store.ping"))["result"]["reply"] == "PONG"


def test_an_unknown_parameter_gets_a_suggestion(wire):
    assert "'timeout'" in wire.ask(request("mail.receive", timout=1))["error"]["message"]


def test_notifications_act_and_are_never_answered(rhizo, wire):
    silent = notification("mail.send", to="me", subject="S", body="B")
    wire.write(silent, notification("no.such"), [notification("store.ping")] * 2)
    assert wire.ask(request("mail.count", "last")) == {
        "jsonrpc": "2.0",
        "id": "last",
        "result": {"agent": "me", "count": 1, "known": True},
    }


def test_a_batch(wire):
    answers = wire.ask([request("store.ping", 1), notification("store.ping"), 5, request("no", 2)])
    assert [(each["id"], each.get("error", {}).get("code")) for each in answers] == [
        (1, None),
        (None, -32600),
        (2, -32601),
    ]


def test_pipelined_sends_keep_their_order(rhizo, wire):
    wire.write(*(request("mail.send", n, to="me", subject="S", body=str(n)) for n in range(200)))
    assert all("result" in wire.read() for _ in range(200))
    assert bodies(drain(rhizo.client("me"))) == [str(n) for n in range(200)]


def test_calls_run_together_and_a_wait_can_be_cancelled(rhizo, wire):
    wire.write(request("mail.receive", "wait"))
    assert wire.ask(request("store.ping", "quick"))["id"] == "quick"
    answer = wire.ask(notification("rpc.cancel", id="wait"))
    assert (answer["id"], answer["error"]["data"]["code"]) == ("wait", "cancelled")
    send(rhizo.agent("lead"), "me", force=True)
    assert rhizo("listen", "me").json["attempt"] == 1


def test_a_client_that_has_finished_writing_still_gets_its_answers(wire):
    wire.write(request("mail.send", to="me", subject="S", body="B"))
    wire.socket.shutdown(socket.SHUT_WR)
    assert wire.read()["result"]["status"] == "ENQUEUED"


def test_an_endless_line_is_refused(wire):
    with suppress(ConnectionError):
        wire.socket.sendall(b"x" * 40 * 1024 * 1024)
    assert wire.read()["error"]["data"]["code"] == "frame_too_large"


def test_discover_describes_every_method(wire):
    document = wire.ask(request("rpc.discover"))["result"]
    methods = {method["name"]: method for method in document["methods"]}
    required = [param["name"] for param in methods["mail.send"]["params"] if param["required"]]
    assert sorted(required) == ["body", "subject", "to"]
    assert "from" in document["components"]["schemas"]["Envelope"]["properties"]
    assert all(method["description"] for method in methods.values())


def test_the_socket_is_private(rhizo):
    path = Path(rhizo.status["socket"])
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")
def test_another_user_is_refused_even_if_the_permissions_let_it_in(own):
    path = Path(own.status["socket"])
    for each in (path, *path.parents[:4]):
        each.chmod(0o777)
    stranger = (
        "import os, socket, sys; os.setuid(65534); s = socket.socket(socket.AF_UNIX);"
        "s.connect(sys.argv[1]); print(s.recv(1))"
    )
    assert own.spawn(sys.executable, "-c", stranger, path).finish().text == "b''"
    assert "refused a connection from user 65534" in own.log
