"""What each release stored and installed, after an upgrade. `.ci/run upgrade` builds the wheels."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.app.mcp.support import Server
from tests.harness.adapters.support import Window
from tests.peers.support import receive
from tests.real.agent import Agent
from tests.real.conftest import real  # noqa: F401 - a fixture
from tests.real.harnesses import WAKEABLE
from tests.support.host import has_ended, send
from tests.support.terminal import Terminal
from tests.upgrade import everything
from tests.upgrade.released import Installation, upgrade

PROGRAM = """
from rhizoctl.client import RhizoError, connect

with connect(agent="old") as rhizo:
    events = rhizo.events()
    assert next(events)["kind"] == "subscribed"
    rhizo.call("agent.open")
    assert next(events)["seq"]
    sent = rhizo.call("mail.send", to="old", subject="S", body="to myself")
    message = rhizo.call("mail.receive", timeout=60)
    rhizo.call("mail.confirm", id=message["id"])
    token = rhizo.call("lock.acquire", name="db")["fencing_token"]
    rhizo.call("lock.release", name="db", token=token)
    try:
        rhizo.call("mail.send", to="nobody", subject="S", body="B")
    except RhizoError as error:
        print(message["body"], message["id"] == sent["id"], error.exit_code)
"""


def local_rows(host):
    """Read from a copy, since the daemon keeps the file locked."""
    with tempfile.TemporaryDirectory() as folder:
        for file in Path(host.home.data).glob("local.db*"):
            shutil.copy(file, folder)
        with closing(sqlite3.connect(Path(folder, "local.db"))) as db:
            return set(db.execute("SELECT kind, key FROM rows_v1"))


def installed_hook(window, capture):
    """Run the command in Claude Code's settings for this event, and return its output."""
    settings = json.loads((window.host.folder / ".claude" / "settings.json").read_text())
    (group,) = settings["hooks"][capture.partition("-")[0]]
    (hook,) = group["hooks"]
    command = [hook["command"], *hook["args"]] if "args" in hook else ["sh", "-c", hook["command"]]
    process = window.host.spawn(*command, env=window.env | {"RHIZO_HOOK_TIMEOUT": "60"})
    return process.finish(stdin=window.payload(capture).encode()).out


def assert_hooks_and_tools_work(host):
    lead, window = host.agent("checker"), Window(host, name="window")
    assert "You are 'window'" in installed_hook(window, "SessionStart-startup")
    send(lead, "window", "by hook")
    assert "by hook" in installed_hook(window, "UserPromptSubmit")

    entry = json.loads((host.folder / ".claude.json").read_text())["mcpServers"]["rhizo"]
    server = Server(host, command=(command := [entry["command"], *entry["args"]]))
    server("send", to="checker", subject="S", body="by tool")
    assert receive(lead)["body"] == "by tool"
    program = Server(host, command=command[: command.index("claude")])
    assert program("set_session_name", name="program").json["agent"] == "program"


def test_all_that_it_stored_is_found_after_an_upgrade_in_place(own, new_host, released, tmp_path):
    installation = Installation(tmp_path, released.release)
    installation.start_on(own)
    far = new_host()
    current = far.env["PATH"]
    released.start_on(far)
    own.shell("git init -q && echo 'agent_name = \"lead\"' > .rhizo.toml")
    own("config", "trust")
    own("setup", "--agents", "all", "--yes")
    own("hook", "install", "--git")
    terminal, running_tools = Terminal(own), Server(own, "open-window")
    terminal("rhizoctl open typist")
    stored = everything.store(own, far)
    listener, daemon = own.listen("waiting"), own.status
    answers, rows = everything.read(own), local_rows(own)
    assert {kind for kind, _ in rows} == everything.LOCAL_KINDS[released.release]

    installation.upgrade()
    far.env["PATH"] = current
    assert f"Replacing daemon {released.version}" in own("who").err
    assert has_ended(daemon["pid"])

    everything.assert_kept(answers, everything.read(own))
    assert {row for row in rows if row[0] != "trust"} <= local_rows(own)  # consents get new keys
    assert own.call("config.get", key="agent_name")["value"] == "lead"
    everything.use(own, far, stored)
    running_tools("send", to="waiting", subject="S", body="across the upgrade")
    assert listener.finish().json["body"] == "across the upgrade"
    assert_hooks_and_tools_work(own)
    commit = "touch taken.txt && git add . && git -c user.name=t -c user.email=t commit -m x"
    stored.lead.call("lock.acquire", name="file:taken.txt", wait=True, timeout=60)
    assert "held by lead" in own.shell(commit, code=1, env={"RHIZO_AGENT_NAME": "other"}).err
    own("uninstall", "--yes")
    assert not (own.folder / ".claude").exists()
    terminal.close()


def test_a_missing_secret_is_not_replaced_after_an_upgrade(own, released, refused):
    released.start_on(own).call("agent.open", agent="lead")
    upgrade(own)
    (secret := Path(own.home.config, "secret")).rename(kept := own.folder / "secret")
    with refused("secret_missing"):
        own.client("lead").call("mail.peek")
    kept.rename(secret)


def test_hooks_that_it_installed_and_programs_written_for_it_go_on_working(own, released):
    old = released.env(own)
    own("setup", "--agents", "claude", "--yes", env=old)
    assert str(released.programs) in (own.folder / ".claude.json").read_text()
    assert f"Replacing daemon {released.version}" in own("who").err
    daemon = own.status["pid"]

    assert_hooks_and_tools_work(own)
    assert own.spawn("python", "-c", PROGRAM, env=old).finish().text == "to myself True 1"
    assert own.status["pid"] == daemon


@pytest.mark.parametrize("name", WAKEABLE)
def test_a_real_window_that_it_set_up_goes_on_under_a_newer_daemon(real, own, format_1, name):  # noqa: F811
    """Real harnesses are slow, so only the oldest release's hooks and plugins are tried."""
    current = {"PATH": own.env["PATH"]}
    own.env |= format_1.env(own)
    harness = real(name).install()
    agent = Agent(harness, harness.open())
    assert f"Replacing daemon {format_1.version}" in own("who", env=current).err
    daemon = own.status["pid"]

    lead = own.agent("lead", owner=own.owner())
    agent.await_tools(lead)
    lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
    agent.model.script(harness.write("taken.txt", "mine"))
    agent.await_settled(send(lead, agent.name))
    assert agent.model.saw("taken.txt is locked by lead")
    assert own.status["pid"] == daemon
