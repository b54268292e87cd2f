"""What differs between Linux and macOS. No other module asks which of them it runs on."""

import errno
import html
import os
import resource
import socket
import struct
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, Protocol, overload

NO_PID = -1
"""The pid reported for a client that closed its socket before we could ask. No process has it."""


class Connection(Protocol):
    """A socket of the standard library's or of trio's."""

    @overload
    def getsockopt(self, level: int, option: int, /) -> int: ...
    @overload
    def getsockopt(self, level: int, option: int, size: int, /) -> bytes: ...


class Platform(ABC):
    """The paths and operations that depend on the operating system. Use `current`."""

    system_config: Path
    service_manager: Literal["systemd", "launchd"]
    sandbox: Literal["bubblewrap", "sandbox-exec"]
    install_server: str
    """The command that installs Redis or Valkey."""
    clock_through_sleep: int
    """The id of a clock that nobody can set, and that runs on while the machine sleeps."""
    clock_of_process_starts: int
    """The id of the clock by which the kernel dates the start of a process."""
    tailscale_folders: tuple[str, ...] = ()
    """Where the `tailscale` command may be, besides PATH."""
    tailscale_variables: dict[str, str] = {}
    unenforced_limit: int | None = None
    """A resource limit that has no effect, and that `soft_limit_of` can read."""

    @abstractmethod
    def peer_of(self, connection: Connection) -> tuple[int, int]:
        """Return the pid and uid at the other end of a Unix socket, as the kernel reports them."""

    @abstractmethod
    def notification(self, title: str, text: str) -> list[str]:
        """Return the command that shows a desktop notification.

        The text is passed as arguments, and is never read as script or markup.
        """

    def exit_descriptor(self, pid: int) -> int | None:
        """Return a descriptor that turns readable when the process ends, or None to poll."""
        return None

    def soft_limit_of(self, pid: int, limit: int) -> int | None:
        """Return another process's soft resource limit, or None if it cannot be read."""
        return None

    def replaced_program_of(self, pid: int) -> Path | None:
        """Return a path that still runs a process's program, if its file is gone or replaced."""
        return None

    def folder_access_hint(self) -> str:
        """Return advice for a folder that the daemon may not read, or that hangs."""
        return "Check the folder's permissions, and that its disk is mounted and answers."

    def why_unreachable(self, error: OSError) -> str | None:
        """Name a system setting that may explain a failed connection to another host, if any."""
        return None


class Linux(Platform):
    system_config = Path("/etc/rhizo/config.toml")
    service_manager = "systemd"
    sandbox = "bubblewrap"
    install_server = "sudo apt install redis-server"
    clock_through_sleep = clock_of_process_starts = 7  # CLOCK_BOOTTIME
    unenforced_limit = 10  # RLIMIT_LOCKS

    _SYS_PIDFD_OPEN = 434

    def peer_of(self, connection: Connection) -> tuple[int, int]:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _gid = struct.unpack("iII", credentials)
        return pid, uid

    def notification(self, title: str, text: str) -> list[str]:
        # notify-send reads backslash escapes in the text, and servers read markup.
        return ["notify-send", "--", title, html.escape(text, quote=False).replace("\\", "\\\\")]

    def exit_descriptor(self, pid: int) -> int | None:
        import ctypes  # Pythons that were built for old kernels, as conda's are, lack os.pidfd_open

        arguments = map(ctypes.c_long, (self._SYS_PIDFD_OPEN, pid, 0))
        descriptor: int = ctypes.CDLL(None).syscall(*arguments)
        return descriptor if descriptor >= 0 else None

    def soft_limit_of(self, pid: int, limit: int) -> int | None:
        try:
            return resource.prlimit(pid, limit)[0]
        except OSError:
            return None

    def replaced_program_of(self, pid: int) -> Path | None:
        program = Path(f"/proc/{pid}/exe")
        try:
            return program if program.readlink().name.endswith(" (deleted)") else None
        except OSError:
            return None


class MacOS(Platform):
    system_config = Path("/Library/Application Support/rhizo/config.toml")
    service_manager = "launchd"
    sandbox = "sandbox-exec"
    install_server = "brew install valkey"
    clock_through_sleep = time.CLOCK_MONOTONIC_RAW  # mach_continuous_time
    clock_of_process_starts = time.CLOCK_REALTIME
    tailscale_folders = ("/Applications/Tailscale.app/Contents/MacOS",)
    # The app and its command are one program, which without a terminal would open its window.
    tailscale_variables = {"TAILSCALE_BE_CLI": "1"}

    _SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # <sys/un.h>
    _SIZEOF_XUCRED = 76

    def peer_of(self, connection: Connection) -> tuple[int, int]:
        xucred = connection.getsockopt(self._SOL_LOCAL, self._LOCAL_PEERCRED, self._SIZEOF_XUCRED)
        _version, uid = struct.unpack_from("II", xucred)
        try:
            return connection.getsockopt(self._SOL_LOCAL, self._LOCAL_PEERPID), uid
        except OSError:  # the client has closed its end, and what it sent is still to be read
            return NO_PID, uid

    def notification(self, title: str, text: str) -> list[str]:
        show = "display notification (item 2 of argv) with title (item 1 of argv)"
        return ["osascript", "-e", "on run argv", "-e", show, "-e", "end run", "--", title, text]

    def folder_access_hint(self) -> str:
        return (
            "macOS keeps background programs out of Documents, Desktop, Downloads and other "
            f"volumes. Answer its prompt if one is open, or add {os.path.realpath(sys.executable)} "
            "under System Settings > Privacy & Security > Full Disk Access. Then run "
            "`rhizoctl daemon restart`."
        )

    def why_unreachable(self, error: OSError) -> str | None:
        if error.errno == errno.EHOSTUNREACH:
            return (
                "macOS may be blocking it: allow Python, or the terminal that started the daemon, "
                "under System Settings > Privacy & Security > Local Network"
            )
        return None


current: Platform = MacOS() if sys.platform == "darwin" else Linux()


def uptime() -> float:
    """Return the seconds on a monotonic clock that keeps running while the machine sleeps."""
    return time.clock_gettime(current.clock_through_sleep)
