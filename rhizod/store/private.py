"""The private server: found or fetched, started, adopted after our crash, and stopped."""

import fcntl
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import trio

from rhizoctl.home import Home
from rhizod.config.settings import Settings
from rhizod.rpc.errors import Refused, Unavailable

log = logging.getLogger(__name__)

OLDEST = (6, 2)
START_PATIENCE = 60
FETCH_PATIENCE = 600
LEAST_ROOM, ROOM_AFTER_RUNNING_OUT = 256 * 1024, 8 * 1024 * 1024
"""Free bytes needed to start the server, which exits whenever it cannot write."""
_PACKAGE = "brew install valkey" if sys.platform == "darwin" else "sudo apt install redis-server"
INSTALL_HINT = f"Install one (`{_PACKAGE}`) and run `rhizoctl daemon restart`, or set redis_url."


class PrivateServer:
    """The server inherits a locked file that holds its pid, so the lock is held while it lives."""

    def __init__(
        self, home: Home, settings: Callable[[], Settings], announce: Callable[[str], None]
    ) -> None:
        self._home = home
        self._settings = settings
        self._announce = announce
        self._folder = Path(home.data, "store")
        self._lock = self._folder / "server.lock"
        self._log = self._folder / "server.log"
        self.socket = Path(home.run, "store.sock")
        self._starting = trio.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self.url = f"unix://{quote(str(self.socket))}"

    @property
    def pid(self) -> int | None:
        if self._child:
            self._child.poll()  # reap it
        try:
            with self._lock.open() as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(lock.read())
        except (FileNotFoundError, ValueError):
            pass
        return None

    async def ensure_running(self) -> None:
        async with self._starting:
            if self._stopped or await self._answers():
                return
            if self.pid and not self.socket.exists():  # a cleaner of /tmp took its socket
                await self._terminate()
            if not self.pid:
                self._require_room()
                self._spawn(await self._program())
            with trio.move_on_after(START_PATIENCE):
                while self.pid:
                    if await self._answers():
                        return
                    await trio.sleep(0.01)
            self._require_room()
            raise Unavailable(
                "store_unreachable", "The private server did not start.", f"Read {self._log}."
            )

    async def stop(self) -> None:
        self._stopped = True
        await self._terminate()

    async def _terminate(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            if pid := self.pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal_number)
                with trio.move_on_after(10):
                    while self.pid:
                        await trio.sleep(0.01)

    async def _answers(self) -> bool:
        with suppress(OSError, trio.BrokenResourceError), trio.move_on_after(1):
            async with await trio.open_unix_socket(self.socket) as stream:
                await stream.send_all(b"PING\r\n")
                return (await stream.receive_some())[:8] not in (b"", b"-LOADING")
        return False

    def _require_room(self) -> None:
        ran_out = self._log.exists() and b"AOF write error" in self._log.read_bytes()[-4096:]
        needed = ROOM_AFTER_RUNNING_OUT if ran_out else LEAST_ROOM
        if shutil.disk_usage(self._home.data).free < needed:
            raise Refused(
                "store_full",
                f"The disk that holds {self._folder} is full.",
                "Free 10 MB or more on it. What was stored before is safe.",
            )

    def _spawn(self, program: str) -> None:
        if not self._folder.exists():
            self._announce(f"No redis_url is set: starting a private server in {self._folder}.")
        self._home.prepare()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        options = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "dir": str(self._folder),
            "appendonly": "yes",
            "appendfsync": self._settings().durability,
            "save": "",
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
            "hz": "2",
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
        with self._lock.open("w") as lock, self._log.open("w") as output:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Not trio's process, which would end with us: it must survive our crash.
            self._child = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            lock.write(str(self._child.pid))
        log.info("started the private server, pid %d", self._child.pid)

    async def _program(self) -> str:
        # What was fetched comes first: a server from PATH may be unable to read its files.
        fetched = Path(self._home.data, "valkey", "bin", "valkey-server")
        if fetched.exists():
            return str(fetched)
        for program in filter(None, map(shutil.which, ("valkey-server", "redis-server"))):
            ran = await trio.run_process([program, "--version"], capture_stdout=True, check=False)
            version = re.search(rb"v=(\d+)\.(\d+)", ran.stdout)
            if version and (int(version[1]), int(version[2])) >= OLDEST:
                return program
        missing = "No valkey-server or redis-server 6.2+ is on PATH"
        if not self._settings().fetch_server:
            raise Unavailable("no_server", f"{missing}, and fetch_server is off.", INSTALL_HINT)
        self._announce(f"{missing}: fetching Valkey from conda-forge, this once.")
        if problem := await self._fetch(fetched.parent.parent):
            raise Unavailable(
                "no_server", f"{missing}, and fetching failed: {problem}", INSTALL_HINT
            )
        return str(fetched)

    async def _fetch(self, folder: Path) -> str | None:
        """Run the fetch, announcing each line of its progress. Returns what went wrong."""
        command = [sys.executable, "-P", "-m", "rhizod.store._fetch", str(folder)]
        output, line = subprocess.PIPE, "it took too long"
        with trio.move_on_after(FETCH_PATIENCE):
            async with trio.open_nursery() as nursery:
                process = await nursery.start(
                    lambda task_status: trio.run_process(
                        command, stdout=output, stderr=output, check=False, task_status=task_status
                    )
                )
                async for data in process.stdout:
                    for line in data.decode(errors="replace").splitlines():
                        self._announce(line)
                line = (await process.stderr.receive_some()).decode(errors="replace").strip()
        return None if folder.exists() else line
