import pytest
import trio

from rhizod.base.local.tables import Database
from rhizod.core.daemon.runtime import Daemon
from tests.support.host import Host
from tests.work.forge.support import Clone


@pytest.fixture
async def clone(monkeypatch):
    """A clone in a throwaway home, with a daemon in this process that serves nobody."""
    with Host() as host:
        monkeypatch.setattr("os.environ", dict(host.env))
        host.home.prepare()
        async with trio.open_nursery() as nursery:
            yield Clone(host, Daemon(host.home, Database(":memory:"), nursery))


@pytest.fixture
def github(clone):
    from tests.support.github import GitHub  # only the suites need its schema

    with GitHub(clone.host) as github:
        yield github


@pytest.fixture
async def forge(clone, github):
    return await clone.forge()
