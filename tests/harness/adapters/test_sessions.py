"""How a session gets and keeps its name, and how it ends."""

from tests.harness.adapters.support import Window, both
from tests.support.host import kill, send, until


@both
def test_two_windows_get_two_names(rhizo, harness):
    first, second = Window(rhizo, harness).start(), Window(rhizo, harness).start()
    assert first.name != second.name and first.name.startswith(harness)
    assert f"You are '{second.name}'" in second.briefing and first.name in second.briefing
    assert rhizo.row(first.name)["harness"] == harness
    proposed = [Window(rhizo, harness, "worker").start().name for _ in range(2)]
    assert proposed == ["worker", "worker-2"]


@both
def test_any_hook_registers_a_session_and_briefs_it_once(rhizo, harness):
    window = Window(rhizo, harness, "ann")
    assert window("PreToolUse-Bash").json == {}
    assert rhizo.row("ann")["state"] == "BUSY"
    assert "You are 'ann'" in window("PostToolUse-Bash").text
    assert window("PostToolUse-Bash").json == {}


def test_clear_keeps_the_name_and_the_mail(rhizo):
    claude = Window(rhizo).start()
    name = claude.name
    send(rhizo.agent("lead"), name, "Kept")
    started = claude.clear()

    assert f"You are '{name}'" in started.text
    assert started.json["hookSpecificOutput"]["watchPaths"] == [str(claude.bell)]
    assert "Kept" in claude.answer_bell()
    assert [row["agent"] for row in rhizo.call("agent.list")] == [name, "lead"]


def test_a_renamed_session_is_woken_under_its_new_name(rhizo):
    claude, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    claude("UserPromptSubmit")
    claude.shell().call("agent.open", agent="reviewer")
    assert {"state": "BUSY", "listener": "LISTENING"}.items() <= rhizo.row("reviewer").items()
    claude("Stop")
    send(lead, "reviewer", "By the new name")
    assert "inbox for 'reviewer'" in claude.answer_bell()


def test_a_killed_session_is_offline_and_gets_its_mail_again_when_resumed(rhizo):
    claude, lead = Window(rhizo).start(), rhizo.agent("lead")
    name = claude.name
    sent = send(lead, name)["id"]
    claude.answer_bell()
    kill(claude.process.pid)
    rhizo.await_row(name, state="OFFLINE")
    assert sent in lead.call("mail.receive")["body"]
    until(lambda: not claude.hearing)

    resumed = Window(rhizo, session=claude.session)
    assert f"You are '{name}'" in resumed("SessionStart-resume").text
    assert f"{sent} (redelivered" in resumed.answer_bell()


@both
def test_an_ended_session_leaves_the_roster_and_its_name_may_pass_on(rhizo, harness):
    window = Window(rhizo, harness, "ann").start()
    window("SessionEnd")
    assert (rhizo.row("ann"), window.hearing) == (None, None)
    assert Window(rhizo, harness, "ann").start().name == "ann"
    assert "You are 'ann-2'" in window("SessionStart-resume").text


def test_an_agents_own_status_stands_until_its_next_turn(rhizo):
    claude = Window(rhizo, name="ann").start()
    claude("UserPromptSubmit")
    claude.shell().call("agent.status", state="blocked")
    claude("Stop")
    assert rhizo.row("ann")["state"] == "BLOCKED"
    claude("UserPromptSubmit")
    assert rhizo.row("ann")["state"] == "BUSY"


def test_a_harness_started_from_another_acts_as_itself(rhizo):
    outer, inner = Window(rhizo, name="outer").start(), Window(rhizo, "codex", "inner").start()
    inherited = {"CLAUDE_CODE_SESSION_ID": outer.session, "CLAUDE_PID": str(outer.process.pid)}
    shell = rhizo.client(env=inherited | {"CODEX_THREAD_ID": inner.session})
    assert shell.call("agent.open")["agent"] == "inner"
    kill(outer.process.pid)
    rhizo.await_row("outer", state="OFFLINE")
    assert rhizo.row("inner")["status"] == "ACTIVE"


def test_claude_codes_hooks_register_nothing_when_cursor_runs_them(rhizo):
    assert Window(rhizo)("SessionStart-startup", cursor_version="3.1").json == {}
    assert rhizo.call("agent.list") == []


def test_sessions_outlive_the_daemon(own):
    idle, busy, dead = (Window(own, name=name).start() for name in ("idle", "busy", "dead"))
    earlier = send(own.agent("lead"), "busy", "Before")["id"]
    busy.answer_bell()
    kill(own.status["pid"])
    kill(dead.process.pid)
    own("daemon", "start")
    busy.hang_up()
    idle.hang_up()

    send(own.client("lead"), "idle", "After")
    assert "After" in idle.answer_bell()
    own.await_row("dead", state="OFFLINE")
    assert own.row("busy")["state"] == "BUSY"
    assert busy("Stop").json == {}
    assert own.state_of(earlier) == "settled"
    until(lambda: {row["agent"] for row in own.call("harness.sessions")} == {"idle", "busy"})


def test_its_branch_is_shown_as_its_last_turn_left_it(rhizo):
    rhizo.shell("git init -q --initial-branch=main")
    window = Window(rhizo, name="ann").start()
    window("UserPromptSubmit")
    rhizo.shell("git switch -q -c feature")
    window("Stop")
    until(lambda: window.shell().call("agent.list")[0]["branch"] == "feature", "the new branch")


def test_codex_is_greeted_once_although_it_reports_its_start_late(rhizo):
    window = Window(rhizo, "codex", name="ann")
    assert "You are 'ann'" in window("PostToolUse-Bash").text
    assert "You are" not in window("SessionStart-startup").text
    assert "You are 'ann'" in window("SessionStart-startup", source="compact").text
