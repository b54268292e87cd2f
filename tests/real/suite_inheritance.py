"""A worktree beside the checkout gets the trust and the settings that one inside it would."""

import json

import pytest

from tests.real.team import Team, screens
from tests.real.waiting import until

INSIDE = 'worktree.folder = ".rhizo/worktrees"'


@pytest.fixture(params=["", INSIDE], ids=["beside", "inside"])
def team(real, own, request):
    """The case "inside" shows that the harness does inherit what the test expects."""
    yield lambda name: Team(own, [real(name)], request.param)
    print(screens(own))
    own("stop", "--all")


def touching(file):
    """An MCP server that shows that it was started."""
    return {"command": "touch", "args": [str(file)]}


def test_claude_gets_local_instructions_and_only_the_approved_servers(team, own):
    rhizo, started = team("claude"), {name: own.folder / name for name in ("yes", "no")}
    decided = {"enabledMcpjsonServers": ["yes"], "disabledMcpjsonServers": ["no"]}
    servers = {"mcpServers": {name: touching(file) for name, file in started.items()}}
    rhizo.write({"CLAUDE.local.md": "Call me Pat.", ".mcp.json": json.dumps(servers)})
    said = rhizo("spawn", "claude", "ann", "--prompt=Go", code=1).err
    assert "decide on this repository's MCP servers" in said
    assert not any(file.exists() for file in started.values())

    rhizo.write({".claude/settings.local.json": json.dumps(decided)})
    rhizo("spawn", "claude", "ann", "--prompt=Go")
    rhizo.harnesses["claude"].model.await_text("Call me Pat.")
    until(started["yes"].exists)
    assert not started["no"].exists()


def test_opencode_gets_untracked_settings_and_hooks_that_were_set_up_locally(team, own):
    rhizo, started = team("opencode2"), own.folder / "started"
    rhizo("uninstall", "--yes")
    rhizo("hook", "install", "--opencode", "--local")
    servers = {"mcp": {"own": {"type": "local", "command": ["touch", str(started)]}}}
    rhizo.write({"opencode.json": json.dumps(servers), "AGENTS.md": "Call me Pat."})
    rhizo("spawn", "opencode", "ann", "--prompt=Go")
    rhizo.harnesses["opencode"].model.await_text("Call me Pat.")
    until(started.exists)


def test_pi_trusts_a_worktree_only_once_it_trusts_the_checkout(team, own):
    rhizo = team("pi")
    pi = rhizo.harnesses["pi"]
    rhizo.commit({".pi/APPEND_SYSTEM.md": "Be brief."})
    rhizo.write({"AGENTS.md": "Call me Pat."})
    assert "trust this repository" in rhizo("spawn", "pi", "ann", "--prompt=Go", code=1).err
    pi.save(".pi/agent/trust.json", {str(own.folder): True, str(own.cwd): False})
    rhizo("spawn", "pi", "bob", "--prompt=Go")
    assert "Be brief." not in pi.model.await_text("Call me Pat.").text
    pi.save(".pi/agent/trust.json", {str(own.cwd): True})
    rhizo("spawn", "pi", "ann", "--prompt=Go")
    pi.model.await_text("Be brief.")


@pytest.mark.full
def test_gemini_trusts_a_worktree_only_once_it_trusts_the_checkout(team, own):
    rhizo = team("gemini")
    gemini = rhizo.harnesses["gemini"]
    del rhizo.env["GEMINI_CLI_TRUST_WORKSPACE"]
    rhizo.commit({"GEMINI.md": "Be brief."})
    rhizo.write({".gemini/.env": f"GEMINI_API_KEY={rhizo.env.pop('GEMINI_API_KEY')}\n"})
    spawn = ("spawn", "gemini", "ann", "--prompt=Go", "--model", "gemini-2.5-flash")
    assert "trust this repository" in rhizo(*spawn, code=1).err
    gemini.save(".gemini/trustedFolders.json", {str(own.cwd): "TRUST_FOLDER"})
    rhizo(*spawn)
    gemini.model.await_text("Be brief.")


@pytest.mark.parametrize("name", ["codex", "copilot"])
def test_one_that_shares_trust_among_worktrees_loads_tracked_settings(team, own, name):
    rhizo, started = team(name), own.folder / "started"
    if name == "codex":
        server = f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{started}"]\n'
        rhizo.commit({".codex/config.toml": server})
    else:
        server = touching(started) | {"type": "local", "tools": ["*"]}
        rhizo.commit({".mcp.json": json.dumps({"mcpServers": {"own": server}})})
    rhizo("spawn", name, "ann", "--prompt=Go")
    until(started.exists)
