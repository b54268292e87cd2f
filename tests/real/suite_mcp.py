"""The MCP server inside real harnesses, after a plain `rhizoctl setup`."""

import pytest

from tests.app.mcp.support import Server, calls_in
from tests.real.team import Team
from tests.real.waiting import until
from tests.support.host import PROGRAMS, drain, send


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
    assert "Sent msg_" not in hearing.text, "it came with the first tool's hook"
    assert "mcp__rhizo__hook" not in hearing.tools


def test_a_sandboxed_codex_lands_a_task_by_doing_just_what_it_is_told(real, own, request):
    codex, lead = real("codex"), own.agent("lead")
    team = Team(own, [codex])
    request.addfinalizer(lambda: own("stop", "--all"))
    Server(own)  # loads the SDK
    steps = []

    def mind(asked):
        if not steps and "is claimed for you" in asked.text:
            told = asked.text.partition("is claimed for you")[2].replace('\\"', '"')
            tool, arguments = calls_in(told)[0]
            steps.append("Done.")
            codex.model.script(codex.tool(tool, **arguments))
            return codex.shell(
                f"{PROGRAMS}/rhizoctl who; touch new; git add new; git commit -qm New"
            )
        return "Done."

    codex.model.mind = mind
    team("spawn", "codex", "ann", "--mode", "workspace-write")
    lead.call("task.create", id="a", target="ann", spec="Add a file")
    assert lead.call("task.wait", ids=["a"], timeout=60)["completed"] == ["a"]
    text = codex.model.await_text("Submitted commit").text
    assert text.count("You are 'ann' in project") == 1
    assert "use Rhizo's MCP tools" in text, "from the command that it ran all the same"
    assert "`rhizoctl " not in text
