from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.base.names import Address, is_normal, normalise, slug
from rhizod.base.rpc.errors import Invalid


@pytest.mark.parametrize("typed", ["Bob", " @bob, ", "`<agent:BOB>`.", "#'bob'", "[@user:bob]:"])
def test_decoration_is_dropped(typed):
    assert normalise(typed, "agent") == "bob"


@pytest.mark.parametrize("typed", ["", "a b", "a/b", "a,b", "-a", "a\nb", "a\x1b", "{a}", "*"])
def test_bad_names_are_refused(typed):
    with pytest.raises(Invalid):
        normalise(typed, "agent")


def test_addresses():
    assert Address.parse("@Shop/Bob@GPU-box") == Address("bob", "shop", "gpu-box")


@given(st.text("aZé9 @/:.#<>'-_İ") | st.text())
def test_an_address_is_refused_or_stable(text):
    with suppress(Invalid):
        address = Address.parse(text)
        assert is_normal(address.name)
        assert Address.parse(str(address)) == address


@given(st.text())
def test_any_folder_gives_a_valid_name(text):
    assert normalise(slug(text), "project") == slug(text)
