"""The file guard enforces locks, and leases are renewed while a session works."""

import time

import pytest

from tests.app.mcp.support import Server
from tests.harness.adapters.support import Window, both
from tests.support.host import kill, until

GIT = "git -c user.name=T -c user.email=t@example.com"


@pytest.fixture
def repository(rhizo):
    rhizo.shell(f"git init -q && mkdir src && touch src/cart.py && git add . && {GIT} commit -qm 1")
    return rhizo


def lock(window, path, **more):
    return window.shell().call("lock.acquire", {"name": f"file:{path}", "ttl": 600} | more)


@both
def test_the_second_agents_edit_and_commit_are_refused(repository, harness):
    ann, bob = Window(repository, name="ann").start(), Window(repository, harness, "bob").start()
    lock(ann, "src/", reason="new totals")

    refusal = bob.edit("src/cart.py")
    for part in ("src/cart.py", "ann (new totals)", "rhizoctl send --to ann"):
        assert part in refusal.denial
    assert set(refusal.json) == {"hookSpecificOutput"}  # any other key voids it in Codex
    assert not bob.edit("README.md").denial and not ann.edit("src/cart.py").denial

    repository("hook", "install", "--git")
    commit = f"date >> src/cart.py && {GIT} commit -qam 2"
    assert "ann" in repository.shell(commit, 1, env={"RHIZO_SESSION_ID": bob.key}).err
    repository.shell(commit, env={"RHIZO_SESSION_ID": ann.key})

    kill(ann.process.pid)
    until(lambda: not bob.edit("src/cart.py").denial, "the lock to go with its holder")


def test_one_locked_file_stops_a_whole_patch(repository):
    ann, bob = Window(repository, name="ann").start(), Window(repository, "codex").start()
    lock(ann, "src/cart.py")
    assert "src/cart.py" in bob.edit("a.py", "./src/../src/cart.py", "b.py").denial
    for header in ("Delete File: src/cart.py", "Update File: a.py\r\n*** Move to: src/cart.py\r"):
        patch = f"*** Begin Patch\n*** {header}\n*** End Patch"
        assert bob("PreToolUse-apply_patch", tool_input={"command": patch}).denial
    quoted = "*** Begin Patch\n*** Add File: notes\n+*** Update File: src/cart.py\n*** End Patch"
    assert not bob("PreToolUse-apply_patch", tool_input={"command": quoted}).denial


def test_a_lock_holds_from_any_worktree_folder_link_or_subagent(repository):
    other = repository.folder / "other"
    repository.shell(f"git worktree add -q {other} && ln -s src/cart.py link.py")
    lock(Window(repository, name="ann").start(), "src/cart.py")
    elsewhere, bob = Window(repository, cwd=other).start(), Window(repository).start()

    def denial(path, **changes):
        return bob("PreToolUse-Write", tool_input={"file_path": str(path)}, **changes).denial

    assert elsewhere.edit("src/cart.py").denial
    assert denial(other / "src/cart.py") and denial(repository.cwd / "link.py")
    assert denial(repository.cwd / "src/cart.py", agent_id="a7cb")
    assert denial(repository.cwd / "src/cart.py", cwd="/usr")
    assert not denial("src/cart.py", cwd="/usr")
    assert not bob("PreToolUse-Read", tool_input={"file_path": "src/cart.py"}).denial


def test_a_codex_subagent_is_known_by_its_thread_and_is_guarded(repository):
    ann, bob = Window(repository, name="ann").start(), Window(repository, "codex", "bob").start()
    lock(ann, "cart.py")
    bob("UserPromptSubmit")
    ann.shell().call("mail.send", to="bob", subject="s", body="For the parent")
    patient = {"RHIZO_HOOK_TIMEOUT": "60"}
    server = Server(repository, command=("rhizo-mcp", "codex"), env=bob.env | patient)

    def hook(window, capture, thread):
        return server("hook", meta={"threadId": thread}, **window.fields(capture)).text

    assert "locked by ann" in hook(bob, "PreToolUse-apply_patch", "child")
    assert hook(bob, "PostToolUse-Bash", "child") == "{}"
    assert "For the parent" in hook(bob, "PostToolUse-Bash", bob.session)


def test_a_model_cannot_fetch_anothers_mail_by_calling_the_hook_tool(rhizo):
    ann, bob = Window(rhizo, name="ann").start(), Window(rhizo, name="bob").start()
    bob("UserPromptSubmit")
    ann.shell().call("mail.send", to="bob", subject="s", body="For bob")
    server = Server(rhizo, command=("rhizo-mcp", "claude"), env=ann.env)
    assert server("hook", **bob.fields("PostToolBatch")).json == {}
    assert "For bob" in bob("PostToolBatch").text


@both
def test_a_recent_change_by_another_live_agent_is_told_once(repository, harness):
    ann, bob = Window(repository, harness, "ann").start(), Window(repository, harness).start()
    for path in ("src/cart.py", "tax.py"):
        ann.edit(path, when="Post")
    assert ann.edit("src/cart.py").json == {}

    warned = bob.edit("src/cart.py")
    assert "@ann changed src/cart.py" in warned.text and not warned.denial
    assert bob.edit("src/cart.py").json == {}
    ann("SessionEnd")
    assert bob.edit("tax.py").json == {}


def test_an_old_change_is_not_told(repository):
    (repository.cwd / ".rhizo.toml").write_text("recent_edit_window = 0")
    Window(repository).start().edit("tax.py", when="Post")
    assert Window(repository).start().edit("tax.py").json == {}


def test_a_lease_is_renewed_during_a_turn_and_runs_out_after_it(rhizo):
    claude = Window(rhizo).start()
    claude("UserPromptSubmit")
    first = claude.shell().call("lock.acquire", name="deploy", ttl=2)
    until(lambda: time.time() > first["expires_at"] + 1)
    assert rhizo.call("lock.check", name="deploy", token=first["fencing_token"])
    claude("Stop")
    until(lambda: not rhizo.call("lock.list"), "the lease to run out")


def test_cancelling_a_run_stops_the_next_tool_call_of_its_worker(rhizo):
    claude, lead = Window(rhizo).start(), rhizo.agent("lead")
    claude("UserPromptSubmit")
    rhizo("enqueue", "jobs", "--subject", "s", "--body", "b")
    claude.shell().call("queue.claim", queue="jobs", run_id="nightly")
    lead.call("run.cancel", run_id="nightly", reason="wrong branch")
    assert "wrong branch" in until(lambda: claude("PreToolUse-Bash").denial)


@pytest.mark.parametrize("capture", ["SessionStart-compact", "SessionStart-resume"])
def test_compaction_and_resume_restate_who_it_is_in_under_1_kb(repository, capture):
    claude = Window(repository, name="ann").start()
    shell = claude.shell()
    shell.call("agent.tag", action="add", tags=["reviewer"])
    for number in range(30):
        repository.agent(f"colleague-{number:02}")
        shell.call("lock.acquire", name=f"file:src/é{number:02}.py", ttl=600)
    shell.call("task.create", id="totals", title="Fix the totals")
    shell.call("task.claim", id="totals")

    briefing = claude(capture).text
    for part in ("'ann'", "reviewer", "colleague-00", "file:src/é00.py", "task 'totals'", "more)"):
        assert part in briefing
    assert len(briefing.encode()) < 1000
