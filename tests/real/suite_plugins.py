"""What is peculiar to OpenCode and Pi."""

import json
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.real.agent import Agent
from tests.real.dialects import Call
from tests.real.waiting import until
from tests.support.host import drain, kill, send
from tests.support.servers import free_port

OPENCODES = ["opencode1", "opencode2"]


def on(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def sessions(host):
    return {row["agent"]: row["session"] for row in host.call("harness.sessions")}


@on(*OPENCODES, "pi")
def test_esc_loses_no_mail_and_a_draft_survives_a_wake(agent, lead):
    agent.model.script((command := agent.harness.long_command()).step)
    agent.window.enter("Build it")
    command.await_start()
    sent = send(lead, agent.name, "before the Esc")
    agent.harness.escape(agent.window)
    agent.await_state("IDLE")
    agent.window.enter("Go on")
    agent.await_settled(sent)
    assert agent.model.requests[-1].text.count("before the Esc") == 1

    agent.window.write("half a thought")
    agent.await_settled(send(lead, agent.name, "shown on screen"))
    agent.window.await_screen("shown on screen")
    assert "half a thought" in agent.window.screen
    assert not agent.model.saw("half a thought")


@on("opencode1", "pi")
def test_new_keeps_the_name(agent, lead, own):
    agent.await_settled(send(lead, agent.name, "old topic"))
    before = sessions(own)
    agent.window.enter("/new")
    until(lambda: sessions(own) not in (before, {}), "another session")
    agent.await_settled(send(lead, agent.name, "new topic"))
    assert "old topic" not in agent.model.saw("new topic").text
    assert list(sessions(own)) == [agent.name]


@on(*OPENCODES, "pi")
def test_a_resumed_session_has_its_name_and_its_mail_also_in_the_shell(agent, lead, own):
    agent.await_settled(send(lead, agent.name))
    agent.window.close()
    until(lambda: not sessions(own), "the session to end")
    sent = send(lead, agent.name)
    agent.model.script(
        agent.harness.shell("rhizoctl send --to lead --subject Hi --body 'by shell'")
    )
    agent.harness.open("--continue")
    agent.await_settled(sent)
    assert list(sessions(own)) == [agent.name]
    assert [(each["from"], each["body"]) for each in drain(lead)] == [(agent.name, "by shell")]


@on(*OPENCODES)
def test_a_wake_keeps_a_session_in_plan_mode(agent, lead, own):
    agent.window.press("Tab" if agent.harness.name == "opencode1" else "BTab")
    agent.window.await_screen("Plan ·")
    sent = send(lead, agent.name, "to the start screen")
    until(lambda: "first prompt" in own("trace", sent["id"]).out, "the wake to be refused")
    agent.window.enter("Think it over")
    agent.await_settled(sent)

    agent.model.script(agent.harness.write("a.txt", "oops"))
    agent.await_settled(send(lead, agent.name, "now write it"))
    assert not (own.cwd / "a.txt").exists()


@on(*OPENCODES)
def test_a_subagent_is_guarded_and_gets_none_of_the_mail(agent, lead, own):
    harness, model = agent.harness, agent.model
    agent.await_tools(lead)
    lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
    task = {"description": "Help", "prompt": "A side job"}
    delegate = {
        "opencode1": Call("task", task | {"subagent_type": "general"}),
        "opencode2": Call("subagent", task | {"agent": "general"}),
    }
    command = harness.long_command()
    by_shell = harness.shell("rhizoctl send --to lead --subject Hi --body Hello")
    by_tool = harness.tool("send", to="lead", subject="Hi", body="Hello")
    edit = harness.write("taken.txt", "mine")
    model.script(delegate[harness.name], command.step, edit, by_shell, by_tool, "Helped.")
    agent.window.enter("Delegate")
    command.await_start()
    sent = send(lead, agent.name, "for the parent")
    command.release()
    agent.await_settled(sent)
    assert ["for the parent" in request.text for request in model.requests] == [False] * 6 + [True]
    assert not (own.cwd / "taken.txt").exists()
    assert [each["from"] for each in drain(lead)] == [agent.name] * 2
    assert list(sessions(own)) == [agent.name]


@on("opencode2")
def test_a_tab_is_an_agent_until_it_is_closed(agent, lead, own):
    agent.await_settled(send(lead, agent.name))
    agent.window.enter("/new")
    agent.window.await_screen("Ask anything")
    agent.window.enter("Another topic")
    other = Agent(agent.harness, agent.window, besides=[agent.name])
    agent.window.await_screen("Done.")
    agent.await_settled(send(lead, agent.name, "to the tab behind"))
    assert "Another topic" not in agent.model.saw("to the tab behind").text
    assert sorted(sessions(own)) == sorted([agent.name, other.name])
    agent.window.press("C-x", "w")
    until(lambda: list(sessions(own)) == [agent.name], "the tab's session to end")


@on("opencode2")
def test_windows_of_one_service_are_separate_agents(agent, lead, own):
    other = Agent(agent.harness, agent.harness.open(), besides=[agent.name])
    for each in (agent, other):
        each.await_settled(send(lead, each.name, f"only for {each.name}"))
    assert f"only for {agent.name}" not in other.window.screen

    agent.model.script((command := agent.harness.long_command()).step)
    send(lead, agent.name)
    command.await_start()
    agent.window.close()
    until(lambda: list(sessions(own)) == [other.name], "the closed window's session to end")
    asked = len(agent.model.requests)
    command.release()
    until(lambda: len(agent.model.requests) > asked, "the service to finish the turn")
    until(lambda: list(sessions(own)) == [other.name], "it to end again")
    other.await_settled(send(lead, other.name, "still here"))


def test_a_turn_that_began_before_the_servers_plugin_loaded_takes_mail_and_ends(real, own):
    harness = real("opencode2").install()
    plugin = own.folder / ".config/opencode/plugins/rhizo/main.js"
    before, after = plugin.read_text().split('"session.execution.started"')
    plugin.write_text(f'{before}"never heard"{after}')
    agent, lead = Agent(harness, harness.open()), own.agent("lead")
    harness.model.script((command := harness.long_command()).step)
    send(lead, agent.name)
    command.await_start()
    sent = send(lead, agent.name, "during the turn")
    command.release()
    agent.await_settled(sent)
    assert ["during the turn" in each.text for each in harness.model.requests] == [False, True]


@pytest.mark.full
def test_a_session_of_opencode_serve_is_woken(real, own):
    def post(path, body):
        url, headers = f"http://127.0.0.1:{port}{path}", {"Content-Type": "application/json"}
        with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=60) as response:
            return json.load(response)

    harness, port = real("opencode1").install(), free_port()
    server = own.spawn("opencode", "serve", "--port", port, env=harness.env)
    until(lambda: b"listening" in server.stdout.readline(), "the server")
    session = post("/session", {})["id"]
    agent, lead = Agent(harness, None), own.agent("lead")
    assert sessions(own) == {agent.name: f"opencode:{session}"}
    agent.await_settled(send(lead, agent.name, "no window needed"))
    assert harness.model.saw("no window needed")

    note = {"noReply": True, "parts": [{"type": "text", "text": "This starts no turn."}]}
    post(f"/session/{session}/message", note)
    agent.await_settled(send(lead, agent.name, "not left looking busy"))
    assert harness.model.saw("not left looking busy")


