"""Two hosts, each in a network namespace of its own, with one cable between them."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from rhizoctl.client import RhizoError
from rhizod.peers.files.storage import MAX_FILE
from rhizod.peers.transport import frames
from rhizod.peers.transport.codes import Code
from tests.conftest import assert_no_errors
from tests.peers.machines import Machine
from tests.peers.support import Closed, Puppet, await_state, open_gateway, pair_up, peer, receive
from tests.peers.test_guests import MALFORMED
from tests.support.host import drain, kill, send, until

MESSAGES = 1000


@pytest.fixture
def machines():
    with Machine("10.77.0.1") as alice, Machine("10.77.0.2") as bob:
        alice.ip(f"link add eth0 type veth peer name eth0 netns {bob.holder.pid}")
        for machine in (alice, bob):
            machine.ip(f"address add {machine.address}/24 dev eth0")
            machine.ip("link set eth0 up")
        for machine, name in ((alice, "alice"), (bob, "bob")):
            until(lambda m=machine: "state UP" in m.shell("ip link show eth0").out)
            gateway = open_gateway(machine, name, listen=None, silence_limit=2)
            assert gateway["advertise"] == f"{machine.address}:7947"
        yield alice, bob
        assert_no_errors(alice.log + bob.log)


@contextmanager
def unplugged(machine, other):
    machine.ip("link set eth0 down")
    yield
    machine.ip("link set eth0 up")


@contextmanager
def swallowed(machine, other):
    """Its packets go to a hardware address that nobody has. The other's still arrive."""
    machine.ip(f"neighbour replace {other.address} lladdr 02:00:00:00:00:01 dev eth0")
    yield
    machine.ip(f"neighbour delete {other.address} dev eth0")


@contextmanager
def killed(machine, other):
    kill(machine.status["pid"])
    yield
    machine("daemon", "start")


def write_all(machine, to, may_go_on):
    """Send as a careful script does: the same id again until it is accepted."""
    client = machine.client("writer")
    for number in range(MESSAGES):
        until(lambda n=number: may_go_on(n))

        def accepted(number=number):
            try:
                return send(client, to, str(number), id=f"{machine.address}-{number}")
            except RhizoError as error:
                assert error.exit_code == 3, error
                return None

        until(accepted)
        time.sleep(0.01)


