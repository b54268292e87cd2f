"""Whatever a client or a tamperer supplies, the answer is a result or a refusal, never a fault."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.host import bodies, drain, send
from tests.support.wire import Wire, request

fuzz = settings(suppress_health_check=list(HealthCheck), max_examples=150)

AREAS = ("agent.", "channel.", "mail.", "quarantine.")
addresses = st.text("aé9 @/:.*,#<>'\"\\\x00\n{}İ", max_size=12) | st.text(max_size=12)
scalars = (
    st.sampled_from([None, True, False, 0, -1, 2**53, 2**64, 10**400, 1e308, 1e-320, "", "me"])
    | st.sampled_from(["x" * 2000, "queued", "settled", "00000000000001", "reply:", "*"])
    | addresses
)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(addresses, scalars, max_size=1)


@pytest.fixture
def wire(rhizo):
    with Wire(rhizo, "me") as wire:
        yield wire


def assert_is_no_fault(answer):
    error = answer.get("error")
    assert not error or (error["code"] in (-32602, 1001) and error["data"]["hint"]), answer


@pytest.mark.slow
def test_any_address(wire):
    @fuzz
    @given(addresses, st.booleans())
    def check(to, force):
        assert_is_no_fault(
            wire.ask(request("mail.send", to=to, subject="S", body="B", force=force))
        )

    check()


@pytest.mark.slow
def test_any_value_for_any_parameter(wire):
    methods = wire.ask(request("rpc.discover"))["result"]["methods"]
    places = [
        (each["name"], param["name"], [p["name"] for p in each["params"] if p["required"]])
        for each in methods
        if each["name"].startswith(AREAS) and not each["x-waits"]
        for param in each["params"]
    ]

    @settings(fuzz, max_examples=1000)
    @given(st.sampled_from(places), values)
    def check(place, value):
        name, param, required = place
        params = dict.fromkeys(required, "me") | {param: value}
        assert_is_no_fault(wire.ask(request(name) | {"params": params}))

    check()


def test_any_line_is_answered_and_so_is_the_next(wire):
    @fuzz
    @given(st.binary().map(lambda line: line.replace(b"\n", b" ")).filter(bytes.strip))
    def check(line):
        assert wire.ask(line)["error"]["code"] in (-32700, -32600)
        assert wire.ask(request("store.ping", "next"))["id"] == "next"

    check()


@pytest.mark.slow
def test_any_stored_envelope_is_shown_unchanged_or_not_at_all(rhizo):
    worker, server = rhizo.agent("worker"), rhizo.redis()
    fields = ["state", "position", "sender", "answers", "attempt", "expires_at", "request"]

    def splice(record, at, patch):
        return record[: at % len(record)].encode() + patch + record[at % len(record) + 1 :].encode()

    @settings(fuzz, phases=[Phase.generate])  # a failure leaves the inbox unfit for shrinking
    @given(st.tuples(st.sampled_from(fields), values) | st.tuples(st.integers(0), st.binary()))
    def check(damage):
        where, what = damage
        sent = send(worker, "worker", "target")["id"]
        key = rhizo.key("mail_state" if where in fields else "mail")
        stored = server.hget(key, f"worker {sent}")
        if where in fields:
            server.hset(key, f"worker {sent}", json.dumps(json.loads(stored) | {where: what}))
        else:
            server.hset(key, f"worker {sent}", splice(stored, where, what))
        send(worker, "worker", "next")
        assert bodies(worker.call("mail.peek")) in (["target", "next"], ["next"])
        assert bodies(drain(worker)) in (["target", "next"], ["next"])

    check()
