"""A guest's sessions are charged on the home's board."""

import pytest

from tests.peers.test_homes import guest, home  # noqa: F401 - fixtures
from tests.support.attention import await_tokens
from tests.work.tasks.support import Worker
from tests.work.tasks.test_usage import spend


@pytest.mark.slow
def test_a_guest_keeps_its_figures_until_the_home_is_back(home, guest):  # noqa: F811
    ben = Worker(guest, "ben")
    guest.call("task.create", id="work", target="ben")
    ben.takes("work")
    spend(ben, 1)
    ben.call("task.complete", id="work")
    home("daemon", "stop")
    spend(ben, 2)
    ben.rests()
    ben("SessionEnd")
    guest("daemon", "restart")
    home("daemon", "start")
    await_tokens(home, work=3)