def test_a_thousand_messages_each_way_outlast_partitions_and_crashes(machines):
    alice, bob = machines
    pair_up(alice, bob)
    for machine in machines:
        machine.agent("reader").close()
    faults = [
        (fault, *order)
        for fault in (swallowed, unplugged, killed)
        for order in (machines, machines[::-1])
    ]
    share, begun = MESSAGES // (len(faults) + 1), 0

    def may_go_on(number):
        """Each fault strikes while mail flows, and has mail left to hold up."""
        return number < (begun + 1.5) * share

    def arrived(machine):
        return machine.call("mail.count", agent="reader")["count"]

    with ThreadPoolExecutor() as threads:
        writers = [
            threads.submit(write_all, alice, "reader@bob", may_go_on),
            threads.submit(write_all, bob, "reader@alice", may_go_on),
        ]
        for number, (fault, victim, other) in enumerate(faults, start=1):
            until(lambda n=number: min(map(arrived, machines)) >= n * share)
            with fault(victim, other):
                begun = number
                name = "alice" if victim is alice else "bob"
                await_state(other, name, "disconnected")
                until(lambda o=other, n=name: peer(o, n)["outbox"] > share // 2)
        for writer in writers:
            writer.result()

    for machine, name in ((alice, "bob"), (bob, "alice")):
        until(lambda m=machine, n=name: peer(m, n)["outbox"] == 0)
    for machine in machines:
        reader = machine.client("reader")
        assert [int(each["body"]) for each in drain(reader) + drain(reader)] == list(
            range(MESSAGES)
        )
        assert drain(machine.client("writer")) == [], "nothing was returned"
    assert "fell silent" in alice.log and "fell silent" in bob.log


def test_the_largest_file_crosses_and_mail_passes_it(machines):
    alice, bob = machines
    pair_up(alice, bob)
    lead, worker, data = (
        alice.agent("lead"),
        bob.agent("worker"),
        random.Random(1).randbytes(MAX_FILE),
    )
    (alice.cwd / "big").write_bytes(data)
    lead.call("files.send", to="worker@bob", path="big")
    accepting = bob.start("files", "accept", receive(worker)["id"], "--into", ".")
    until(lambda: any(each.stat().st_size for each in bob.cwd.iterdir()))
    send(lead, "worker@bob", "meanwhile")
    assert receive(worker)["body"] == "meanwhile"
    assert Path(accepting.finish().text).read_bytes() == data


def test_only_a_sound_invitation_pairs_and_only_once(machines, refused):
    alice, bob = machines
    brief, used = alice.call("peers.invite", expires=1), alice.call("peers.invite")["code"]
    sound = Code.parse(alice.call("peers.invite")["code"])
    assert Puppet(alice, connect=bob.connect).join(used)["hostname"] == "alice"
    until(lambda: any(each["state"] == "expired" for each in alice.call("peers.invitations")))
    for code, why in [
        (used, "invitation_used"),
        (brief["code"], "invitation_expired"),
        (replace(sound, secret="0" * 48), "invitation_unknown"),
        (replace(sound, host_id="0" * 64), "wrong_key"),
    ]:
        with refused(why):
            bob.call("peers.join", code=str(code))
    with pytest.raises(Closed):
        Puppet(alice, connect=bob.connect).dial()
    assert bob.call("peers.list", all=True) == []
    assert bob.call("peers.join", code=str(sound))["connected"]


def test_a_host_revoked_during_a_partition_gets_nothing_through(machines):
    alice, bob = machines
    pair_up(alice, bob)
    lead, worker = alice.agent("lead"), bob.agent("worker")
    with unplugged(bob, alice):
        await_state(bob, "alice", "disconnected")
        stranded = send(worker, "lead@alice")["id"]
        alice("peers", "revoke", "bob")
    await_state(bob, "alice", "revoked")
    assert stranded in receive(worker)["body"]
    assert drain(lead) == []


def test_bad_frames_and_silence_end_only_their_own_connection(machines):
    alice, bob = machines
    pair_up(alice, bob)
    puppet = Puppet(alice, connect=bob.connect)
    puppet.join(alice.call("peers.invite")["code"])
    with puppet.connect() as silent:
        for frame in (*MALFORMED.values(), b'{"id": 1}\n' + bytes(frames.MAX_FRAME)):
            with puppet.link() as link:
                link.write(frame)
                link.await_close()
            await_state(alice, "puppet", "disconnected")
        assert "puppet disconnected: it fell silent" not in alice.log
        assert silent.recv(1) == b""
    lead = alice.agent("lead")
    send(bob.agent("worker"), "lead@alice", "unharmed")
    assert receive(lead)["body"] == "unharmed"


def test_a_host_that_moves_is_found_again(machines):
    alice, bob = machines
    pair_up(alice, bob)
    bob.ip(f"address delete {bob.address}/24 dev eth0")
    bob.ip("address add 10.77.0.9/24 dev eth0")
    bob("daemon", "restart")
    until(lambda: peer(alice, "bob")["endpoint"] == "10.77.0.9:7947")


def test_tailscale_mode_keeps_to_tailscale_addresses(machines, refused):
    alice, bob = machines
    for number, machine in enumerate(machines, start=1):
        machine.ip(f"address add 100.64.0.{number}/10 dev eth0")
        (machine.folder / "tailscale").write_text(f"#!/bin/sh\necho 100.64.0.{number}\n")
        (machine.folder / "tailscale").chmod(0o755)

    on_the_lan = alice.call("peers.invite")["code"]
    alice.call("gateway.configure", mode="tailscale", listen="0.0.0.0:7947")
    with refused("host_unreachable"):
        bob.call("peers.join", code=on_the_lan)
    with refused("outside_network"):
        pair_up(alice, bob)

    bob.call("gateway.configure", mode="tailscale")
    joined = pair_up(alice, bob)
    assert (joined["endpoint"], joined["connected"]) == ("100.64.0.1:7947", True)
