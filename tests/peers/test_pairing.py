"""Invitations, keys and revocation."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from rhizod.peers.transport import _identity
from rhizod.peers.transport.codes import Code
from rhizod.peers.transport.endpoints import Endpoint
from tests.peers.support import Closed, Puppet, await_state, peer, receive, ticket
from tests.support.host import WAIT_TIMEOUT, drain, send, until


def invite(host, **params):
    return host.call("peers.invite", **params)["code"]


def test_two_homes_on_one_machine_pair_part_and_pair_again(new_host, refused):
    one, two = new_host(RHIZO_HOSTNAME="Laptop.local"), new_host(RHIZO_HOSTNAME="Laptop.local")
    assert "--gateway-mode" in one("invite", code=1).err
    for host in (one, two):
        host("setup", "--gateway-mode", "lan", "--gateway-listen", "127.0.0.1:0")
    pasted = one("invite", "--expires", "5m").out
    two.shell(pasted)
    (two_at_one,), (one_at_two,) = (host("peers", "list", "--json").json for host in (one, two))
    there, back = two_at_one["name"], one_at_two["name"]
    assert there == f"laptop-{two.call('gateway.status')['host_id'][:4]}"
    assert "has been used" in two("join", "--stdin", stdin=pasted, code=1).err
    assert there in one("peers", "invitations").out

    lead, worker = one.agent("lead"), two.agent("worker")
    send(lead, f"worker@{there}")
    assert receive(worker)["from"] == f"lead@{back}"

    two.call("gateway.configure", mode="off")
    await_state(one, there, "disconnected")
    stranded = send(lead, f"worker@{there}")["id"]
    send(worker, f"lead@{back}")
    one("peers", "revoke", two_at_one["host_id"][:12])
    assert stranded in receive(lead)["body"]
    with refused("host_revoked"):
        send(lead, f"worker@{there}")

    one("daemon", "restart")
    two.call("gateway.configure", mode="lan")
    await_state(two, back, "revoked")
    assert "revoked" in receive(worker)["body"]
    assert one("peers", "list").text == "No host is paired."

    one("join", invite(two))
    send(lead, f"worker@{there}", "anew")
    assert receive(worker)["body"] == "anew"
    assert drain(lead) == [], "pairing again revives nothing"
    two("peers", "revoke", back)
    await_state(one, there, "revoked")
    assert peer(one, there)["revoked_by"] == "that host"


def test_an_invitation_serves_one_host(alice, bob, refused):
    code, first = invite(alice), Puppet(alice, "first")
    assert first.join(code)["hostname"] == "alice"
    assert first.join(code)["hostname"] == "alice", "a join that was cut off can be finished"
    with refused("invitation_used"):
        bob.call("peers.join", code=code)
    alice.call("peers.revoke", host="first")
    assert first.join(code) == "invitation_revoked"


def test_of_hosts_that_race_for_an_invitation_one_wins(alice):
    code, rivals = invite(alice), [Puppet(alice, "rival") for _ in range(4)]
    with ThreadPoolExecutor() as threads:
        outcomes = list(threads.map(lambda rival: rival.join(code), rivals))
    assert outcomes.count("invitation_used") == 3
    alice.call("peers.revoke", host="rival")


def test_an_expired_withdrawn_altered_or_own_invitation_is_refused(alice, bob, refused):
    brief, withdrawn = alice.call("peers.invite", expires=1), alice.call("peers.invite")
    alice("peers", "revoke-invite", withdrawn["id"])
    sound = Code.parse(invite(alice))
    until(
        lambda: (
            brief["id"]
            in [i["id"] for i in alice.call("peers.invitations") if i["state"] == "expired"]
        )
    )
    for code, why in [
        (brief["code"], "invitation_expired"),
        (withdrawn["code"], "invitation_revoked"),
        (replace(sound, secret="0" * 48), "invitation_unknown"),
        (replace(sound, host_id="0" * 64), "wrong_key"),
        (str(sound)[:-3], "bad_invitation"),
        (invite(bob), "own_invitation"),
    ]:
        with refused(why):
            bob.call("peers.join", code=str(code))
    assert peer(bob, "alice")["connected"]
    stored = b"".join(file.read_bytes() for file in Path(alice.home.data).glob("local.db*"))
    assert sound.id.encode() in stored
    assert sound.secret.encode() not in stored + alice.log.encode()


def test_an_impostor_is_told_nothing(alice, bob, refused):
    impostor = _identity.Identity(_identity.generate())

    def overhear(listener):
        with impostor.server.wrap_socket(listener.accept()[0], server_side=True) as call:
            return call.getpeercert(), call.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(WAIT_TIMEOUT)
        heard = threads.submit(overhear, listener)
        code = replace(Code.parse(invite(alice)), endpoint=Endpoint(*listener.getsockname()))
        with refused("wrong_key"):
            bob.call("peers.join", code=str(code))
        assert heard.result() == (None, b"")


def test_a_key_must_be_proved(alice, puppet):
    (victim, _), thief = puppet(projects=["narrow"]), Puppet(alice)
    with pytest.raises(Closed):
        thief.dial()

    code = invite(alice)
    assert thief.introduce(code, "not a certificate") == "wrong_key"
    assert thief.introduce(code, victim.identity.certificate) is True
    for method in ("pair.join", "pair.link", "agent.list"):
        with thief.dial(anonymous=True) as channel:
            params = {"ticket": ticket(code), "greeting": victim.greeting(), **victim.greeting()}
            assert channel.call(method, **params) == "not_paired"
    assert peer(alice, victim.hostname)["projects"] == ["narrow"]

    assert thief.introduce(invite(alice)) is True
    with thief.dial() as channel:
        assert channel.call("pair.link", **victim.greeting()) == "not_paired"


def test_only_tls_1_3_is_spoken(alice, puppet):
    made, link = puppet()
    assert link.socket.version() == "TLSv1.3"
    made.identity.client.minimum_version = ssl.TLSVersion.TLSv1_2
    made.identity.client.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(OSError):
        made.dial()


@pytest.mark.parametrize(
    ("ahead", "code", "older"),
    [(-1, "caller_too_old", "its"), (1, "caller_too_new", "this host's")],
)
def test_a_host_of_another_version_neither_links_nor_joins(alice, puppet, ahead, code, older):
    made, link = puppet()
    link.socket.close()
    await_state(alice, made.hostname, "disconnected")
    made.protocol += ahead
    with made.dial() as channel:
        assert channel.call("pair.link", **made.greeting()) == code
    problem = f"{older} Rhizo is too old"
    until(lambda: peer(alice, made.hostname)["problem"].startswith(problem), "the reason")
    assert made.join(invitation := invite(alice)) == code

    made.protocol -= ahead
    assert made.join(invitation)["protocol"] == made.protocol
    with made.link():
        await_state(alice, made.hostname, "connected")
    await_state(alice, made.hostname, "disconnected")
    assert "too old" not in peer(alice, made.hostname)["problem"]


def test_revoking_closes_the_link_and_no_earlier_invitation_helps(alice, puppet):
    (made, link), spare = puppet(), invite(alice)
    alice("peers", "revoke", made.hostname)
    assert link.await_close() == 4001
    with made.dial() as channel:
        assert channel.call("pair.link", **made.greeting()) == "host_revoked"
    assert made.join(spare) == "invitation_revoked"


@pytest.mark.parametrize("claimed", ["bob", "ALICE.example", "b\u043eb\x1b[2J", "../@", ""])
def test_no_host_can_take_anothers_name(alice, puppet, claimed):
    made = Puppet(alice, claimed)
    made.join(invite(alice))
    name = alice.call("peers.revoke", host=made.identity.id)["name"]
    assert name not in ("alice", "bob") and name.replace("-", "").encode().isalnum()


def test_the_terms_on_the_command_line(alice):
    made = alice("--project", "A", "invite", "--project", "b,c", "--allow-interrupt", "--json").json
    assert (made["projects"], made["may_interrupt"]) == (["a", "b", "c"], True)
    assert "cannot be empty" in alice("invite", "--project", "", code=2).err
    assert "1s to 24h" in alice("invite", "--expires", "soon", code=2).err
    assert "already called" in alice("invite", "--name", "Bob", code=1).err
