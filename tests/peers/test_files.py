import hashlib
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rhizod.peers.files.storage import MAX_FILE
from rhizod.peers.files.transfers import MAX_OPEN, PIECE
from tests.peers.support import await_state, receive


def state_of(host, offer):
    return next(each["state"] for each in host.call("files.list") if each["id"] == offer["id"])


def offer_of(project, data, number=1, **fields):
    return {
        "id": f"file_{project[1:]}{number:08x}",
        "name": "gift.txt",
        "size": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "note": None,
        "sender": "mole",
        "sender_project": project,
        "to": "lead",
        "to_project": None,
    } | fields


@pytest.mark.parametrize("size", [0, 2 * PIECE + 1])
def test_a_file_arrives_as_it_was_when_offered_and_only_when_accepted(alice, bob, size):
    lead, worker, data = alice.agent("lead"), bob.agent("worker"), random.Random(1).randbytes(size)
    (source := alice.cwd / "run log.txt").write_bytes(data)
    offer = alice("files", "send", "worker@bob", source.name, "--from", "lead", "--json").json
    source.write_text("changed since")
    notice = receive(worker)
    assert notice["from"] == "lead@alice" and f"files accept {offer['id']}" in notice["body"]
    assert not list(Path(bob.home.data).rglob(f"{offer['id']}*"))

    saved = Path(bob("files", "accept", offer["id"]).text)
    assert (saved.name, saved.read_bytes()) == ("run_log.txt", data)
    assert saved.stat().st_mode & 0o777 == 0o600 and list(saved.parent.iterdir()) == [saved]
    assert bob.call("files.accept", id=offer["id"])["path"] == str(saved)
    assert "accepted" in receive(lead)["subject"] and "accepted" in alice("files", "list").out
    assert not Path(alice.home.data, "offers", offer["id"]).exists()


def test_either_side_can_cancel(alice, bob, refused):
    lead, _ = alice.agent("lead"), bob.agent("worker")
    (alice.cwd / "a").write_text("a")
    for host in (alice, bob):
        offer = lead.call("files.send", to="worker@bob", path="a")
        host("files", "cancel", offer["id"])
        assert state_of(alice, offer) == state_of(bob, offer) == "cancelled"
        with refused("offer_over"):
            bob.call("files.accept", id=offer["id"])


def test_an_offer_outlasts_a_broken_link(alice, bob, network, refused):
    lead, _ = alice.agent("lead"), bob.agent("worker")
    (alice.cwd / "a").write_text("a")
    offer = lead.call("files.send", to="worker@bob", path="a")
    network.cut()
    with refused("host_unreachable"):
        bob.call("files.accept", id=offer["id"], into=".")
    assert not list(bob.cwd.iterdir())
    network.heal()
    await_state(bob, "alice", "connected")
    assert Path(bob.call("files.accept", id=offer["id"], into=".")["path"]).read_text() == "a"


def test_what_cannot_be_sent_leaves_nothing_behind(alice, bob, refused):
    lead, _ = alice.agent("lead"), bob.agent("worker")
    os.mkfifo(alice.cwd / "pipe")
    (alice.cwd / "a").touch(), (alice.cwd / "huge").touch()
    os.truncate(alice.cwd / "huge", MAX_FILE + 1)
    before = set(Path(alice.home.data, "offers").iterdir()), alice.call("files.list")
    for to, path, why in [
        ("worker@bob", "huge", "too_large"),
        ("worker@bob", "pipe", "not_a_file"),
        ("worker@bob", ".", "not_a_file"),
        ("worker@bob", "missing", "cannot_read"),
        ("nobody@bob", "a", "unknown_recipient"),
        ("worker", "a", "not_remote"),
    ]:
        with refused(why):
            lead.call("files.send", to=to, path=path)
    assert (set(Path(alice.home.data, "offers").iterdir()), alice.call("files.list")) == before


def test_a_hostile_name_escapes_nowhere_and_replaces_nothing(alice, puppet, project):
    (_, link), lead = puppet(), alice.agent("lead")
    (alice.cwd / "_bashrc").symlink_to(alice.folder / "elsewhere")
    link.call("file.offer", **(offer := offer_of(project, b"x", name="../../.bashrc")))
    with ThreadPoolExecutor() as threads:
        accepted = threads.submit(lead.call, "files.accept", id=offer["id"], into=".")
        link.answer("file.read", {}, b"x"), link.answer("file.close")
        assert accepted.result()["path"] == str(alice.cwd / "_bashrc-2")
    assert not (alice.folder / "elsewhere").exists()


@pytest.mark.parametrize("sent", [b"evil", b"good and more", b""])
def test_other_bytes_than_those_offered_are_not_kept(alice, puppet, project, refused, sent):
    (_, link), lead = puppet(), alice.agent("lead")
    link.call("file.offer", **(offer := offer_of(project, b"good")))
    with ThreadPoolExecutor() as threads, refused("bad_checksum"):
        accepted = threads.submit(lead.call, "files.accept", id=offer["id"], into=".")
        link.answer("file.read", {}, sent), link.answer("file.close")
        accepted.result()
    assert not list(alice.cwd.iterdir()) and state_of(alice, offer) == "failed"


def test_a_link_that_ends_during_a_call_is_named(alice, puppet, project, refused):
    (made, link), lead = puppet(), alice.agent("lead")
    link.call("file.offer", **(offer := offer_of(project, b"good")))
    with ThreadPoolExecutor() as threads, refused("host_unreachable") as caught:
        accepted = threads.submit(lead.call, "files.accept", id=offer["id"], into=".")
        link.read(), link.socket.close()
        accepted.result()
    assert f"no link to {made.hostname}" in caught.value.message


def test_offers_are_bounded_kept_to_their_peer_and_end_with_it(alice, bob, puppet, project):
    (made, link), lead, _ = puppet(), alice.agent("lead"), bob.agent("worker")
    (alice.cwd / "a").write_text("for bob")
    for_bob = lead.call("files.send", to="worker@bob", path="a")
    assert link.call("file.read", id=for_bob["id"], offset=0) == "unknown_transfer"
    assert link.call("file.close", id=for_bob["id"], state="cancelled") == "unknown_transfer"
    assert link.call("file.offer", **offer_of(project, b"x", id=for_bob["id"])) == "id_taken"
    assert link.call("file.offer", **offer_of(project, b"", size=MAX_FILE + 1)) == "invalid_params"

    offers = [offer_of(project, b"x", number) for number in range(MAX_OPEN + 1)]
    assert [link.call("file.offer", **each) for each in offers].index("too_many_offers") == MAX_OPEN
    alice.call("peers.revoke", host=made.hostname)
    assert (state_of(alice, offers[0]), state_of(alice, for_bob)) == ("cancelled", "offered")


def test_accepting_again_clears_what_a_killed_daemon_left(alice, bob):
    lead, _ = alice.agent("lead"), bob.agent("worker")
    (alice.cwd / "a").write_text("whole")
    offer = lead.call("files.send", to="worker@bob", path="a")
    (bob.cwd / f".rhizo-{offer['id']}-k3x9").write_text("who")
    bob.call("files.accept", id=offer["id"], into=".")
    assert {each.name: each.read_text() for each in bob.cwd.iterdir()} == {"a": "whole"}


"""File offers between paired hosts."""
