"""What Claude Code and Codex are started with. `tests/real` has the real harnesses."""

import json
from dataclasses import replace

import pytest
import tomlkit

from rhizoctl.common import preapproval
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.harness.adapters import claude_unattended, codex_settings
from rhizod.harness.adapters.claude_settings import Settings
from rhizod.harness.adapters.claude_starter import ClaudeStarter
from rhizod.harness.adapters.codex_starter import CodexStarter
from rhizod.harness.sessions.launch import Start


@pytest.fixture
def start(tmp_path):
    folder, git = tmp_path / "ann", tmp_path / "git"
    confinement = Confinement((folder, git), (git / "config",), socket_folders=(tmp_path / "run",))
    return Start(
        program="missing",
        name="ann",
        folder=folder,
        checkout=tmp_path / "shop",
        env={"HOME": str(tmp_path)},
        prompt="",
        model=None,
        mode="unattended",
        resume=None,
        confinement=confinement,
        socket=tmp_path / "s",
        has_own_worktree=True,
        is_restart=True,
    )


def save(file, settings):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text((tomlkit if file.suffix == ".toml" else json).dumps(settings))


def trust_in_claude(start, folder):
    projects = {str(folder): {"hasTrustDialogAccepted": True}}
    save(start.site.home / ".claude.json", {"projects": projects})


def configure_codex(start, level="trusted", **settings):
    projects = {str(start.checkout): {"trust_level": level}} if level else {}
    save(start.site.home / ".codex/config.toml", {"projects": projects} | settings)
    save(start.site.home / ".codex/hooks.json", {})


def test_claude_keeps_only_the_settings_that_cannot_widen_its_sandbox(start):
    trust_in_claude(start, start.checkout)
    lint, own = ({"type": "command", "command": each} for each in ("./lint", "/bin/rhizo-hook x"))
    direct, web = lint | {"args": []}, {"type": "http", "url": "http://localhost"}
    user = {
        "model": "a",
        "apiKeyHelper": "key",
        "permissions": {"allow": ["Edit(//**)"], "ask": ["Bash"], "deny": ["Read(.env)"]},
        "sandbox": {"excludedCommands": ["git"]},
        "env": {"GH_TOKEN": "x", "PATH": ".", "AWS_REGION": "eu", "DISABLE_TELEMETRY": 1},
        "hooks": {"Stop": [{"hooks": [own]}]},
    }
    save(start.site.home / ".claude/settings.json", user)
    hooks = {"Stop": [{"hooks": [own]}, {"hooks": [lint, direct]}, {"hooks": [web]}]}
    project = {"model": "b", "apiKeyHelper": "./key", "hooks": hooks}
    save(start.checkout / ".claude/settings.json", project)
    save(start.folder / ".claude/settings.local.json", {"model": "the agent's"})

    settings = Settings.read(start)
    kept = claude_unattended.confined_settings(settings)
    assert kept.pop("hooks")["Stop"] == [
        {"hooks": [own | {"command": claude_unattended.HOOK}]},
        {"hooks": [lint]},
    ]
    permissions = {"allow": ["mcp__rhizo"], "deny": ["Agent(isolation:*)", "Read(.env)"]}
    assert kept == {"model": "b", "apiKeyHelper": "key", "permissions": permissions}
    variables = claude_unattended.own_variables(settings)
    assert variables == {"AWS_REGION": "eu", "DISABLE_TELEMETRY": "1"}

    trust_in_claude(start, start.checkout.parent)  # which Claude Code does not take for trust
    assert claude_unattended.confined_settings(Settings.read(start))["model"] == "a"


async def test_a_restart_of_claude_runs_no_check(start):
    start = replace(start, mode="manual", confinement=None, folder=start.site.home)
    assert not (await ClaudeStarter().launch(start)).is_logged_out
    with pytest.raises(FileNotFoundError):
        await ClaudeStarter().launch(replace(start, is_restart=False))


