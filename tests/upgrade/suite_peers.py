"""Paired hosts that are upgraded one after the other."""

import pytest

from tests.app.diagnosis.support import doctor
from tests.peers.support import Network, await_state, open_gateway, pair_up, peer, receive
from tests.support.host import drain, send, until
from tests.support.servers import free_port
from tests.upgrade.released import upgrade

TOLD_TO_UPGRADE = "Upgrade Rhizo on your host"
TOO_OLD = "its Rhizo is too old"


def listen(host, name, advertise=None):
    open_gateway(host, name, listen=f"127.0.0.1:{free_port()}", advertise=advertise)
    return host


@pytest.fixture
def firewall():
    """An address at which nothing answers."""
    with Network() as network:
        network.cut()
        yield network.endpoint


@pytest.mark.parametrize("dialler", ["first", "last"])
def test_mail_waits_until_the_last_host_is_upgraded(new_host, released, firewall, dialler):
    hosts = {
        name: listen(released.start_on(new_host()), name, firewall if name == dialler else None)
        for name in ("first", "last")
    }
    first, last = hosts.values()
    pair_up(*sorted(hosts.values(), key=lambda host: host is hosts[dialler]))
    ann, bob = first.agent("ann", owner=first.owner()), last.agent("bob", owner=last.owner())

    upgrade(first)
    until(lambda: TOO_OLD in peer(first, "last")["problem"], "the upgraded host to know why")
    await_state(last, "first", "disconnected")
    if dialler == "last":
        until(lambda: TOLD_TO_UPGRADE in peer(last, "first")["problem"], "the old host to be told")
        assert TOLD_TO_UPGRADE in last("peers", "list").out
    for body in "12":
        assert TOO_OLD in send(ann, "bob@last", body)["note"]
        assert send(bob, "ann@first", body)["recipient_state"] == "OUTBOX"
    assert "Upgrade Rhizo on last" in doctor(first, "bob@last", code=1)["peer_version"]["fix"]
    assert peer(first, "last")["outbox"] == peer(last, "first")["outbox"] == 2

    upgrade(last)
    send(ann, "bob@last", "3")  # which cuts short the pause between dials
    assert [receive(bob)["body"] for _ in range(3)] == ["1", "2", "3"]
    assert [receive(ann)["body"] for _ in range(2)] == ["1", "2"]
    assert not drain(ann) + drain(bob), "something was bounced, or came twice"


def test_an_invitation_in_either_direction_holds_until_the_upgrade(own, new_host, released):
    new, old = listen(own, "new"), listen(released.start_on(new_host()), "old")
    from_new, from_old = (host.call("peers.invite")["code"] for host in (new, old))
    assert TOLD_TO_UPGRADE in old("join", from_new, code=1).err
    assert TOO_OLD in new("join", from_old, code=1).err
    assert new.call("peers.list") == old.call("peers.list") == []

    upgrade(old)
    assert old.call("peers.join", code=from_new)["connected"]
    assert new.call("peers.join", code=from_old)["connected"]


def test_a_guest_keeps_its_home_its_lock_and_its_task(new_host, format_2):
    home, guest = (listen(format_2.start_on(new_host()), name) for name in ("home", "guest"))
    pair_up(home, guest)
    home("peers", "allow", "guest", "--coordination")
    guest("peers", "home", "home")
    ann = guest.agent("ann", owner=guest.owner())
    token = ann.call("lock.acquire", name="db", ttl=3600)["fencing_token"]
    ann.call("task.create", id="t", spec="In full")
    ann.call("task.claim", id="t", lease=3600)

    upgrade(home)
    assert home.call("task.get", id="t")["owner"] == "ann@guest"
    upgrade(guest)
    await_state(guest, "home", "connected")
    assert ann.call("task.get", id="t")["spec"] == "In full"
    assert ann.call("task.complete", id="t")["state"] == "COMPLETED"
    ann.call("lock.release", name="db", token=token)
    assert home.call("lease.list") == []
