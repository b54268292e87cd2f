from contextlib import ExitStack

import pytest

from tests.real import programs
from tests.real.agent import Agent
from tests.real.harnesses import BY_NAME

SMOKE_TESTS = {
    "opencode1": "test_a_working_window",
    "gemini": "test_a_working_day",
    "copilot": "test_a_working_day",
} | dict.fromkeys(programs.FULL_ONLY)
"""The harnesses that have at most this one case here without `--full`."""


def pytest_itemcollected(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if any(name in values and item.originalname != test for name, test in SMOKE_TESTS.items()):
        item.add_marker("full")


@pytest.fixture
def real(own):
    """`real("pi")` is that harness in the home `own`, where no daemon runs yet."""
    with ExitStack() as cleanup:

        def make(name):
            assert programs.is_installed(name), f"{name} is {programs.HOW_TO_INSTALL}"
            return cleanup.enter_context(BY_NAME[name](own))

        yield make


@pytest.fixture
def agent(request, real, own):
    """A new window of the harness that is the parameter, started while the daemon was down."""
    harness = real(request.param).install()
    own("daemon", "stop")
    return Agent(harness, harness.open())


@pytest.fixture
def lead(agent, own):
    """Somebody to write to `agent`."""
    return own.agent("lead", owner=own.owner())
