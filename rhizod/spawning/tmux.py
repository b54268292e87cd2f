"""tmux owns the terminals. It is a server of Rhizo's own, which reads nobody's settings."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import trio

from rhizoctl import marks
from rhizod import children
from rhizod.agents.process import Process
from rhizod.daemon.runtime import Daemon
from rhizod.fetching import fetch
from rhizod.rpc.errors import Refused
from rhizod.spawning.records import Spawns, Window

SIZE = ("-x", "160", "-y", "50")
TIMEOUT = 30
_HINT = "Install tmux, and try again."
_OPTIONS = {
    "escape-time": "10",
    "extended-keys": "on",
    "focus-events": "on",
    "history-limit": "10000",
    "mouse": "on",
    "status-left": "",
    "status-right": "Leave with Ctrl-b d. Inside tmux: Ctrl-b Ctrl-b d ",
    "status-right-length": "60",
}


class Tmux:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._fetched = Path(daemon.home.data, "tmux")
        self._turn = trio.Lock()

    async def open(self, name: str, env: Mapping[str, str]) -> Window:
        """A window whose launcher waits for orders. `env` is only searched for tmux."""
        window_id, home = marks.new(), self._daemon.home.root or ""
        options = (word for pair in _OPTIONS.items() for word in ("set", "-gq", *pair, ";"))
        launcher = (sys.executable, "-E", "-P", "-m", "rhizoctl.window", home, window_id)
        command = ("start-server", ";", *options, "new-session", "-d", "-s", window_id, "-n", name)
        command += (*SIZE, "-P", "-F", "#{pid} #{pane_pid}", *map(_literal, launcher))
        async with self._turn:
            program = await self._program(env)
            if not (ran := await self._run(program, *command)).ok:
                ran = await self._run(program, *command)  # its last window may just have closed
        pids = ran.stdout.split() if ran.ok else []
        match [Process.find(int(pid)) for pid in pids]:
            case [Process() as server, Process() as launched]:
                return Window(id=window_id, tmux=program, server=server, launcher=launched)
        raise Refused("tmux_failed", f"{program} opened no window: {ran.output}", _HINT)

    async def screen(self, window: Window) -> str:
        ran = await self._run(window.tmux, "capture-pane", "-p", "-t", f"={window.id}:")
        lines = (line.rstrip() for line in ran.stdout.decode(errors="replace").splitlines())
        return "\n".join(filter(None, lines))

    def attach_command(self, window: Window) -> list[str]:
        return self._command(window.tmux, "attach-session", "-t", f"={window.id}")

    def variables(self, program: Path) -> dict[str, str]:
        """The fetched one was moved after it was installed, and so has lost its terminfo."""
        is_fetched = program.is_relative_to(self._fetched)
        return {"TERMINFO_DIRS": f"{self._fetched}/share/terminfo:"} if is_fetched else {}

    def _command(self, program: Path, *arguments: str) -> list[str]:
        socket = f"{self._daemon.home.run}/tmux.sock"
        return [str(program), "-u", "-f", "/dev/null", "-S", socket, *arguments]

    async def _run(self, program: Path, *arguments: str) -> children.Finished:
        env = children.own_environment() | self.variables(program)
        try:
            return await children.run(self._command(program, *arguments), env=env, timeout=TIMEOUT)
        except OSError as error:
            raise Refused(
                "tmux_failed", f"Cannot run {program}: {error.strerror}.", _HINT
            ) from None

    async def _program(self, env: Mapping[str, str]) -> Path:
        for record in self._daemon.part(Spawns).running():  # another version could not talk to it
            if record.window and record.window.tmux.exists():
                return record.window.tmux
        if found := await trio.to_thread.run_sync(lambda: shutil.which("tmux", path=env["PATH"])):
            return Path(found)
        if not self._fetched.exists():
            if not self._daemon.settings().fetch_server:
                raise Refused("no_tmux", "tmux is not on PATH, and fetch_server is off.", _HINT)
            self._daemon.announce("tmux is not on PATH: fetching it from conda-forge, this once.")
            if problem := await fetch("tmux >=3.2", self._fetched, self._daemon.announce):
                raise Refused("no_tmux", f"tmux could not be fetched: {problem}", _HINT)
        return self._fetched / "bin" / "tmux"


def _literal(argument: str) -> str:
    """tmux takes a final `;` for the end of a command."""
    return f"{argument[:-1]}\\;" if argument.endswith(";") else argument
