"""Under a memory cap, a greedy client is refused or dropped, and the others are still served.

This process plays the greedy client. The others are commands, each a process of its own.
"""

import json
import resource
import select
import socket
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.conftest import assert_no_errors
from tests.support.host import WAIT_TIMEOUT, Host, send, until
from tests.support.wire import Wire, request

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap needs prlimit")

MIB = 1024 * 1024
HEADROOM = 400 * MIB


@pytest.fixture(scope="module")
def capped():
    with Host() as host:
        send(host.agent("hoarder"), "hoarder", "x" * MIB)
        pid = host.status["pid"]
        cap = psutil.Process(pid).memory_info().data + HEADROOM
        resource.prlimit(pid, resource.RLIMIT_DATA, (cap, cap))
        yield host
        assert host.status["pid"] == pid


@pytest.fixture
def dial(capped):
    """Opens bare connections. While they are open, and after, a bystander's mail gets through."""
    daemon, listener = psutil.Process(capped.status["pid"]), capped.listen("bystander")
    descriptors = daemon.num_fds()
    with ExitStack() as connections:

        def connect():
            connection = connections.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(capped.home.socket)
            connection.settimeout(WAIT_TIMEOUT)
            return connection

        yield connect
        capped("send", "bystander", "S", "served")
        assert listener.finish().json["body"] == "served"
    until(lambda: daemon.num_fds() <= descriptors, "the daemon to close them")
    assert_no_errors(capped.log)


def lines(*frames):
    return b"".join(json.dumps(frame).encode() + b"\n" for frame in frames)


def error_on(connection):
    with connection.makefile("rb") as answers:
        return json.loads(answers.readline())["error"]["data"]["code"]


def answered(connections):
    poll, by_number = select.poll(), {each.fileno(): each for each in connections}
    for number in by_number:
        poll.register(number, select.POLLIN)
    return [by_number[number] for number, _ in poll.poll(0)]


def test_endless_lines_on_many_connections(dial):
    connections = [dial() for _ in range(30)]
    for connection in connections:
        with suppress(ConnectionError):
            connection.sendall(b"x" * 20 * MIB)
    dropped = until(lambda: len(found := answered(connections)) >= 24 and found)
    assert {error_on(each) for each in dropped} == {"overloaded"}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"[" * 200_000, "parse_error"),
        (b'{"a":' * 100 + b"1" + b"}" * 100, "frame_too_deep"),
        (b"[" + b"{}," * 10 * MIB + b"{}]", "frame_too_large"),
        (b"[" + b'"\\\\",' * MIB + b'""]', "frame_too_large"),
        (b"9" * MIB, "parse_error"),
    ],
    ids=["endless", "deep", "wide", "strings", "number"],
)
def test_a_line_that_would_be_costly_to_parse(dial, line, code):
    connection = dial()
    connection.sendall(line + b"\n")
    assert error_on(connection) == code


def test_punctuation_in_a_body_is_not_counted(capped):
    assert send(capped.agent("data"), "data", '\\"{[,' * 200_000)["inbox_depth"] == 1


def test_a_client_that_never_reads_is_held_up_and_then_gets_everything(dial):
    connection = dial()
    connection.sendall(lines(*(request("mail.peek", n, agent="hoarder") for n in range(40))))
    until(lambda: answered([connection]))
    with connection.makefile("rb") as answers:
        assert sorted(json.loads(answers.readline())["id"] for _ in range(40)) == list(range(40))
    connection.sendall(lines(*[request("mail.peek", agent="hoarder")] * 1000))
    until(lambda: answered([connection]))


@pytest.mark.parametrize(
    "requests",
    [
        lines([request("mail.peek", agent="hoarder")] * 1000),
        lines(*[request("mail.observe", agent="hoarder")] * 1000),
    ],
    ids=["batch", "waits"],
)
def test_a_client_that_asks_for_a_gigabyte_at_once_is_dropped(capped, dial, requests):
    drops = capped.log.count("dropped a connection")
    with suppress(ConnectionError):
        dial().sendall(requests)
    until(lambda: capped.log.count("dropped a connection") > drops)


def test_a_flood_of_nonsense_that_is_never_read(dial):
    connection = dial()
    connection.settimeout(1)
    with pytest.raises(TimeoutError):
        connection.sendall(b"?\n" * 10 * MIB)


def test_thousands_of_connections(dial):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))
    connections = [dial() for _ in range(3000)]
    refused = until(lambda: len(found := answered(connections)) >= 3000 - 2048 and found)
    assert {error_on(each) for each in refused} == {"too_many_connections"}


def test_more_calls_than_a_connection_may_have(capped):
    with Wire(capped, "eager") as wire:
        refusal = wire.ask([request("store.ping")] * 1025)
        assert refusal["error"]["data"]["code"] == "too_many_calls"
        assert len(wire.ask([request("store.ping")] * 1024)) == 1024