async def test_codex_is_started_only_where_its_user_has_decided_on_trust(start):
    start = replace(start, mode=None)
    start.folder.mkdir()
    configure_codex(start, None)
    with pytest.raises(Refused, match="whether to trust"):
        await CodexStarter().launch(start)
    for level in ("trusted", "untrusted"):
        configure_codex(start, level)
        projects = codex_settings.for_thread(start).config["projects"]
        assert projects == {str(start.folder): {"trust_level": level}}
    launch = await CodexStarter().launch(start)
    assert "-c" not in launch.arguments + launch.server


def test_codex_keeps_its_users_sandbox_in_its_own_modes(start):
    def config(mode, **settings):
        configure_codex(start, **settings)
        return codex_settings.for_thread(replace(start, mode=mode)).config

    own = {"writable_roots": ["/data"], "exclude_slash_tmp": True, "network_access": True}
    (profile,) = config(None, sandbox_workspace_write=own)["permissions"].values()
    git, folder = str(start.site.home / "git"), str(start.folder)
    writable = dict.fromkeys((folder, git, "/data", ":tmpdir"), "write")
    assert profile["filesystem"] == {":root": "read", f"{git}/config": "read"} | writable
    assert profile["network"] == {"enabled": True}
    (profile,) = config(None, default_permissions="mine")["permissions"].values()
    assert profile["extends"] == "mine"
    assert "permissions" not in config(None, sandbox_mode="read-only")
    assert "permissions" not in config(None, default_permissions=":read-only")
    assert config("read-only", default_permissions="mine")["sandbox_mode"] == "read-only"


@pytest.mark.parametrize(
    ("mode", "settings", "expected"),
    [
        (None, {}, True),
        (None, {"sandbox_mode": "danger-full-access"}, False),
        (None, {"sandbox_mode": "read-only"}, False),
        (None, {"default_permissions": ":danger-full-access"}, False),
        (
            None,
            {"default_permissions": "a", "permissions": {"a": {"extends": ":read-only"}}},
            False,
        ),
        (None, {"default_permissions": "a", "permissions": {"a": {"extends": ":workspace"}}}, True),
        (
            None,
            {"default_permissions": "a", "permissions": {"a": {"filesystem": {"/": "write"}}}},
            True,
        ),
        ("workspace-write", {"sandbox_mode": "read-only"}, True),
        ("read-only", {}, False),
    ],
)
def test_codex_gets_a_private_repository_only_to_write_in_a_sandbox(
    start, mode, settings, expected
):
    configure_codex(start, **settings)
    assert CodexStarter().is_sandboxed(replace(start, mode=mode)) == expected


def test_an_unattended_codex_says_what_it_goes_without(start):
    configure_codex(start, mcp_servers={"rhizo": {"command": "x"}, "mine": {"command": "y"}})
    save(start.checkout / ".codex/config.toml", {"model": "b", "notify": ["./x"]})
    settings = codex_settings.for_thread(start)
    assert settings.config["mcp_servers"]["mine"] == {"enabled": False}
    assert (settings.config["model"], settings.config["notify"]) == ("b", [])
    assert ".codex is not loaded" in settings.shortfalls[0]
    assert "MCP servers are off" in settings.shortfalls[1]


@pytest.mark.slow
def test_a_command_that_was_not_approved_takes_no_setting_and_no_outside_file(own):
    (own.cwd / "inside.txt").write_text("Mine")
    (own.cwd / "link.txt").symlink_to(outside := own.folder / "outside.toml")
    outside.write_text('gate.command = "true"')

    def run(*words):
        command = own.start(*words, env={preapproval.VARIABLE: str(own.cwd)})
        return command.finish(None).err

    assert "--config needs your user's" in run("task", "complete", "t", f"--config={outside}")
    assert "--redis-url needs your user's" in run("send", "-u", "unix:///none", "bob", "Hi", "Hi")
    assert "A file outside" in run("task", "create", "t", "--spec", "@link.txt")
    run("task", "create", "t", "--spec", "@inside.txt")
    assert own.call("task.get", id="t")["spec"] == "Mine"
