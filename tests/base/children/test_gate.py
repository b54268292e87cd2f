"""The gate as the daemon runs it, for MCP and the Python API."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.host import has_ended, kill, until

COMPLETE = """
from rhizoctl.client import connect
with connect(agent="w") as rhizo:
    rhizo.call("task.create", id="t")
    rhizo.call("task.complete", id="t")
"""


def test_a_gate_gets_its_callers_environment_and_not_the_daemons(own):
    own("daemon", "start", env={"STARTERS_KEY": "hidden"})
    env = {"RHIZO_GATE_COMMAND": "env > seen", "CALLERS_KEY": "mine"}
    own.spawn(sys.executable, "-c", COMPLETE, env=env).finish()
    seen = (own.cwd / "seen").read_text()
    assert "CALLERS_KEY=mine" in seen
    assert "STARTERS_KEY" not in seen


def test_a_killed_daemons_gate_has_ended_before_the_next_begins(own):
    # The first run ignores SIGTERM, so it lasts well into the next daemon's life.
    gate = """
    if [ -e first ]; then ! ps -o stat= -p "$(cat first)" | grep -v Z
    else trap '' TERM; sleep 600 & echo $! > pid; mv pid first; wait; fi
    """
    client = own.client("w", env={"RHIZO_GATE_COMMAND": gate})
    client.call("task.create", id="t")
    daemon = own.status["pid"]
    with ThreadPoolExecutor() as pool:
        cut_off = pool.submit(client.call, "task.complete", id="t")
        until((own.cwd / "first").exists)
        kill(daemon)
        assert cut_off.exception()
    own("daemon", "start")
    assert client.call("task.complete", id="t")["gate"] == "passed"
    assert has_ended(int((own.cwd / "first").read_text()))
