import json
import shutil
import signal

import psutil
import pytest

from rhizod.base.edits.install_site import InstallSite
from rhizod.harness.adapters import hermes
from tests.app.diagnosis.support import altered, check, cure, doctor, only
from tests.harness.adapters.support import Window
from tests.harness.adapters.test_quiet import exchange
from tests.support.host import PROGRAMS, drain, kill, send, until

pytestmark = pytest.mark.slow


def install(host, harness, **more):
    host.call("setup.install", home=host.env["HOME"], harnesses=[harness], **more)


def edit(file, change):
    settings = json.loads(file.read_text())
    change(settings)
    file.write_text(json.dumps(settings))


def test_hooks_and_the_mcp_entry(rhizo):
    settings, servers = rhizo.folder / ".claude/settings.json", rhizo.folder / ".claude.json"
    settings.parent.mkdir()
    cure(rhizo, only(check(rhizo), "harness_not_set_up", "warning"))
    assert check(rhizo) == {}

    edit(settings, lambda each: each.pop("hooks"))
    only(check(rhizo), "hooks_missing", "failure")
    servers.unlink()
    cure(rhizo, check(rhizo)["mcp_missing"])
    assert check(rhizo) == {}

    edit(settings, lambda each: each["hooks"].pop("Stop"))
    lacking = only(check(rhizo), "install_outdated", "warning")
    assert "lacks Rhizo's hook for Stop." in lacking["message"]
    cure(rhizo, lacking)
    edit(settings, lambda each: each.update(disableAllHooks=True))
    only(check(rhizo), "hooks_disabled", "failure")
    settings.write_text("{,")
    only(check(rhizo), "settings_unreadable", "failure")


@pytest.mark.parametrize(
    "harness", ["claude", "gemini", "opencode", "pi", "copilot", "cursor", "agy"]
)
def test_programs_that_have_moved(rhizo, harness):
    old = shutil.copytree(PROGRAMS, rhizo.folder / "old bin", symlinks=True)
    install(rhizo, harness, programs=str(old))
    shutil.rmtree(old)
    assert "old bin" in check(rhizo)["program_missing"]["message"]
    install(rhizo, harness)
    # Antigravity's folder is inside Gemini's.
    assert [each for each in check(rhizo).values() if each["check"] == harness] == []


def test_an_installation_in_one_project_counts(own):
    own.shell("git init -q; mkdir ~/.claude")
    old = shutil.copytree(PROGRAMS, own.folder / "old", symlinks=True)
    install(own, "claude", local=True, programs=str(old), git_hooks=str(own.cwd / ".git/hooks"))
    shutil.rmtree(old)
    for level in ("warning", "failure"):  # git's hook, and then Claude Code's
        cure(own, only(check(own), "program_missing", level))
    assert check(own) == {}


def test_codex_needs_its_hooks_trusted(rhizo):
    """tests/real/suite_doctor.py has the real Codex grant the trust."""
    install(rhizo, "codex")
    assert "skips 7" in only(check(rhizo), "hooks_untrusted", "failure")["message"]
    config = rhizo.folder / ".codex/config.toml"
    # Recorded by Codex 0.177.3. This hook names no path, so its hash is the same everywhere.
    trusted = "sha256:1b762b1f67746c45bd2ac536e40dc7320ea8b1c79668692d3b6466a0dbbf6fd4"
    state = f'[hooks.state."{config.with_name("hooks.json")}:pre_tool_use:0:0"]\n'
    config.write_text(text := f'{config.read_text()}\n{state}trusted_hash = "{trusted}"\n')
    assert "skips 6" in check(rhizo)["hooks_untrusted"]["message"]
    config.write_text(text.replace("1b76", "0000"))
    assert "skips 7" in check(rhizo)["hooks_untrusted"]["message"]
    config.write_text(f"{text}enabled = false\n")
    assert "PreToolUse" in check(rhizo)["hooks_disabled"]["message"]
    config.write_text(f"{text}[features]\nhooks = false\n")
    only(check(rhizo), "hooks_disabled", "failure")


