"""A locked file's change that no hook refused is reported to the session, holder and `doctor`."""

import os
import signal

import pytest

from tests.app.diagnosis.support import check
from tests.app.mcp.support import Server
from tests.base.places.support import at, lock, sh
from tests.harness.adapters.support import Window, both
from tests.support.host import bodies, drain, until


@pytest.fixture
def ann(rhizo):
    sh(rhizo, "repo .")
    return rhizo.agent("ann")


def step(window):
    return window("PostToolBatch" if window.harness == "claude" else "PostToolUse-Bash").text


def run(window, script):
    """Run a shell command as a tool call, and return what the model is told afterwards."""
    window("PreToolUse-Bash")
    sh(window.host, script, cwd=window.cwd)
    return step(window)


def told_of(window, script):
    """Run a command and wait for the report, which on a busy machine comes at a later step."""
    return run(window, script) or until(lambda: step(window), "the note")


def notices(holder):
    return bodies(until(lambda: drain(holder), "a notice"))


@both
def test_a_change_by_a_command_is_told_to_both(rhizo, ann, harness):
    sh(rhizo, "git worktree add -q ../side")
    bob = Window(rhizo, harness, "bob", cwd=rhizo.folder / "side").start()
    for path in ("src/", "db/**/*.sql", "README.md"):
        lock(ann, path)
    assert not run(bob, "cat src/a.py; touch free.txt; date > ../work/src/a.py") and not drain(ann)
    for script, path in [
        ("sed -i s/work/play/ README.md", "README.md"),
        ("rm src/a.py", "src/a.py"),
        ("mkdir db; touch db/new.sql", "db/new.sql"),
    ]:
        assert f"{path} changed while you ran a command, and ann holds" in told_of(bob, script)
        (told,) = notices(ann)
        assert path in told and "while bob ran a command" in told
    assert not run(bob, "true")


def test_the_holders_own_work_and_what_git_brings_in_are_no_news(rhizo, ann):
    sh(rhizo, "git worktree add -q .trees/side")
    cy, bob = Window(rhizo, name="cy").start(), Window(rhizo, name="bob").start()
    side = Window(rhizo, cwd=rhizo.cwd / ".trees/side").start()
    lock(cy.shell(), "src/")
    bob("PreToolUse-Bash")
    cy.edit("src/a.py")
    (rhizo.cwd / "src/a.py").write_text("by its tool")
    cy.edit("src/a.py", when="Post")
    run(cy, "date > src/b.py; git add src; git commit -qm more")
    assert not bob("PostToolBatch").text
    assert not run(side, "git merge -q main")

    cy("PreToolUse-Bash")  # which explains nothing in another worktree
    after_git = "until [ src/a.py -nt $(git rev-parse --git-path logs/HEAD) ]"
    assert "src/a.py changed" in told_of(side, f"{after_git}; do date > src/a.py; done")


def test_a_session_above_the_repository_is_watched_too(rhizo):
    sh(rhizo, "repo shop")
    ann, bob = at(rhizo, "shop", "ann"), Window(rhizo, name="bob").start()
    lock(ann, "src/a.py")
    assert "shop/ann holds" in told_of(bob, "date > shop/src/a.py")
    assert "default/bob" in notices(ann)[0]


def test_a_lock_that_is_too_wide_to_watch_is_named_by_doctor(rhizo, ann):
    sh(rhizo, "cd src; seq 5001 | xargs touch")
    lock(ann, "src/")
    bob = Window(rhizo, name="bob").start()
    run(bob, "true")
    assert "bob" in until(lambda: check(rhizo).get("locks_too_wide"))["message"]


def test_missed_checks_are_counted_and_what_they_let_through_is_told(own):
    sh(own, "repo .")
    ann, bob = own.agent("ann"), Window(own, name="bob").start()
    lock(ann, "src/")
    server = Server(own, command=("rhizo-mcp", "claude"), env=bob.env)
    edit = {"tool_input": {"file_path": str(own.cwd / "src/a.py")}}
    assert not check(own)

    os.kill(daemon := own.status["pid"], signal.SIGSTOP)
    try:
        assert not bob.run("PreToolUse-Edit", env={"RHIZO_HOOK_TIMEOUT": "0.1"}, **edit).denial
        assert server("hook", **bob.fields("PreToolUse-Bash")).json == {}
        bob.run("UserPromptSubmit", env={"RHIZO_HOOK_TIMEOUT": "0.1"})  # which checks nothing
        (own.cwd / "src/a.py").write_text("changed")
    finally:
        os.kill(daemon, signal.SIGCONT)

    assert "Missed checks: 2," in check(own)["checks_missed"]["message"]
    heard = until(lambda: step(bob), "the note")
    assert "src/a.py changed while you ran a tool that Rhizo could not check" in heard
    assert "src/a.py" in notices(ann)[0]


def test_a_lock_that_came_while_an_edit_awaited_permission(rhizo, ann):
    bob = Window(rhizo, name="bob").start()
    assert not bob.edit("src/a.py").denial
    lock(ann, "src/")
    assert "ann holds" in bob.edit("src/a.py", when="Post").text
    assert len(drain(ann)) == 1
    assert bob.edit("src/b.py").denial and not bob.edit("src/b.py", when="Post").text
