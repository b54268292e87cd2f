import json
import os
import pty
import tomllib
from pathlib import Path

import pytest

from rhizod.app.setup import components
from tests.client.cli.test_service import SYSTEMCTL, linux_only

THEIRS = {
    ".claude/settings.json": '{\n  // me\n  "hooks": {"Stop": [{"hooks": [{"command": "x"}]}]}\n}',
    ".claude.json": '\ufeff{\r\n  "mcpServers": {},\r\n  "token": "hunter2"\r\n}\r\n',
    ".claude/CLAUDE.md": "Be brief.",
    ".codex/config.toml": '# mine\nmodel = "x"\n\n[mcp_servers.other]\ncommand = "y"\n',
    ".hermes/config.yaml": "# mine\nhooks: {}\nmodel:\n    name: x\n",
}


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def snapshot(host):
    """Every file and folder of the user's, without Rhizo's own."""
    paths = (path for path in host.folder.rglob("*") if host.home.root not in str(path))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_install_twice_and_remove_leaves_everything_as_it_was(own):
    save(own.folder, THEIRS)
    own.shell("git init -q")
    before = snapshot(own)
    planned = own("setup", "--agents", "all", "--dry-run").out
    assert f"Will update {own.folder}/.claude/settings.json" in planned
    assert "hunter2" not in planned
    assert snapshot(own) == before

    assert "trust" in own("setup", "--agents", "all", "--yes").out.lower()
    codex = tomllib.loads((own.folder / ".codex/config.toml").read_text())
    assert codex["mcp_servers"].keys() == {"other", "rhizo"}
    assert "hooks" not in codex, "trusting the hooks is left to the user"
    installed = snapshot(own)
    assert own("setup", "--agents", "all").text == "Nothing to change."
    assert snapshot(own) == installed

    own("hook", "install", "--claude", "--codex", "--git", "--local")
    own("guide", "install")
    own("uninstall", "--yes", cwd=own.folder)
    assert snapshot(own) == before
    own("daemon", "status", code=3)


def test_it_finds_harnesses_by_program_or_folder_and_honours_their_variables(rhizo):
    assert "Found no harness" in rhizo("setup", "--yes").err
    save(rhizo.folder, {"bin/claude": "", "elsewhere/config.toml": ""})
    (rhizo.folder / "bin/claude").chmod(0o755)
    env = {"PATH": f"{rhizo.folder}/bin:{rhizo.env['PATH']}", "CODEX_HOME": "elsewhere"}
    assert rhizo("setup", "--yes", "--json", env=env).json["harnesses"] == ["Claude Code", "Codex"]
    assert (rhizo.folder / "elsewhere/hooks.json").exists()
    assert not (rhizo.folder / ".codex").exists()

    server = json.loads((rhizo.folder / ".claude.json").read_text())["mcpServers"]["rhizo"]
    bare = dict.fromkeys(rhizo.env) | {"HOME": str(rhizo.folder)}
    ping = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    answer = rhizo.spawn(server["command"], *server["args"], env=bare).finish(stdin=ping).json
    assert answer["result"] == {}
    assert not (rhizo.folder / ".local").exists(), "it reached the daemon of this RHIZO_HOME"


def test_a_new_entry_lists_the_core_tools_and_an_older_one_keeps_them_all(own):
    def entry_after_setup():
        own("setup", "--yes", "--agents", "claude")
        return json.loads(file.read_text())["mcpServers"]["rhizo"]["args"]

    file = own.folder / ".claude.json"
    assert entry_after_setup()[-1] == "--core"
    older = {"mcpServers": {"rhizo": {"command": "/moved/rhizo-mcp", "args": ["claude"]}}}
    file.write_text(json.dumps(older))
    assert entry_after_setup()[-1] == "claude"


def test_nothing_changes_without_consent(rhizo):
    assert "--yes" in rhizo("setup", "--agents", "claude", code=2).err
    assert "Did you mean 'claude'?" in rhizo("hook", "install", "--clade", code=2).err
    for typed, code in ((b"n\n", 1), (b"y\n\n", 0)):
        assert not (rhizo.folder / ".claude").exists()
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        ran = rhizo.start("setup", "--agents", "claude", stdin=terminal).finish(code)
        assert "Will create" in ran.err
        os.close(keyboard), os.close(terminal)
    assert (rhizo.folder / ".claude/skills/rhizo/SKILL.md").exists()


