import hashlib
import hmac
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.bus.mail.message import Message
from rhizod.core.store.sealer import Forged, Sealer

SEALER = Sealer("test-secret")


@given(st.text(), st.text(), st.booleans())
def test_a_record_opens_only_with_its_secret_and_in_its_place(text, place, encrypt):
    record = SEALER.seal(text, place, encrypt=encrypt)
    assert SEALER.open(record, place) == text
    for sealer, where in ((Sealer("another"), place), (SEALER, place + "x")):
        with pytest.raises(Forged):
            sealer.open(record, where)


@given(st.text(), st.booleans(), st.characters(codec="utf-8"), st.data())
def test_any_insertion_is_caught(text, encrypt, character, data):
    record = SEALER.seal(text, "place", encrypt=encrypt)
    at = data.draw(st.integers(0, len(record)))
    with pytest.raises(Forged):
        SEALER.open(record[:at] + character + record[at:], "place")


def test_the_signature_is_as_documented():
    key = hmac.digest(b"test-secret", b"rhizo/v1/sign", hashlib.sha256)
    signed = b"".join(len(part).to_bytes(8, "big") + part for part in (b"s1", b"place", b"{}"))
    expected = hmac.digest(key, signed, hashlib.sha256).hex()
    assert SEALER.seal("{}", "place", encrypt=False) == f"s1.{expected}.{{}}"


@pytest.mark.parametrize(("age", "expired"), [(-10, False), (10, False), (3600, True)])
def test_a_message_carries_its_own_expiry_with_room_for_clock_skew(age, expired):
    assert Message.model_construct(expires_at=time.time() - age).is_expired == expired
