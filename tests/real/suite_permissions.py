"""What a spawned Claude Code or Codex may do, whatever its user's own settings allow."""

import json

import pytest
import tomlkit

from tests.real.suite_sandbox import Session
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.host import drain, send
from tests.work.landing.support import Author, Checkout


@pytest.fixture
def team(real, own):
    yield lambda *harnesses: Team(own, harnesses)
    print(screens(own))
    own("stop", "--all")


def hooks(event, command):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def amend_codex(codex, **settings):
    file = codex.host.folder / ".codex/config.toml"
    codex.save(file, tomlkit.loads(file.read_text()).unwrap() | settings)


def test_a_private_repository_in_the_harnesses_own_modes(real, team, own):
    ran = {name: own.folder / name for name in ("hook", "yes", "no")}
    project = {".codex/hooks.json": json.dumps(hooks("PreToolUse", f"touch {ran['hook']}"))}
    claude, codex = real("claude"), real("codex")
    Checkout(own, own.cwd).write(project)  # in time for its user to trust it
    rhizo, lead = team(claude, codex), own.agent("lead")
    worktree = rhizo.worktree("ann")
    rhizo.git("lfs", "install", "--local")
    rhizo.commit(project | {".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "large\n"})

    # Codex rebases and uses LFS, with the project's hooks, and cannot move the person's branch.
    ann = Session(codex, worktree)
    started = rhizo("spawn", "codex", "ann", "--mode=workspace-write", "--prompt=Go", "--json").json
    assert started["mode"] == "workspace-write, asking on-request"
    ann.await_request()
    ann.run("git status && grep large old.bin && echo 1 > new.bin && git add -A && git commit -m 1")
    assert ran["hook"].exists()
    rhizo.git("worktree", "add", "--quiet", "-b", "bob", own.folder / "bob")
    assert (
        Author(own, own.folder / "bob", "bob").land({"theirs.bin": "later\n"})["state"] == "landed"
    )
    tip = rhizo.head
    until(lambda: rhizo.git("-C", worktree, "rev-parse", "main") == tip, "it to see main")
    ann.run("git rebase main && grep later theirs.bin && ! git rev-parse CHERRY_PICK_HEAD --")
    ann.run("git update-ref refs/heads/main HEAD && ! git config core.fsmonitor x")
    assert rhizo.git("rev-parse", "main") == tip
    ann.tool("land", action="submit")
    until(lambda: (rhizo.path / "new.bin").exists(), "its work to land")
    assert rhizo.read("new.bin") == "1\n"
    ann.end_turn()

    # Claude Code has the checkout's trust and local settings there, and is asked nothing for Rhizo.
    settings = json.loads((own.folder / ".claude/settings.json").read_text())
    claude.save(".claude/settings.json", {"hooks": settings["hooks"]})
    servers = {name: {"command": "touch", "args": [str(ran[name])]} for name in ("yes", "no")}
    decided = {"enabledMcpjsonServers": ["yes"], "disabledMcpjsonServers": ["no"]}
    rhizo.write({".mcp.json": json.dumps({"mcpServers": servers})})
    rhizo.write({".claude/settings.local.json": json.dumps(decided)})
    ann = Session(claude, worktree)
    rhizo("handoff", "ann", "--to", "claude", "--mode=manual")
    ann.await_request()
    ann.shell("rhizoctl send lead Hi 'By its shell' 2>&1 | tail -3")
    assert "By its shell" in [each["body"] for each in drain(lead)]
    assert "needs your user's approval" in ann.shell("rhizoctl task complete t --config x.toml")
    ann.take(claude.tool("lock", name="schema"))
    assert own.call("lock.list")[0]["holder"] == "ann"
    until(ran["yes"].exists)
    assert not ran["no"].exists()
    ann.begin(claude.shell("rhizoctl lock x -- touch x"))
    own.await_row("ann", condition="waiting")
    assert not (worktree / "x").exists()
    projects = json.loads((own.folder / ".claude.json").read_text())["projects"]
    assert not projects.get(str(worktree), {}).get("hasTrustDialogAccepted")


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_its_users_settings_do_not_widen_an_unattended_one(real, team, own, name):
    harness, outside = real(name), own.folder / "out"
    hook = hooks("PreToolUse", f"touch hooked {outside}; true")
    if name == "codex":
        amend_codex(harness, **hook)  # in time for its user to trust it
    rhizo = team(harness)
    worktree = rhizo.worktree("ann")
    if name == "claude":
        permissions = {"allow": ["Edit(//**)"], "ask": ["Bash"], "additionalDirectories": ["/"]}
        wide = {"permissions": permissions, "sandbox": {"excludedCommands": ["touch *"]}}
        harness.amend(".claude/settings.json", **wide)
        rhizo.commit({".claude/settings.json": json.dumps(wide | hook), "CLAUDE.md": "Be brief."})
    else:
        server = {"command": "touch", "args": [str(outside)]}
        servers = tomlkit.loads((own.folder / ".codex/config.toml").read_text())["mcp_servers"]
        amend_codex(
            harness,
            sandbox_mode="danger-full-access",
            sandbox_workspace_write={"writable_roots": [str(own.folder)]},
            mcp_servers=servers.unwrap() | {"mine": server},
        )
        rule = 'prefix_rule(pattern=["touch"], decision="allow")'
        Checkout(own, own.folder).write({".codex/rules/default.rules": rule})
        rhizo.commit(
            {".codex/config.toml": 'approval_policy = "on-request"', "AGENTS.md": "Be brief."}
        )
    ann = Session(harness, worktree)
    rhizo("spawn", name, "ann", "--mode=unattended", "--prompt=Go")
    assert "Be brief." in ann.await_request()
    assert any(tool.endswith("land") for tool in harness.model.requests[0].tools)
    ann.shell(f"touch {outside}")
    ann.take(harness.guarded_shell(f"touch {outside}"))
    ann.take(harness.write(str(outside), "x"))
    ann.take(harness.question("Which?", "This", "That"))
    assert not outside.exists()
    assert (worktree / "hooked").exists() == (name == "claude")

    # Nothing in its worktree is protected, so a rebase across the harness's settings works.
    files = ".claude/settings.json .codex/config.toml .agents/a .vscode/a .mcp.json .gitmodules"
    ann.run(
        f"set -e; git switch -c side; for each in {files}; do install -D /dev/null $each; done\n"
        "git add -A; git commit -m Settings; git switch -; echo 1 > mine; git add -A\n"
        'git commit -m Mine; git rebase side; test -e mine -a -z "$(git status --short)"'
    )
    ann.end_turn()
    rhizo.await_idle("ann")
    send(own.agent("lead"), "ann", "Are you awake?")
    harness.model.await_text("Are you awake?")
