import secrets
from contextlib import ExitStack, contextmanager

import pytest

from tests.conftest import assert_no_errors
from tests.peers.support import Network, Puppet, await_state, open_gateway, pair_up, port_of
from tests.support.host import Host


@pytest.fixture(scope="package")
def daemons():
    """Bob dials Alice through a network that can fail. Alice cannot dial Bob at all."""
    with Host() as alice, Host() as bob, Network() as network, Network() as firewall:
        firewall.cut()
        gateway = open_gateway(alice, "alice", advertise=network.endpoint)
        network.target = port_of(gateway["listen"])
        open_gateway(bob, "bob", advertise=firewall.endpoint)
        assert pair_up(alice, bob)["connected"]
        yield alice, bob, network


@pytest.fixture
def project():
    return f"p{secrets.token_hex(4)}"


@contextmanager
def _in_project(daemon, project):
    logged = len(daemon.log)
    with Host(daemon.home.root, RHIZO_PROJECT=project) as host:
        yield host
    assert_no_errors(daemon.log[logged:])


@pytest.fixture
def alice(daemons, project):
    with _in_project(daemons[0], project) as host:
        yield host


@pytest.fixture
def bob(daemons, project):
    with _in_project(daemons[1], project) as host:
        yield host


@pytest.fixture
def network(daemons):
    alice, bob, network = daemons
    yield network
    network.heal()
    await_state(bob, "alice", "connected")
    await_state(alice, "bob", "connected")


@pytest.fixture
def puppet(alice):
    """`puppet(**terms)` pairs a `Puppet` with Alice, and returns it and its link."""
    with ExitStack() as cleanup:

        def make(hostname=None, **terms):
            made = Puppet(alice, hostname or f"h{secrets.token_hex(4)}")
            made.join(alice.call("peers.invite", **terms)["code"])
            link = cleanup.enter_context(made.link())
            cleanup.callback(alice.call, "peers.revoke", host=made.identity.id)
            return made, link

        yield make
