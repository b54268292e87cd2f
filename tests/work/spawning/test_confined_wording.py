"""What a spawned agent is told, and what the tools refuse one that is confined."""

import re
from pathlib import Path

import pytest

from tests.app.mcp.support import Server, calls_in
from tests.support.host import send, until
from tests.work.landing.support import Checkout, config

pytestmark = pytest.mark.slow


class Model:
    """The model of a spawned stand-in, with the hooks and the MCP server of its harness."""

    def __init__(self, crew, name, **params):
        self.started = crew.spawn(name, **params)
        self.worktree = Checkout(crew.host, self.started["worktree"])
        env = {"RHIZO_OWNER_PID": str(crew.starts[-1]["pid"])}
        self._hooks = crew.host.client(env=env, cwd=self.started["worktree"])
        self.tool = Server(crew.host, command=("rhizo-mcp", "pi", "--core"), env=env)
        self.heard = ""

    def report(self, kind, **fields):
        event = {"kind": kind, "session": self.started["session"].partition(":")[2], **fields}
        answer = self._hooks.call("harness.event", harness="pi", event=event, guest=True)
        if answer["parcel"]:
            self._hooks.call("harness.confirm", parcel=answer["parcel"])
        self.heard += answer["context"] + answer["denial"]

    def hears(self, words):
        """Return all that it was told from `words` on."""
        until(lambda: self.report("after_tool", carries=True) or words in self.heard, words)
        return self.heard[self.heard.index(words) :]


def test_a_confined_agent_is_told_of_tools_only_and_they_keep_it_in_its_worktree(crew, own):
    settings = crew.shop.read(".rhizo.toml") + 'gate.command = "cat ok"\n'
    crew.shop.commit({".rhizo.toml": settings, "ok": ""})
    crew.shop.trust()
    lead, spec = crew.shop.author("lead"), "Document `rhizoctl land`. " + "More. " * 2000
    lead.call("task.create", id="a", spec=spec)
    ann = Model(crew, "ann", mode="unattended", task="a")
    prompt = crew.starts[-1]["prompt"]
    assert spec.strip() in prompt and prompt.count("rhizoctl") == 1
    assert "have no network" in ann.hears("You are 'ann' in project")

    lead.call("lock.acquire", name="file:b", ttl=600)
    ann.report("before_tool", tool="write", paths=[str(ann.worktree.path / "b")])
    assert calls_in(ann.hears("This edit was refused"))[0][1]["to"] == "lead"
    send(lead.client, "ann", "Long. " * 2000)
    assert "`inbox` tool, with this id and the offset" in ann.hears("- Cut after")

    for tool, arguments in [
        ("agent", {"action": "spawn", "name": "web"}),
        ("set_session_name", {"name": "web"}),
        ("more", {"tool": "files", "arguments": {"action": "accept", "id": "file_1"}}),
    ]:
        assert "[confined]" in ann.tool(tool, **arguments).text
    assert '{"action": "list"}' in ann.tool("task", "get", id="nope").text

    # It has changed to another's folder, and still lands the commit of its own worktree.
    lead.commit({"theirs": "x"})
    ann.report("moved", cwd=str(lead.path))
    commit = ann.worktree.commit({"ok": None})
    tool, arguments = calls_in(prompt)[0]
    assert commit[:12] in ann.tool(tool, **arguments).text
    tool, arguments = calls_in(ann.hears("Fix this, commit"))[0]
    assert "No such file" in ann.tool(tool, **arguments).text

    landing = lead.submit(reviewer="ann")
    diff, approve, reject = calls_in(ann.hears(f"Review {landing['id']}"))[:3]
    assert "theirs" in ann.tool(diff[0], **diff[1]).text
    assert reject[1]["action"] == "reject"
    assert not ann.tool(approve[0], **approve[1]).is_error
    assert lead.outcome(landing)["state"] == "landed"
    assert "rhizoctl" not in ann.heard


def test_a_confined_agent_can_read_the_plan_of_its_task_as_it_is_told(crew):
    plan = "## Orders\n- [ ] Add orders\n\n## Refunds\n- [ ] Add refunds\n"
    crew.shop.author("lead").call("task.import", text=plan)
    ann = Model(crew, "ann", mode="unattended", task="orders")
    for told in (crew.starts[-1]["prompt"], ann.tool("task", "get", id="orders").text):
        assert "rhizoctl" not in told
        tool, arguments = calls_in(told.partition("Do only this part")[2])[0]
        assert "Add refunds" in ann.tool(tool, **arguments).text


def test_an_agent_with_no_network_is_told_how_to_install_what_it_has_merged(crew, own, refused):
    settings = config(worktree_setup=f"cp needs .installed; touch {own.folder}/outside || true")
    crew.shop.commit({".rhizo.toml": settings, "needs": "one"})
    crew.shop.trust()
    ann = Model(crew, "ann", mode="unattended")
    tool, arguments = calls_in(ann.hears("dependencies have changed"))[0]
    ann.worktree.commit({"needs": "two"})
    assert ann.worktree.read(".installed") == "one"

    assert "Setup has run" in ann.tool(tool, **arguments).text
    assert ann.worktree.read(".installed") == "two" and not (own.folder / "outside").exists()
    with refused("not_own_worktree"):
        own.client(cwd=str(crew.shop.path)).call("land.setup")
    assert not (crew.shop.path / ".installed").exists()


def test_an_agent_with_no_sandbox_is_told_where_rhizoctl_is(crew):
    greeting = Model(crew, "ann").hears("You are 'ann' in project")
    assert Path(re.search(r"which is (\S+) if", greeting)[1]).is_file()
    assert "lock only what git cannot merge" in greeting
