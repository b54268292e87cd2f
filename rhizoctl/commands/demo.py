import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rhizoctl import invocation, output
from rhizoctl.client import stop_daemon
from rhizoctl.environment import describes_caller
from rhizoctl.errors import RhizoError
from rhizoctl.home import Home


def main() -> None:
    """Play a short, real exchange between agents in a throwaway home.

    Example:
      rhizoctl demo
    """
    with _stage() as stage:
        lead, backend, frontend = map(stage.terminal, ("lead", "backend", "frontend"))
        stage.narrate("Three agents open, each in a terminal of its own.")
        for terminal, tags in ((lead, "planning"), (backend, "qa"), (frontend, "qa")):
            terminal.run("open", terminal.name, tags, show=1)

        stage.narrate("The lead asks a question. Waiting for it costs no CPU and no tokens.")
        question = lead.start("request", "backend", "Tests", "Does tests/auth pass?", "--raw")
        asked = json.loads(backend.run("listen", "--quiet"))
        backend.run("reply", "--reply-to", asked["id"], "--body", "Yes, all 42.")
        lead.finish(question)

        stage.narrate("A worker claims a task and locks the files that it needs.")
        task = lead.run("enqueue", "work", "Rename the login route").strip()
        frontend.run("claim", "work", "--lease", "3600")
        frontend.run("lock", "file:src/", "3600")
        backend.run("lock", "file:src/router.ts", refused=True)

        stage.narrate("It dies. Its lock and its task move on at once, and the lead is told.")
        frontend.kill()
        backend.run("lock", "file:src/router.ts", "--wait")
        backend.run("claim", "work")
        backend.run("ack", "work", task)
        lead.run("listen", "--quiet")
        lead.run("who")
    stage.narrate("That home is gone again. To begin for real: rhizoctl open NAME --listen")
    if invocation.wants_json():
        output.json(stage.transcript)


class _Stage:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.terminals: list[_Terminal] = []
        self.transcript: list[str] = []
        self.env = {name: value for name, value in os.environ.items() if not describes_caller(name)}
        fetched_before = Path(Home().data, "valkey", "bin")
        self.env["PATH"] = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{fetched_before}"
        self.env |= {"RHIZO_HOME": folder, "RHIZO_PROJECT": "demo"}

    def terminal(self, name: str) -> "_Terminal":
        self.terminals.append(_Terminal(self, name))
        return self.terminals[-1]

    def narrate(self, text: str) -> None:
        if os.isatty(1):
            time.sleep(1)  # time to read
        self.show(f"\n# {text}")

    def show(self, text: str) -> None:
        self.transcript.append(text.strip())
        if not invocation.wants_json():
            output.line(text)


class _Terminal:
    """Runs real commands on behalf of one agent, whose life is that of a stand-in shell."""

    def __init__(self, stage: _Stage, name: str) -> None:
        self.name = name
        self._stage = stage
        self.shell = subprocess.Popen(["cat"], stdin=subprocess.PIPE)

    def start(self, *words: str, refused: bool = False) -> subprocess.Popen[str]:
        self._stage.show(f"{self.name:>8} $ rhizoctl {shlex.join(words)}")
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "rhizoctl", *words],
            cwd=self._stage.folder,
            env=self._stage.env | {"RHIZO_OWNER_PID": str(self.shell.pid)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if refused else None,
            text=True,
        )

    def finish(self, command: subprocess.Popen[str], show: int | None = None, code: int = 0) -> str:
        printed = command.communicate()[0]
        if command.returncode != code:
            raise RhizoError("demo_failed", "The demo stopped at the error above.")
        for line in printed.splitlines()[:show]:
            self._stage.show(f"{self.name:>8} | {_shorten(line)}")
        return printed

    def run(self, *words: str, show: int | None = None, refused: bool = False) -> str:
        return self.finish(self.start(*words, refused=refused), show, int(refused))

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
def _stage() -> Iterator[_Stage]:
    with tempfile.TemporaryDirectory(prefix="rhizo-demo-") as folder:
        stage = _Stage(folder)
        try:
            yield stage
        finally:
            for terminal in stage.terminals:
                terminal.shell.communicate()
            stop_daemon(Home(folder))
