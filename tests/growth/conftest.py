import secrets
from contextlib import contextmanager

import pytest

from tests.conftest import assert_no_errors
from tests.support.host import Host


@pytest.fixture(scope="package")
def private_daemon():
    """Whatever server the other tests were given, these watch one that is theirs alone."""
    with Host(RHIZO_DURABILITY="everysec") as host:
        host("daemon", "start")
        yield host
        assert_no_errors(host.log)


@pytest.fixture
def host(private_daemon):
    with Host(private_daemon.home.root, RHIZO_PREFIX=f"t{secrets.token_hex(4)}:") as host:
        yield host


@pytest.fixture
def work(host):
    """`with work() as scripts:` gives the words that each script of the project passed to Redis.

    It is a measure of a script's work that no load on the machine can change.
    """

    @contextmanager
    def watch():
        scripts, server, is_ours = [], host.redis(), False
        with server.monitor() as monitor:
            yield scripts
            server.echo("the end")
            while "the end" not in (line := monitor.connection.read_response()):
                if " lua] " not in line[:40]:
                    is_ours = host.env["RHIZO_PREFIX"] in line
                    scripts += [0] if is_ours else []
                elif is_ours:
                    scripts[-1] += line.count('" "')

    return watch
