"""Identity when variables are inherited, or a terminal's shell `exec`s its last command."""

import os
import sys

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import send
from tests.support.terminal import Terminal


def in_new_terminal(host, script, **options):
    """Run a script in a new terminal, as `tmux new-window SCRIPT` does."""
    keyboard, screen = os.openpty()
    start = "import os, sys; os.login_tty(0); os.execvp('bash', ['bash', '-c', sys.argv[1]])"
    shell = host.spawn(sys.executable, "-c", start, script, stdin=screen, **options)
    os.close(screen)
    return shell, os.fdopen(keyboard)


def run_in_new_terminal(host, script, **options):
    shell, keyboard = in_new_terminal(host, script, **options)
    with keyboard:
        assert shell.wait(60) == 0


@pytest.mark.parametrize("script", ["rhizo open worker-1; true", "rhizo open worker-1"])
def test_a_terminal_that_only_inherited_a_sessions_variables_is_another_agent(rhizo, script):
    window = Window(rhizo, name="ann").start()
    inherited = window.env | {"CLAUDE_CODE_SESSION_ID": window.session}
    run_in_new_terminal(rhizo, script, env=inherited)
    assert window.name == "ann"
    assert rhizo.row("worker-1")["harness"] == ""


def test_a_terminal_that_descends_from_the_harness_is_the_session(rhizo):
    harness, window = Terminal(rhizo), Window(rhizo, name="ann")
    window.env["CLAUDE_PID"] = str(harness.shell.pid)
    window.start()
    variables = f"CLAUDE_PID=$$ CLAUDE_CODE_SESSION_ID={window.session}"
    on_its_own_terminal = "import pty; pty.spawn(['rhizo', 'open', 'renamed'])"
    harness(f'{variables} python -c "{on_its_own_terminal}" </dev/null')
    assert window.name == "renamed"
    harness.close()


def test_the_command_that_a_shell_becomes_keeps_the_terminals_name(rhizo):
    shell, keyboard = in_new_terminal(rhizo, "rhizo open w qa; exec rhizo listen >heard")
    with keyboard:
        rhizo.await_row("w", listener="LISTENING")
        send(rhizo.agent("lead"), "w", "For w")
        assert shell.wait(60) == 0
    assert "For w" in (rhizo.cwd / "heard").read_text()
    run_in_new_terminal(rhizo, "rhizo lock deploy; exec rhizo unlock deploy")


def test_a_lone_command_on_a_terminal_is_not_its_own_owner(rhizo):
    run_in_new_terminal(rhizo, "exec rhizo lock deploy 600")
    assert rhizo.row("tester")["status"] == "ACTIVE"
    run_in_new_terminal(rhizo, "exec rhizo unlock deploy")
