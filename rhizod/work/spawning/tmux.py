"""The private tmux server that holds spawned agents' terminals. It reads no tmux config file.

A tmux client is reliable only with a server of the same version. So each version has its own
socket, and after an upgrade new windows open in a new server while the old windows keep running.
"""

import shutil
import sys
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import trio

from rhizoctl.common import platforms, process_markers
from rhizod.base import children
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.spawning.records import Spawns, Window
from rhizod.work.workspace.confinement import fetcher_of

SIZE = ("-x", "160", "-y", "50")
TIMEOUT = 30
_HINT = "Install tmux, and try again."
_OPTIONS = {
    "assume-paste-time": "0",  # or keys that arrive together, as over SSH, may not detach
    "escape-time": "10",
    "extended-keys": "on",
    "extended-keys-format": "csi-u",
    "terminal-features[99]": "*:extkeys",  # or tmux asks only a few terminals for Shift+Enter
    "focus-events": "on",
    "history-limit": "10000",
    "mouse": "on",
    "status-left": "",
    "status-right": "Leave with Ctrl-b d. Inside tmux: Ctrl-b Ctrl-b d ",
    "status-right-length": "60",
}
# tmux drops this key unless the harness has asked for it in xterm's way, and some ask in kitty's.
_PASS_SHIFT_ENTER = ("bind-key", "-n", "S-Enter", "send-keys", "-l", "\x1b[13;2u", ";")


class Tmux:
    """Opens, reads and attaches to windows, and fetches tmux if it is not installed."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._fetched = Path(daemon.home.data, "tmux")
        self._open_lock = trio.Lock()

    async def open(self, name: str, env: Mapping[str, str]) -> Window:
        """Open a window whose launcher waits for commands. `env` is used only to find tmux."""
        window_id, home = process_markers.new(), self._daemon.home.root or ""
        options = (word for pair in _OPTIONS.items() for word in ("set", "-gq", *pair, ";"))
        launcher = (sys.executable, "-E", "-P", "-m", "rhizoctl.window", home, window_id)
        command = ("start-server", ";", *options, *_PASS_SHIFT_ENTER, "new-session", "-d")
        command += (
            "-s",
            window_id,
            "-n",
            name,
            *SIZE,
            "-P",
            "-F",
            "#{pid} #{pane_pid}",
            *map(_escape_argument, launcher),
        )
        async with self._open_lock:
            program = await self._program(env)
            socket = f"tmux-{zlib.crc32(await self._version(program, str(program))):08x}"
            open_command = self._command(program, socket, *command)
            if not (ran := await self._run(program, open_command)).ok:
                ran = await self._run(program, open_command)  # the server may just have exited
        pids = ran.stdout.split() if ran.ok else []
        match [Process.find(int(pid)) for pid in pids]:
            case [Process() as server, Process() as launched]:
                return Window(
                    id=window_id, tmux=program, socket=socket, server=server, launcher=launched
                )
        raise Refused("tmux_failed", f"{program} opened no window: {ran.output}", _HINT)

    async def screen(self, window: Window) -> str:
        """Return the non-empty lines on a window's screen, or "" if they cannot be read."""
        capture = self._command_for(window, "capture-pane", "-p", "-t", f"={window.id}:")
        try:
            ran = await self._run(window.tmux, capture)
        except Refused:  # tmux was uninstalled, which does not stop the harness from starting
            return ""
        lines = (line.rstrip() for line in ran.stdout.decode(errors="replace").splitlines())
        return "\n".join(filter(None, lines))

    async def attach_command(self, window: Window) -> list[str]:
        """Return the command that attaches a terminal to the window.

        Raises `tmux_replaced` if no client of the server's version is left.
        """
        version_query = self._command_for(window, "display-message", "-p", "#{version}")
        with suppress(Refused):
            served = await self._run(window.tmux, version_query)
            if served.ok and served.stdout.strip() == await self._version(
                window.tmux, version_query[0]
            ):
                return self._command_for(window, "attach-session", "-t", f"={window.id}")
        raise Refused(
            "tmux_replaced",
            f"{window.tmux} was upgraded or removed, so it cannot show this older window.",
            "Run `rhizoctl stop NAME`, then `rhizoctl spawn NAME`, which resumes the conversation.",
        )

    def variables(self, program: Path) -> dict[str, str]:
        """Return the environment variables that this tmux needs.

        A fetched tmux was moved after it was installed, so it cannot find its terminfo.
        """
        is_fetched = program.is_relative_to(self._fetched)
        return {"TERMINFO_DIRS": f"{self._fetched}/share/terminfo:"} if is_fetched else {}

    def _command(self, program: Path, socket: str, *arguments: str) -> list[str]:
        path = f"{self._daemon.home.run}/{socket}"
        return [str(program), "-u", "-f", "/dev/null", "-S", path, *arguments]

    def _command_for(self, window: Window, *arguments: str) -> list[str]:
        """Return a command for a window's server, with the server's own binary as the client."""
        old = window.server.is_alive and platforms.current.replaced_program_of(window.server.pid)
        return self._command(old or window.tmux, window.socket, *arguments)

    async def _version(self, program: Path, client: str) -> bytes:
        return (await self._run(program, [client, "-V"])).stdout.strip().rpartition(b" ")[2]

    async def _run(self, program: Path, command: list[str]) -> children.CommandResult:
        """Run a command of the tmux that was installed as `program`."""
        env = children.own_environment() | self.variables(program)
        try:
            return await children.run(command, env=env, timeout=TIMEOUT)
        except OSError as error:
            raise Refused(
                "tmux_failed", f"Cannot run {program}: {error.strerror}.", _HINT
            ) from None

    async def _program(self, env: Mapping[str, str]) -> Path:
        """Return the tmux to use: a running window's, else the one on PATH, else a fetched one."""
        for record in self._daemon.service(Spawns).running():  # the caller's PATH may lack tmux
            if record.window and record.window.tmux.exists():
                return record.window.tmux
        if found := await trio.to_thread.run_sync(lambda: shutil.which("tmux", path=env["PATH"])):
            return Path(found)
        if problem := await fetcher_of(self._daemon).ensure("tmux", ">=3.2"):
            raise Refused("no_tmux", f"tmux is not on PATH, and {problem}.", _HINT)
        return self._fetched / "bin" / "tmux"


def _escape_argument(argument: str) -> str:
    """Escape a final `;`, which tmux would take for the end of a command."""
    return f"{argument[:-1]}\\;" if argument.endswith(";") else argument
