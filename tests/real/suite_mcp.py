"""The MCP server inside real harnesses, after a plain `rhizoctl setup`."""

import pytest

from tests.app.mcp.support import Server
from tests.real.waiting import until
from tests.support.host import drain, send


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_tools_and_hooks_work_through_a_restart_of_the_daemon(real, own, name):
    """Codex runs in its default sandbox here, where a shell command cannot reach the socket."""
    harness, lead = real(name), own.agent("lead")
    harness.run("rhizoctl", "setup", "--agents", name, "--yes")
    Server(own)  # loads the SDK: Codex does not wait for tools, and this model answers at once
    pause = harness.long_command()
    harness.model.script(
        harness.tool("set_session_name", name="dev"),
        pause.step,
        harness.tool("send", to="lead", subject="Done", body="`all` $green"),
        "Over.",
    )
    window = harness.open()
    window.enter("Please begin")
    pause.await_start()
    own("daemon", "restart")
    send(lead, "dev", "A word in your ear")
    pause.release()
    window.await_screen("Over.")

    (message,) = until(lambda: drain(lead))
    assert (message["from"], message["body"]) == ("dev", "`all` $green")
    hearing = next(each for each in harness.model.requests if "A word in your ear" in each.text)
    assert "ENQUEUED" not in hearing.text, "it came with the first tool's hook"
    assert "mcp__rhizo__hook" not in hearing.tools