def test_hermes_needs_its_hooks_allowed(rhizo):
    install(rhizo, "hermes")
    only(check(rhizo), "hooks_untrusted", "warning")
    site = InstallSite(rhizo.folder, programs=PROGRAMS, rhizo_home=rhizo.home.root)
    command = site.command("rhizo-hook", "hermes")
    approvals = [{"event": event, "command": command} for event in hermes.KINDS]
    allowlist = rhizo.folder / ".hermes/shell-hooks-allowlist.json"
    allowlist.write_text(json.dumps({"approvals": approvals}))
    assert check(rhizo) == {}


def suspended(process):
    process.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)


def test_why_a_plain_agent_does_not_hear(rhizo):
    rhizo.env["RHIZO_MAX_INBOX_MESSAGES"] = "2"
    worker = rhizo.agent("worker", owner=(owner := rhizo.owner()))
    assert "'worker'" in only(doctor(rhizo, "wroker", code=1), "agent_unknown", "failure")["fix"]
    only(check(rhizo, "worker"), "agent_not_listening", "warning")
    send(worker, "worker")
    only(check(rhizo, "@Worker"), "agent_not_listening", "failure")
    send(worker, "worker")
    assert "inbox_full" in check(rhizo, "worker")
    drain(worker)

    listener = rhizo.listen("worker", owner=owner)
    assert "It is listening" in rhizo("doctor", "worker").out
    suspended(listener)
    cure(rhizo, only(check(rhizo, "worker"), "agent_suspended", "failure"))
    assert check(rhizo, "worker") == {}
    kill(owner.pid)
    rhizo.await_row("worker", status="STALE")
    only(check(rhizo, "worker"), "agent_offline", "failure")


def test_why_a_session_does_not_hear(rhizo):
    rhizo.agent("bare", env={"CLAUDE_CODE_SESSION_ID": "never-hooked"})
    assert "session_unhooked" in check(rhizo, "bare")

    install(rhizo, "claude")
    window = Window(rhizo, "claude", "api").start()
    assert check(rhizo, "api") == {}
    suspended(window.process)
    cure(rhizo, only(check(rhizo, "api"), "agent_suspended", "failure"))

    Window(rhizo, "codex", "lost").start()  # there is no Codex behind it
    send(rhizo.agent("lead"), "lost")
    failed = until(lambda: check(rhizo, "lost").get("wake_failed"))
    assert failed["level"] == "failure"
    assert f"{failed['message']} [wake_failed]" in rhizo("doctor", code=1).out

    gemini = rhizo.client(env={"RHIZO_AGENT_NAME": "gem"}, owner=rhizo.owner())
    start = {"hook_event_name": "SessionStart", "session_id": "g1", "cwd": str(rhizo.cwd)}
    gemini.call("harness.hook", harness="gemini", input=json.dumps(start))
    assert check(rhizo, "gem")["not_wakeable"]["level"] == "warning"


def test_the_wake_limit(rhizo):
    (rhizo.cwd / ".rhizo.toml").write_text("wake_limit = 1")
    install(rhizo, "claude")
    ann, bob = Window(rhizo, name="ann").start(), Window(rhizo, name="bob").start()
    while not rhizo.row("ann")["paused_with"]:
        exchange(ann, bob)
    send(bob.shell(), "ann")
    cure(rhizo, only(check(rhizo, "ann"), "wakes_paused", "failure"))
    assert "wakes_paused" not in check(rhizo, "ann")


def test_a_turn_that_has_gone_silent(own):
    own.spawn(*altered("rhizod.harness.sessions.state", "WORKS_FOR", 0, "rhizod"))
    until(lambda: "started" in own.log)
    Window(own, "claude", "api").start()("UserPromptSubmit")
    assert check(own, "api")["turn_stalled"]["level"] == "warning"
    send(own.agent("lead"), "api")
    assert check(own, "api")["turn_stalled"]["level"] == "failure"