@linux_only
def test_the_service_and_the_gateway_come_with_it_if_asked(own):
    save(own.folder, {"bin/systemctl": SYSTEMCTL})
    (own.folder / "bin/systemctl").chmod(0o755)
    own.env["PATH"] = f"{own.folder}/bin:{own.env['PATH']}"
    gateway = ("--gateway-mode", "lan", "--gateway-listen", "127.0.0.1:0")
    ran = own("setup", "--agents", "claude", "--yes", "--service", *gateway)
    assert "Gateway: lan, listen 127.0.0.1:" in ran.out
    assert own("service", "status", "--json").json["active"]
    own("uninstall", "--yes")
    assert not own("service", "status", "--json").json["installed"]
    assert not (own.folder / ".claude").exists()


def test_a_broken_file_is_left_alone_and_the_rest_is_done(rhizo):
    save(rhizo.folder, {".claude/settings.json": '{\n  "model": "x"\n  "theme": 1}'})
    ran = rhizo("setup", "--agents", "claude", "--yes", code=1)
    assert f"Left {rhizo.folder}/.claude/settings.json alone" in ran.err
    assert "line 3" in ran.err
    assert (rhizo.folder / ".claude/settings.json").read_text().endswith('"theme": 1}')
    assert (rhizo.folder / ".claude.json").exists()
    rhizo("hook", "uninstall", "--claude")
    assert not (rhizo.folder / ".claude.json").exists()


def test_a_file_that_two_harnesses_share_stays_until_the_last_goes(rhizo):
    place, skill = {"home": str(rhizo.folder)}, rhizo.folder / ".agents/skills/rhizo/SKILL.md"
    rhizo.call("setup.install", **place, harnesses=["opencode", "gemini"])
    rhizo.call("setup.uninstall", **place, harnesses=["opencode"])
    assert skill.exists()
    rhizo.call("setup.uninstall", **place, harnesses=["gemini"])
    assert not (rhizo.folder / ".agents").exists()


def test_programs_that_moved_are_noticed_and_replaced(rhizo):
    place = {"home": str(rhizo.folder), "harnesses": ["claude"], "parts": ["hooks"]}
    rhizo.call("setup.install", **place, programs="/gone/my bin")
    (found,) = rhizo.call("setup.check", **place)
    assert (found["state"], found["missing_programs"]) == ("outdated", ["/gone/my bin/rhizo-hook"])
    rhizo.call("setup.install", **place)
    (found,) = rhizo.call("setup.check", **place)
    assert (found["state"], found["missing_programs"]) == ("installed", [])


def test_the_guide(rhizo):
    file = rhizo.cwd / "AGENTS.md"
    assert rhizo("guide", "check").text == f"[MISSING] {file}"
    file.write_text("# Ours\n<!-- BEGIN RHIZO GUIDE [v0.2] -->\nold\n<!-- END RHIZO GUIDE -->\n")
    assert rhizo("guide", "check", "--json").json["status"] == "OUTDATED"
    rhizo("guide", "install")
    assert rhizo("guide", "check").text.startswith("[INSTALLED]")
    rhizo("guide", "uninstall")
    assert file.read_text() == "# Ours\n"
    file.write_text("<!-- END RHIZO GUIDE -->\n")
    assert "not one pair" in rhizo("guide", "install", code=1).err


@pytest.mark.parametrize(("name", "limit"), [("SKILL.md", 3400), ("guide.md", 1400)])
def test_what_a_model_must_read_is_short(name, limit):
    assert len((Path(components.__file__).with_name("texts") / name).read_bytes()) <= limit


def test_a_broken_guide_that_was_not_installed_here_is_reported(rhizo):
    (guide := rhizo.cwd / "AGENTS.md").write_text(text := "<!-- BEGIN RHIZO GUIDE -->\nmine\n")
    ran = rhizo("guide", "uninstall", code=1)
    assert "not one pair" in ran.out + ran.err
    assert guide.read_text() == text


def test_the_originals_hook_is_replaced_and_the_users_is_kept(own):
    original = {"type": "command", "command": "rhizo hook stop --agent a", "rhizo_managed": True}
    theirs = {"type": "command", "command": "notify-me"}
    stop = [{"hooks": [original]}, {"hooks": [theirs, original]}]
    save(own.folder, {".claude/settings.json": json.dumps({"hooks": {"Stop": stop}})})
    assert "the original Rhizo's hook" in own("setup", "--agents", "claude", "--dry-run").out
    own("setup", "--agents", "claude", "--yes")
    ours, kept = json.loads((own.folder / ".claude/settings.json").read_text())["hooks"]["Stop"]
    assert kept == {"hooks": [theirs]}
    assert "rhizo-hook" in str(ours) and "rhizo_managed" not in str(ours)
