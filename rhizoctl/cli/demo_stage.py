"""The scaffolding of `demo`: simulated agents that run real commands in a throwaway home."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rhizoctl.cli import invocation, output
from rhizoctl.client import stop_daemon
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.home import Home
from rhizoctl.environment import describes_caller

CLEANUP_TIMEOUT = 30
"""Seconds to wait for a command at cleanup. The command may still be starting the daemon."""


class Stage:
    """One run of the demo: its folder, environment, processes and transcript."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.terminals: list[Terminal] = []
        self.commands: list[subprocess.Popen[str]] = []
        self.transcript: list[str] = []
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not (describes_caller(name) or name.startswith("GIT_"))
        }
        fetched_before = Path(Home().data, "valkey", "bin")
        self.env["PATH"] = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{fetched_before}"
        self.env |= {"RHIZO_HOME": folder, "RHIZO_PROJECT": "demo"}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            self.env |= {f"GIT_{role}_NAME": "Demo", f"GIT_{role}_EMAIL": "demo@localhost"}

    def terminal(self, name: str) -> "Terminal":
        self.terminals.append(Terminal(self, name))
        return self.terminals[-1]

    def narrate(self, text: str) -> None:
        if os.isatty(1):
            time.sleep(1)  # time to read
        self.show(f"\n# {text}")

    def show(self, text: str) -> None:
        self.transcript.append(text.strip())
        if not invocation.wants_json():
            output.line(text)


class Terminal:
    """Runs real commands for one agent. A `cat` process plays the shell that owns the agent."""

    def __init__(self, stage: Stage, name: str) -> None:
        self.name, self.folder = name, Path(stage.folder)
        self._stage = stage
        self.shell = subprocess.Popen(["cat"], stdin=subprocess.PIPE)

    def start(self, *words: str, refused: bool = False) -> subprocess.Popen[str]:
        self._stage.show(f"{self.name:>8} $ rhizoctl {shlex.join(words)}")
        command = subprocess.Popen(
            [sys.executable, "-P", "-m", "rhizoctl", *words],
            cwd=self.folder,
            env=self._stage.env | {"RHIZO_OWNER_PID": str(self.shell.pid)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if refused else None,
            text=True,
            start_new_session=True,  # or every agent would share our terminal, and so one name
        )
        self._stage.commands.append(command)
        return command

    def finish(self, command: subprocess.Popen[str], show: int | None = None, code: int = 0) -> str:
        """Wait for a command, check its exit code, display `show` lines, and return its output."""
        printed = command.communicate()[0]
        if command.returncode != code:
            raise RhizoError("demo_failed", "The demo stopped at the error above.")
        for line in printed.splitlines()[:show]:
            self._stage.show(f"{self.name:>8} | {_shorten(line)}")
        return printed

    def run(self, *words: str, show: int | None = None, refused: bool = False) -> str:
        return self.finish(self.start(*words, refused=refused), show, int(refused))

    def git(self, *words: str) -> str:
        try:
            ran = subprocess.run(
                ["git", *words],
                cwd=self.folder,
                env=self._stage.env,
                capture_output=True,
                text=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", error)
            raise RhizoError("demo_failed", f"git failed: {cause}", "It needs git 2.38.") from None
        return ran.stdout

    def commit(self, message: str, files: dict[str, str]) -> None:
        self._stage.show(f"{self.name:>8} $ git commit -m {shlex.quote(message)}")
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message", message)

    def kill(self) -> None:
        self._stage.show(f"{self.name:>8} $ kill -9 $$")
        self.shell.kill()
        self.shell.wait()


def _shorten(line: str) -> str:
    if not line.startswith("{"):
        return line
    shown = ("from", "subject", "body", "attempt")
    return json.dumps({key: value for key, value in json.loads(line).items() if key in shown})


@contextmanager
def set_up() -> Iterator[Stage]:
    """Yield a stage in a temporary home. On exit, end its processes and delete the home."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="rhizo-demo-") as folder:
        stage = Stage(folder)
        try:
            yield stage
        finally:
            for terminal in stage.terminals:
                terminal.shell.communicate()
            # A command that outlived the daemon would restart it. Waits end with their shells.
            for command in stage.commands:
                try:
                    command.wait(CLEANUP_TIMEOUT)
                except subprocess.TimeoutExpired:
                    command.kill()
            stop_daemon(Home(folder))
