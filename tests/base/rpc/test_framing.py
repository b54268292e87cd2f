import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.base.rpc import framing
from rhizod.base.rpc.errors import Malformed, RhizoError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("2.0"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["jsonrpc", "id", "method", "params"]), inner)
    ),
    max_leaves=8,
)


@given(
    st.lists(values, max_size=4), st.integers(1, 40), st.sampled_from([b"\n", b"\r\n", b"\n \n"])
)
def test_frames_come_out_the_same_however_the_bytes_are_cut(sent, size, ending):
    data = b"".join(json.dumps(each).encode() + ending for each in sent) + b'{"unfinished'
    lines = framing.LineSplitter(10_000)
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    assert [framing.decode(line, 32) for piece in pieces for line in lines.feed(piece)] == sent


@given(st.binary() | values.map(lambda value: json.dumps(value).encode()))
def test_any_line_is_a_request_or_a_standard_error(line):
    try:
        outcome = framing.as_request(framing.decode(line, 32)).method
    except RhizoError as error:
        outcome = error.number
    assert isinstance(outcome, str) or outcome in (-32700, -32600)


def test_the_bounds_are_exact():
    lines = framing.LineSplitter(4)
    assert list(lines.feed(b"1234\n1234")) == [b"1234"]
    with pytest.raises(Malformed):
        list(lines.feed(b"5"))
    assert framing.decode(b"[[[1]]]", 3) == [[[1]]]
    with pytest.raises(Malformed):
        framing.decode(b"[[[[]]]]", 3)


@given(st.lists(values, max_size=4), st.text('\\",[{x', max_size=12))
def test_a_line_weighs_the_same_whatever_its_strings_hold(sent, text):
    def surcharge(text):
        line = json.dumps([text, *sent, text, " " * 1000]).encode()
        return framing.parsed_size(line) - len(line)

    assert surcharge(text) == surcharge("") > 0
