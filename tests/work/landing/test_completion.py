"""The gate before `task complete`, which runs in the caller's own worktree."""

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import has_ended, until
from tests.work.landing.support import HeldGate, Shop, config


@pytest.mark.parametrize("branch", ["main", None])
def test_a_session_cannot_choose_the_gate_or_claim_its_verdict(rhizo, refused, branch):
    shop = Shop(rhizo, gate_command="check", land_branch=branch)
    for folder, code in (("trusted", 1), ("own", 0)):
        (program := rhizo.folder / folder / "check").parent.mkdir()
        program.write_text(f"#!/bin/sh\nexit {code}")
        program.chmod(0o755)
    shop.trust(PATH=f"{rhizo.folder}/trusted:{rhizo.env['PATH']}")
    ann = shop.author("ann")
    window = Window(rhizo, name="coder", cwd=ann.path).start()
    window.shell().call("task.create", id="t")
    own = {"RHIZO_GATE_COMMAND": "true", "PATH": f"{rhizo.folder}/own:{rhizo.env['PATH']}"}
    env = {"CLAUDE_CODE_SESSION_ID": window.session} | own
    assert "`check`" in rhizo("task", "complete", "t", cwd=ann.path, env=env, code=1).err
    ann.write({".rhizo.toml": config(gate_command="true")})
    window.shell().call("config.trust")
    with refused("gate_failed"):
        window.shell().call("task.complete", id="t", gate="passed")


def test_with_no_trusted_gate_a_sessions_own_is_not_a_pass(rhizo):
    window = Window(rhizo, name="coder").start()
    env = {"CLAUDE_CODE_SESSION_ID": window.session, "RHIZO_GATE_COMMAND": "true"}
    (session := rhizo.client(env=env)).call("task.create", id="t")
    assert session.call("task.complete", id="t")["gate"] == ""


def test_a_gate_may_meet_uncommitted_changes_but_make_none(rhizo, refused):
    ann = Shop(rhizo, gate_command="echo tidy > a").author("ann")
    ann.call("task.create", id="t")
    ann.write({"a": "untidy\n", "b": "draft\n"})
    with refused("gate_changed_files") as caught:
        ann.call("task.complete", id="t")
    assert caught.value.message.endswith(": a.")
    assert ann.call("task.complete", id="t")["gate"] == "passed"


def test_it_stops_with_the_command_that_asked(rhizo):
    gate = HeldGate(rhizo)
    ann = Shop(rhizo, gate_command=gate.command).author("ann")
    ann.call("task.create", id="t")
    command = rhizo.start("task", "complete", "t", cwd=ann.path)
    gate.await_run()
    command.terminate()
    until(lambda: has_ended(gate.pids[0]), "the gate to be stopped")
    assert ann.call("task.get", id="t")["state"] == "QUEUED"
