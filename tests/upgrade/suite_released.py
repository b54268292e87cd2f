"""The released commit against this tree. `.ci/run upgrade` builds the wheels that this needs."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.app.mcp.support import Server
from tests.harness.adapters.support import Window
from tests.peers.support import await_state, open_gateway, pair_up, receive
from tests.real.agent import Agent
from tests.real.conftest import real  # noqa: F401 - a fixture
from tests.real.harnesses import WAKEABLE
from tests.support.host import bodies, drain, has_ended, kill, send, until
from tests.support.servers import RedisServer, free_port
from tests.support.terminal import Terminal
from tests.upgrade import everything
from tests.upgrade.released import Installation
from tests.work.tasks.support import Worker, after_a_pass

RELEASED = "0.1.0"

PROGRAM = """
import rhizoctl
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
        print(rhizoctl.__version__, message["body"], message["id"] == sent["id"], error.exit_code)
"""


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("released"))


@pytest.fixture
def old_host(new_host, released):
    def make(**env):
        host = new_host(**env)
        host.env |= released.env(host)
        assert host.status["version"] == RELEASED
        return host

    return make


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
    server = Server(host, "tools", [entry["command"], *entry["args"]])
    server("send", to="checker", subject="S", body="by tool")
    assert receive(lead)["body"] == "by tool"


def test_all_that_it_stored_is_found_after_an_upgrade_in_place(own, old_host, tmp_path):
    installation, far = Installation(tmp_path), old_host()
    own.env |= installation.env(own)
    own.shell("git init -q && echo 'agent_name = \"lead\"' > .rhizo.toml")
    own("config", "trust")
    own("setup", "--agents", "all", "--yes")
    own("hook", "install", "--git")
    terminal, running_tools = Terminal(own), Server(own, "open-window")
    terminal("rhizoctl open typist")
    stored = everything.store(own, far)
    listener, daemon = own.listen("waiting"), own.status
    answers, rows = everything.read(own), local_rows(own)
    assert (daemon["version"], {kind for kind, _ in rows}) == (RELEASED, everything.LOCAL_KINDS)

    installation.upgrade()
    assert f"Replacing daemon {RELEASED}" in own("who").err
    assert has_ended(daemon["pid"])

    everything.assert_kept(answers, everything.read(own))
    assert rows <= local_rows(own)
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


def test_its_programs_use_a_newer_daemon_and_leave_it_running(own, released):
    old = released.env(own)
    own("setup", "--agents", "claude", "--yes", env=old)
    assert str(released.programs) in (own.folder / ".claude.json").read_text()
    assert f"Replacing daemon {RELEASED}" in own("who").err
    daemon = own.status["pid"]

    assert_hooks_and_tools_work(own)
    assert own.spawn("python", "-c", PROGRAM, env=old).finish().text == "0.1.0 to myself True 1"
    script = """set -e
        rhizoctl open w qa; rhizoctl send w S by-command; rhizoctl listen w; rhizoctl who
        rhizoctl lock db -- true; rhizoctl locks; rhizoctl enqueue jobs S B; rhizoctl claim jobs
        rhizoctl task create t Title; rhizoctl task claim t; rhizoctl task list
        rhizoctl task complete t; rhizoctl log; rhizoctl sessions; rhizoctl daemon status"""
    assert "by-command" in own.shell(script, env=old).out
    assert own.status["pid"] == daemon


def test_it_still_starts_on_what_this_build_has_stored(own, released):
    window, lead = Window(own, name="ann").start(), own.agent("lead", owner=own.owner())
    lead.call("lock.acquire", name="file:taken.txt", ttl=600, keep=True)
    send(window.shell(), "lead", "from the future")
    own("daemon", "restart", env=released.env(own))
    assert own.status["version"] == RELEASED
    assert bodies(drain(lead)) == ["from the future"]
    assert "locked by lead" in window.edit("taken.txt").denial


@pytest.mark.parametrize("old_invites", [True, False])
def test_a_paired_host_that_runs_it(own, old_host, old_invites):
    hosts = {"new": own, "old": old_host()}
    for name, host in hosts.items():
        open_gateway(host, name, listen=f"127.0.0.1:{free_port()}")
    pair_up(*sorted(hosts.values(), key=lambda host: (host is own) == old_invites))
    agents = {name: host.agent("ann", owner=host.owner()) for name, host in hosts.items()}
    for here, there in (("new", "old"), ("old", "new")):
        await_state(hosts[here], there, "connected")
        sent = send(agents[here], f"ann@{there}", f"from {here}")
        assert receive(agents[there])["body"] == f"from {here}"
        until(lambda h=hosts[here], m=sent: h.state_of(m["id"]) == "settled", "the receipt")
        assert there in {row["host"] for row in hosts[here].call("agent.list", with_peers=True)}

        (hosts[here].cwd / here).write_text("contents")
        agents[here].call("files.send", to=f"ann@{there}", path=here)
        offer = receive(agents[there])["id"]
        assert Path(agents[there].call("files.accept", id=offer)["path"]).read_text() == "contents"
        drain(agents[here])
    assert "cannot be a home" in own("peers", "home", "old", code=1).err

    own.call("gateway.configure", mode="off")
    for number in range(5):
        send(agents["new"], "ann@old", str(number))
    own.call("gateway.configure", mode="lan")
    assert [receive(agents["old"])["body"] for _ in range(5)] == list("01234")


def test_its_tasks_are_dispatched_only_once_they_are_reopened(new_host, old_host):
    with RedisServer() as server:
        env = {"RHIZO_REDIS_URL": server.url, "RHIZO_SECRET": "shared"}
        old_host(**env).call("task.create", id="old", target="ana")
        lead, ana = (new := new_host(**env)).agent("lead"), Worker(new, "ana")
        after_a_pass(lead, ana, "marker")
        assert lead.call("task.get", id="old")["state"] == "QUEUED"
        lead.call("task.reopen", id="old")
        ana.takes("old")


@pytest.mark.parametrize("encrypt", ["false", "true"])
def test_a_second_daemon_that_runs_it_on_the_same_redis(new_host, old_host, refused, encrypt):
    with RedisServer() as server:
        env = {"RHIZO_REDIS_URL": server.url, "RHIZO_SECRET": "shared", "RHIZO_ENCRYPT": encrypt}
        hosts = {
            "old": old_host(RHIZO_HOSTNAME="a", **env),
            "new": new_host(RHIZO_HOSTNAME="b", **env),
        }
        owners = {name: host.owner() for name, host in hosts.items()}
        agents = {name: host.agent(name, owner=owners[name]) for name, host in hosts.items()}
        for here, there in (("new", "old"), ("old", "new")):
            ours, theirs = agents[here], agents[there]
            listener = hosts[there].listen(f"{there}-listener")
            send(ours, f"{there}-listener", "rung")
            assert listener.finish().json["body"] == "rung"
            assert hosts[there].row(here)["status"] == "ACTIVE"

            ours.call("lock.acquire", name=f"file:{here}/a.txt", ttl=600, reason="mine")
            with refused("held"):
                theirs.call("lock.acquire", name=f"file:{here}/a.txt")
            ours.call("queue.add", queue=here, subject="S", body="job")
            job = theirs.call("queue.claim", queue=here)
            assert job["body"] == "job"
            theirs.call("queue.ack", queue=here, id=job["id"])

            ours.call("task.create", id=here, title="T")
            theirs.call("task.claim", id=here)
            theirs.call("task.complete", id=here)
            assert ours.call("task.get", id=here)["state"] == "COMPLETED"
            ours.call("blackboard.set", room="room", key=here, value="value")
            assert theirs.call("blackboard.get", room="room", key=here)["value"] == "value"
            ours.call("workflow.define", id=here, steps=["a", "b"], deps="b:a")
            assert theirs.call("workflow.next", id=here, claim=True)["step"] == "a"
            theirs.call("workflow.resolve", id=here, step="a")
            assert ours.call("workflow.next", id=here)["ready"] == ["b"]
            ours.call("ballot.open", id=here, options=["yes", "no"])
            theirs.call("ballot.cast", id=here, vote="yes")
            assert ours.call("ballot.tally", id=here, close=True)["winner"] == "yes"

        kill(owners["old"].pid)
        agents["new"].call("lock.acquire", name="file:old/a.txt", wait=True, timeout=60)
        assert [host.call("quarantine.list") for host in hosts.values()] == [[], []]


@pytest.mark.parametrize("name", WAKEABLE)
def test_a_real_window_that_it_set_up_goes_on_under_a_newer_daemon(real, own, released, name):  # noqa: F811
    current = {"PATH": own.env["PATH"]}
    own.env |= released.env(own)
    harness = real(name).install()
    agent = Agent(harness, harness.open())
    assert f"Replacing daemon {RELEASED}" in own("who", env=current).err

    lead = own.agent("lead", owner=own.owner())
    agent.await_tools(lead)
    lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
    agent.model.script(harness.write("taken.txt", "mine"))
    agent.await_settled(send(lead, agent.name))
    assert agent.model.saw("taken.txt is locked by lead")
    assert own.status["version"] != RELEASED
