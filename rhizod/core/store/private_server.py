"""The private Redis server: finding or fetching it, starting, adopting and stopping it."""

import fcntl
import logging
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path
from urllib.parse import quote

import trio

from rhizoctl.common.home import Home
from rhizod.base.progress import Progress
from rhizod.base.rpc.errors import Refused, Unavailable
from rhizod.core.config.settings import Settings
from rhizod.core.store import datafiles, server_programs

log = logging.getLogger(__name__)

START_TIMEOUT = 60
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30
"""Seconds before another try, after the server has failed to start."""
LEAST_ROOM, ROOM_AFTER_RUNNING_OUT = 256 * 1024, 8 * 1024 * 1024
"""Free bytes needed to start the server, which exits whenever it cannot write."""


class PrivateServer:
    """Manages the server process that is used when no `redis_url` is set.

    The server inherits a locked file that holds its pid, so the lock is held while the server
    lives, and a daemon can adopt a server that a crashed daemon left. This object keeps that file
    and the data folder open: if they are deleted, new files with the same names belong to another
    daemon.
    """

    def __init__(self, home: Home, settings: Callable[[], Settings], progress: Progress) -> None:
        self._home = home
        self._settings = settings
        self._progress = progress
        self.folder = Path(home.data, "store")
        self._lock = self.folder / "server.lock"
        self._log = self.folder / "server.log"
        self.socket = Path(home.run, "store.sock")
        self.url = f"unix://{quote(str(self.socket))}"
        self._starting = trio.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._failure, self._retry_at, self._pause = "", 0.0, FIRST_PAUSE
        self._open_data = os.open(home.data, os.O_RDONLY)
        self._open_lock = os.open(self._lock, os.O_RDONLY) if self._lock.exists() else None

    @property
    def pid(self) -> int | None:
        """The running server's pid, or None if no server holds the lock."""
        if self._child:
            self._child.poll()  # reap the child if it has exited
        if self._open_lock is None:
            return None
        try:
            fcntl.flock(self._open_lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            with suppress(ValueError):
                return int(os.pread(self._open_lock, 20, 0))
        fcntl.flock(self._open_lock, fcntl.LOCK_UN)
        return None

    async def ensure_running(self) -> None:
        async with self._starting:
            if self._stopped or not _is_named(self._open_data, self._home.data):
                return
            if await self._ask(b"PING"):
                return
            if self.pid and not self.socket.exists():  # a cleaner of /tmp took its socket
                await self._terminate()
            if await self._comes_up():
                return
            if trio.current_time() >= self._retry_at:
                if await self._start():
                    self._pause = FIRST_PAUSE
                    return
                self._retry_at = trio.current_time() + self._pause
                self._pause = min(2 * self._pause, LONGEST_PAUSE)
            raise self._cannot_start()

    async def stop(self) -> None:
        self._stopped = True
        if self.pid and self._has_files:
            await self._ask(b"SHUTDOWN")  # it would notice a signal only at its next tick
        await self._terminate()

    async def end_if_deleted(self) -> None:
        """Stop the server if its files are gone, or it would accept writes that it cannot keep."""
        async with self._starting:
            if self.pid and not self._has_files:
                self._progress.announce(
                    f"{self.folder} was deleted, so the private server starts empty."
                )
                await self._terminate()

    @property
    def _has_files(self) -> bool:
        return self._open_lock is not None and _is_named(self._open_lock, self._lock)

    async def _start(self) -> bool:
        """Start the server, trying each program, since only some may be able to read the data."""
        self._require_room()
        fetched, may_fetch = Path(self._home.data, "valkey"), self._settings().fetch_server
        oldest = datafiles.oldest_compatible_version(self.folder)
        found = server_programs.candidates(fetched, oldest, self._progress, may_fetch=may_fetch)
        async with aclosing(found):
            async for program in found:
                if await self._start_with(program):
                    if datafiles.has_snapshot(self.folder):
                        await self._ask(b"BGREWRITEAOF")
                    return True
        return False

    async def _start_with(self, program: Path) -> bool:
        """Start `program`.

        If it fails on a damaged data file, repair the file and try once more.
        """
        self._spawn(program)
        if await self._comes_up():
            return True
        self._require_room()
        log_lines = self._log.read_text(errors="replace").splitlines()
        warnings = [line.partition(" # ")[2] or line for line in log_lines if "WARNING" not in line]
        self._failure = f"{program} says: {' '.join(warnings[-3:])[:600] or 'nothing.'}"
        if not (notice := await datafiles.cut_damaged_end(self.folder, program)):
            return False
        self._progress.announce(notice)
        self._spawn(program)
        return await self._comes_up()

    async def _comes_up(self) -> bool:
        """Wait until the server answers. False if there is none, or it exits."""
        with trio.move_on_after(START_TIMEOUT):
            while self.pid:
                if await self._ask(b"PING"):
                    return True
                await trio.sleep(0.01)
            return False
        message = f"The private server has not answered in {START_TIMEOUT} seconds."
        raise Unavailable("store_unreachable", message, f"Read {self._log}.")

    def _cannot_start(self) -> Unavailable:
        aside = shlex.join(["mv", str(self.folder), f"{self.folder}.old"])
        return Unavailable(
            "store_unreachable",
            f"The private server did not start. {self._failure}",
            "If another version of Redis or Valkey wrote its files, put that on PATH and run "
            f"`rhizoctl daemon restart`. To start without the stored mail and work: `{aside}`.",
        )

    async def _terminate(self) -> None:
        # A server that shuts down removes its socket, whose path may be a newer server's by now.
        first = signal.SIGTERM if self._has_files else signal.SIGKILL
        for signal_number in (first, signal.SIGKILL):
            if pid := self.pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal_number)
                with trio.move_on_after(10):
                    while self.pid:
                        await trio.sleep(0.01)

    async def _ask(self, command: bytes) -> bool:
        """Send an inline command, and return whether the server answered and is done loading."""
        with suppress(OSError, trio.BrokenResourceError), trio.move_on_after(1):
            async with await trio.open_unix_socket(self.socket) as stream:
                await stream.send_all(command + b"\r\n")
                return (await stream.receive_some())[:8] not in (b"", b"-LOADING")
        return False

    def _require_room(self) -> None:
        """Raise `store_full` unless the disk has enough free space to start the server."""
        ran_out = self._log.exists() and b"AOF write error" in self._log.read_bytes()[-4096:]
        needed = ROOM_AFTER_RUNNING_OUT if ran_out else LEAST_ROOM
        if shutil.disk_usage(self._home.data).free < needed:
            raise Refused(
                "store_full",
                f"The disk that holds {self.folder} is full.",
                "Free 10 MB or more on it. What was stored before is safe.",
            )

    def _spawn(self, program: Path) -> None:
        if not self.folder.exists():
            self._progress.announce(
                f"No redis_url is set: starting a private server in {self.folder}."
            )
        self._home.prepare()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        options = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "dir": str(self.folder),
            "appendonly": "yes",
            "appendfsync": self._settings().durability,
            "aof-use-rdb-preamble": "no",  # plain commands, which any server can read
            "save": "",
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
            "hz": "2",
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
        with self._lock.open("w") as lock, self._log.open("w") as output:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Not through `children`: the server must survive the daemon's crash, to be adopted.
            self._child = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=server_programs.environment(),
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            lock.write(str(self._child.pid))
        if self._open_lock is not None:
            os.close(self._open_lock)
        self._open_lock = os.open(self._lock, os.O_RDONLY)
        log.info("started the private server, pid %d", self._child.pid)


def _is_named(descriptor: int, path: str | Path) -> bool:
    """Whether `path` still refers to the file that `descriptor` has open."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), Path(path).stat())
    return False
