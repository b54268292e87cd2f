"""The one way for the daemon to run a child process.

A child gets exactly the environment that it is given, and a process group of its own. The group is
led by a watchdog, a shell that waits on a pipe from the daemon. However the daemon ends, the pipe
closes, and the watchdog stops the group. Only a process that leaves both the group and its parent,
as the tmux server does, lives on, unless `ends_descendants` is set.
"""

import fcntl
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any
from weakref import WeakValueDictionary

import trio

from rhizoctl.common import process_markers
from rhizoctl.common.process_tree import GRACE, stop_marked

MIB = 1024 * 1024
CONFINED_PROGRAMS = "rhizo-confined-programs"
"""The name of the folder with an unattended harness's own git, which runs in its sandbox."""
BASIC = ("PATH", "HOME", "LANG", "LANGUAGE", "LC_*")
"""Environment variables that any program needs, and that hold no secrets."""
NETWORK = ("*_PROXY", "*_proxy", "SSL_CERT_*", "*_CA_BUNDLE")

_WATCHDOG = """
trap '' HUP INT TERM TSTP TTIN TTOU
read child && { read never; "$0" -P -m rhizoctl.common.process_tree "$child" "$1" "$2"; }
kill -KILL 0
"""
_LOCK_POLL = 0.05

_task_locks: WeakValueDictionary[Path, trio.Lock] = WeakValueDictionary()

Command = Sequence[str | Path]


@dataclass(frozen=True)
class CommandResult:
    """The exit code and output of a command that has ended."""

    code: int
    stdout: bytes
    stderr: bytes
    stopped: str = ""
    """Why the command was stopped early: it took too long, or printed too much. Else empty."""

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.stopped

    @property
    def problem(self) -> str:
        """What went wrong, as the rest of a sentence that begins with the command."""
        if self.stopped:
            return self.stopped
        if self.code < 0:
            return f"was killed by signal {-self.code}"
        return f"failed with exit code {self.code}"

    @property
    def output(self) -> str:
        """Stdout and then stderr, decoded for a person to read."""
        return (self.stdout + self.stderr).decode(errors="replace").strip()


@dataclass(frozen=True)
class Lock:
    """A lock file held through `exclusive`.

    Pass it to `run` or `start` to share it with a child.
    """

    descriptor: int


def select(env: Mapping[str, str], *patterns: str) -> dict[str, str]:
    """Return the `BASIC` variables of `env`, and those that match the glob `patterns`."""
    wanted = (*BASIC, *patterns)
    found = {name: env[name] for name in env if any(fnmatchcase(name, each) for each in wanted)}
    return without_confined_programs(found)


