"""The parsers that face other hosts, and the rate limit, on generated input."""

import json
import shlex
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.base.rpc.errors import RhizoError
from rhizod.peers.files import storage
from rhizod.peers.files.transfers import Piece
from rhizod.peers.transport import endpoints, frames
from rhizod.peers.transport.codes import PREFIX, Code
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.link import TokenBucket
from tests.peers.support import delivery
from tests.peers.test_files import offer_of


def hexes(size):
    return st.binary(min_size=size, max_size=size).map(bytes.hex)


places = st.builds(Endpoint, st.ip_addresses().map(str), st.integers(0, 65535))
codes = st.builds(Code, hexes(8), hexes(24), hexes(32), places)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)


@given(codes, st.integers(1, 100), st.sampled_from(["{}", "\ufeff`rhizoctl join {}`.\r\n", "'{}'"]))
def test_a_code_survives_being_pasted(code, cut, around):
    text = str(code)
    assert Code.parse(around.format(f"{text[:cut]}\r\n  {text[cut:]}")) == code


@given(codes, st.data())
def test_any_altered_or_cut_code_is_refused(code, data):
    text = str(code)
    at = data.draw(st.integers(0, len(text) - 1))
    other = data.draw(st.sampled_from("Aa0_-!").filter(lambda letter: letter != text[at]))
    for altered in (text[:at], text[:at] + text[at + 1 :], text[:at] + other + text[at + 1 :]):
        with pytest.raises(RhizoError):
            Code.parse(altered)


@given(st.text() | st.text("ABCxyz019_-"))
def test_no_text_passes_for_a_code(text):
    with pytest.raises(RhizoError):
        Code.parse(PREFIX + text)


@given(st.text("[]:.-019af \n"))
def test_an_endpoint_is_refused_or_has_one_spelling(text):
    try:
        endpoint = Endpoint.parse(text)
    except RhizoError:
        return
    assert Endpoint.parse(str(endpoint)) == endpoint and endpoint.port <= 65535


@given(st.ip_addresses(), st.sampled_from(["off", "lan", "tailscale"]))
def test_no_mode_allows_a_public_address(address, mode):
    assert not (address.is_global and endpoints.allows(mode, str(address)))


@given(st.integers(0, 2**53 - 1), st.binary())
def test_bytes_cross_in_a_frame_unchanged(call_id, data):
    answer = frames.decode(frames.success(call_id, Piece(attachment=data)))
    assert answer.id == call_id and Piece.model_validate(answer.result).attachment == data


lines = st.dictionaries(st.sampled_from(["id", "method", "params", "result", "error"]), values)


@given(st.binary() | lines.map(lambda line: json.dumps({"id": 1} | line).encode()), st.binary())
def test_any_frame_is_understood_or_refused(line, rest):
    with suppress(RhizoError):
        frame = frames.decode(line + b"\n" + rest)
        assert type(frame.id) is int


@pytest.mark.slow
def test_any_params_get_an_answer_and_no_internal_error(alice, puppet, project):
    (_, link), _ = puppet(), alice.agent("lead")
    sound = {
        "mail.deliver": delivery(project, "lead"),
        "mail.trace": delivery(project, "lead"),
        "agent.list": {"project": project},
        "file.offer": offer_of(project, b"x"),
        "file.read": {"id": offer_of(project, b"x")["id"], "offset": 0},
        "file.close": {"id": offer_of(project, b"x")["id"], "state": "failed"},
    }

    @settings(max_examples=250)
    @given(st.sampled_from([(m, key) for m in sound for key in sound[m]]), values.filter(is_json))
    def check(place, value):
        method, key = place
        assert link.call(method, b"body", **sound[method] | {key: value}) != "internal_error"

    check()


def is_json(value):
    return "Infinity" not in json.dumps(value)


@given(st.text() | st.text("./\\-~ a\x00é", max_size=400))
def test_a_saved_name_is_one_plain_word(given_name):
    name = storage.safe_name(given_name)
    assert name and name[0] not in ".-" and "/" not in name and name.isprintable()
    assert len(name.encode()) <= storage.LONGEST_NAME
    assert shlex.quote(f"x{name.encode('ascii', 'ignore').decode()}")[0] == "x"


@given(st.integers(1, 20), st.lists(st.floats(0, 10), max_size=60))
def test_the_bucket_holds_a_minutes_worth_and_its_advice_is_good(rate, gaps):
    bucket, now = TokenBucket(), 0
    for earlier, gap in enumerate(gaps):
        now += gap
        try:
            bucket.spend(rate, now)
        except RhizoError as refusal:
            assert earlier >= rate
            now += refusal.details["retry_after"] + 1e-6
            bucket.spend(rate, now)
        assert earlier + 1 <= rate + now * rate / 60 + 1e-6
