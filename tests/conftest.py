import gc
import os
import re
import secrets
import signal
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings

from rhizoctl.client import RhizoError
from tests.support.host import Host, until

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Set these to run every test that uses `rhizo` against a server of your choice.
CHOSEN_SERVER = {
    f"RHIZO_{name}": value
    for name in ("REDIS_URL", "CLUSTER")
    if (value := os.environ.get(f"RHIZO_TEST_{name}"))
}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "new_host" in item.fixturenames:  # a daemon takes seconds to start and stop
            item.add_marker("slow")
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection imports is never garbage, so spare each worker from walking it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def shared_daemon():
    with Host(**CHOSEN_SERVER) as host:
        host("daemon", "start")
        yield host


@pytest.fixture
def rhizo(shared_daemon):
    """A folder and a key prefix of the test's own, on a daemon that other tests use too."""
    prefix, logged = f"t{secrets.token_hex(4)}:", len(shared_daemon.log)
    with Host(shared_daemon.home.root, RHIZO_PREFIX=prefix, **CHOSEN_SERVER) as host:
        yield host
        end_own_sessions(host)
        server = host.redis()
        lasting = [key for key in server.scan_iter(f"*{prefix}*", 5000) if server.pttl(key) == -1]
        assert not [key for key in lasting if ":kept_" not in key], "keys were left with no expiry"
    assert_no_errors(shared_daemon.log[logged:])


@pytest.fixture
def new_host():
    """Makes homes with daemons of their own, for tests that stop, kill or configure one."""
    made = []
    with ExitStack() as cleanup:

        def make(**env):
            made.append(cleanup.enter_context(Host(**env)))
            return made[-1]

        yield make
        for host in made:
            assert_no_errors(host.log)


@pytest.fixture
def own(new_host):
    return new_host()


@pytest.fixture
def refused():
    """`with refused("inbox_full"):` expects that error from the Python API."""

    @contextmanager
    def expect(code):
        with pytest.raises(RhizoError) as caught:
            yield caught
        assert caught.value.code == code, caught.value
        assert caught.value.hint, "every error names a next step"

    return expect


def is_inside_a_session(host):
    try:
        host.client("human", cwd="/", project="teardown").call("agent.open")
    except RhizoError as error:
        if error.code != "in_session":
            raise
        return True
    return False


def end_own_sessions(host):
    """Where this process played the harness, every later test would run inside that session."""
    if not is_inside_a_session(host):
        return
    client = host.client(cwd="/", project="teardown")
    for row in client.call("agent.list", all_projects=True):
        if row["status"] == "ACTIVE" and "@" not in row["agent"]:
            host.client(cwd="/", project=row["project"]).call("agent.close", agent=row["agent"])
    until(lambda: not is_inside_a_session(host), "the test's sessions to end")


def assert_no_errors(log):
    assert not re.search(r"^\S+ \S+ ERROR ", log, re.MULTILINE), log
