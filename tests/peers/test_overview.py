"""What `now` knows of another host's agents."""

import pytest

from tests.peers.test_homes import guest, home  # noqa: F401
from tests.support.attention import overview
from tests.support.host import until
from tests.work.tasks.support import Worker


@pytest.mark.slow
def test_time_at_a_task_is_known_on_every_host_and_a_tool_only_on_its_own(home, guest):  # noqa: F811
    for host, name in ((home, "ana"), (guest, "ben")):
        worker = Worker(host, name)
        worker("UserPromptSubmit")
        worker.call("task.create", id=name)
        worker.call("task.claim", id=name)
        worker("PreToolUse-Bash")

    def tools(host):
        timed = [each for each in overview(host)["agents"] if each["task_since"]]
        return {each["agent"]: each["tool"] and each["tool"]["name"] for each in timed}

    until(lambda: tools(home) == {"ana": "Bash", "ben@bob": None}, "the home to show both")
    until(lambda: tools(guest) == {"ben": "Bash", "ana@alice": None}, "the guest to show both")
    assert "ana@alice" in guest("now").out
    assert "task ana was created" in guest("log").out