def without_confined_programs(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` without the entry of PATH that is meant only for an unattended harness.

    Its hooks and MCP server inherit that, and so does a daemon that one of them starts.
    """
    entries = env.get("PATH", "").split(os.pathsep)
    kept = [each for each in entries if Path(each).name != CONFINED_PROGRAMS]
    return {**env, "PATH": os.pathsep.join(kept)} if kept != entries else dict(env)


def own_environment(*patterns: str) -> dict[str, str]:
    """Return the environment for a program that serves the daemon itself.

    A program that works for a caller gets that caller's environment instead.
    """
    return select(os.environ, "PYTHON*", "TMPDIR", process_markers.VARIABLE, *patterns)


def is_held(path: Path) -> bool:
    """Whether a task of this daemon holds `path` through `exclusive`."""
    return bool((task_lock := _task_locks.get(path)) and task_lock.locked())


@asynccontextmanager
async def exclusive(path: Path) -> AsyncIterator[Lock]:
    """Hold a lock file for the duration of the block.

    A child that is given the `Lock` keeps the file locked until it ends, even if the daemon dies.
    """
    async with _task_locks.setdefault(path, trio.Lock()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            while not _try_lock(file.fileno()):  # a dead daemon's child is still being stopped
                await trio.sleep(_LOCK_POLL)
            yield Lock(file.fileno())


async def run(
    command: Command,
    *,
    env: Mapping[str, str],
    timeout: float,
    cwd: Path | str = "/",
    stdin: bytes = b"",
    limit: int = 64 * MIB,
    tail: int | None = None,
    on_output: Callable[[bytes], Awaitable[None]] | None = None,
    lock: Lock | None = None,
    umask: int = 0o022,
    patience: float = 0,
    ends_descendants: bool = False,
) -> CommandResult:
    """Run a command to completion. Raises `OSError` if it cannot be started.

    The command is stopped after `timeout` seconds, or `limit` bytes on either stream. With `tail`,
    stderr joins stdout, and only the last `tail` bytes are kept. `on_output` is given all that is
    printed, as it comes. See `start` for the other options.
    """
    stdout, stderr = bytearray(), bytearray()
    stopped = f"took more than {timeout:g} seconds"

    async def keep(data: bytes, kept: bytearray) -> None:
        kept += data
        if tail:
            del kept[:-tail]
        if on_output:
            with trio.CancelScope(shield=True):
                await on_output(data)

    async def collect(stream: trio.abc.ReceiveStream, kept: bytearray) -> None:
        nonlocal stopped
        total = 0
        async for data in stream:
            await keep(bytes(data), kept)
            if (total := total + len(data)) > limit:
                stopped = f"printed more than {limit} bytes"
                nursery.cancel_scope.cancel()

    async with start(
        command,
        env=env,
        cwd=cwd,
        stdin=PIPE if stdin else DEVNULL,
        stderr=STDOUT if tail else PIPE,
        lock=lock,
        umask=umask,
        patience=patience,
        ends_descendants=ends_descendants,
    ) as process:
        streams: list[Any] = [(process.stdout, stdout), (process.stderr, stderr)]
        streams = [(stream, kept) for stream, kept in streams if stream]
        with trio.move_on_after(timeout):
            async with trio.open_nursery() as nursery:
                for stream, kept in streams:
                    nursery.start_soon(collect, stream, kept)
                if process.stdin:
                    nursery.start_soon(_feed, process.stdin, stdin)
                await process.wait()
                stopped = "" if not nursery.cancel_scope.cancel_called else stopped
                nursery.cancel_scope.cancel()
        # Do not read the pipes to EOF: a process that the command left running may hold them open.
        for stream, kept in streams:
            with suppress(BlockingIOError):
                await keep(os.read(stream.fileno(), MIB), kept)
    assert process.returncode is not None
    return CommandResult(process.returncode, bytes(stdout), bytes(stderr), stopped)


@asynccontextmanager
async def start(
    command: Command,
    *,
    env: Mapping[str, str],
    cwd: Path | str = "/",
    stdin: int = DEVNULL,
    stderr: int | None = DEVNULL,
    lock: Lock | None = None,
    umask: int = 0o022,
    patience: float = 0,
    ends_descendants: bool = False,
) -> AsyncIterator[trio.Process]:
    """Run a command for as long as the block lasts, with its stdout on a pipe.

    `patience` is how many seconds a command that must not be cut short gets to exit by itself.
    `umask` has the usual default, because the daemon's own would make users' files private.
    `ends_descendants` also ends what the command left running outside its process group.
    """
    process, mark = None, process_markers.new() if ends_descendants else ""
    # A child that kept its caller's marker would be stopped together with that agent.
    if mark or process_markers.VARIABLE in env:
        env = {**env, process_markers.VARIABLE: mark or process_markers.DAEMON}
    with trio.CancelScope(shield=True):
        watchdog = await trio.lowlevel.open_process(
            ["/bin/sh", "-c", _WATCHDOG, sys.executable, str(patience), mark],
            stdin=PIPE,
            stdout=lock.descriptor if lock else DEVNULL,
            stderr=DEVNULL,
            cwd="/",
            env=own_environment(),
            process_group=0,
        )
    assert watchdog.stdin
    try:
        process = await trio.lowlevel.open_process(
            list(map(str, command)),
            stdin=stdin,
            stdout=PIPE,
            stderr=stderr,
            cwd=cwd,
            env=env,
            umask=umask,
            process_group=watchdog.pid,
            preexec_fn=process_markers.limit_setter(mark) if mark else None,
        )
        with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
            await watchdog.stdin.send_all(b"%d\n" % process.pid)
        yield process
    finally:
        with trio.CancelScope(shield=True):
            await _end(watchdog, process, patience)
            if mark:
                await trio.to_thread.run_sync(stop_marked, mark)


async def _end(watchdog: trio.Process, process: trio.Process | None, patience: float) -> None:
    """Stop the child and its process group, reap it and the watchdog, and close their pipes."""
    assert watchdog.stdin
    if process and process.returncode is None:
        await watchdog.stdin.aclose()  # the watchdog then stops the child, as if the daemon died
        with trio.move_on_after(patience + 2 * GRACE):
            await watchdog.wait()
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for zombies
        os.killpg(watchdog.pid, signal.SIGKILL)
    for each in filter(None, (watchdog, process)):
        each.kill()
        await each.wait()
        for pipe in filter(None, (each.stdin, each.stdout, each.stderr)):
            await pipe.aclose()


async def _feed(pipe: trio.abc.SendStream, data: bytes) -> None:
    with suppress(trio.BrokenResourceError):
        async with pipe:
            await pipe.send_all(data)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