@pytest.mark.parametrize(
    ("name", "command"),
    [("opencode1", "opencode run"), ("opencode2", "opencode run"), ("pi", "pi -p")],
)
def test_a_single_prompt_is_guarded_and_exits(real, own, name, command):
    harness = real(name).install()
    own.agent("lead", owner=own.owner()).call("lock.acquire", name="file:taken.txt", ttl=3600)
    harness.model.script(harness.write("taken.txt", "mine"), "Over.")
    assert "Over." in harness.run(*command.split(), "Write").out
    assert "taken.txt is locked by lead" in harness.model.requests[1].text
    assert not (own.cwd / "taken.txt").exists()
    until(lambda: not sessions(own), "the session to end")


@on("pi")
def test_the_relay_starts_a_daemon_that_is_down(agent, lead, own):
    agent.model.script((command := agent.harness.long_command()).step, "Over.")
    agent.window.enter("Build it")
    command.await_start()
    own("daemon", "stop")
    assert not Path(own.home.socket).exists()
    command.release()  # its next event starts the daemon, and hears nothing in time
    agent.window.await_screen("Over.")
    Agent(agent.harness, agent.window).await_state("IDLE")

    kill(own.status["pid"])
    assert Agent(agent.harness, agent.window).name == agent.name
    agent.await_settled(send(lead, agent.name))
