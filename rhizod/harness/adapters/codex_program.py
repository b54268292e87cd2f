"""Identifies running Codex processes, and connects to those that are servers."""

import importlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import trio

from rhizod.core.agents.process import Process
from rhizod.harness.sessions.state import Unwakeable

if TYPE_CHECKING:
    from rhizod.harness.adapters._codex_server import AppServer


@dataclass(frozen=True)
class CodexProcess:
    """A running Codex process: a terminal window, an app-server or a one-off command."""

    process: Process
    path: str
    arguments: list[str]
    cwd: str
    environment: dict[str, str]

    @classmethod
    def of(cls, process: Process | None) -> "CodexProcess | None":
        with suppress(psutil.Error):
            if process and process.is_alive:
                p = psutil.Process(process.pid)
                return cls(process, p.exe(), p.cmdline()[1:], p.cwd(), p.environ())
        return None

    @property
    def home(self) -> Path:
        usual = Path(self.environment.get("HOME", "/"), ".codex")
        return Path(self.environment.get("CODEX_HOME") or usual)

    @property
    def socket(self) -> Path | None:
        """The socket that this process listens on, or None unless it is an app-server with one."""
        address = next((each for each in self.arguments if each.startswith("unix://")), None)
        if self.arguments[:1] != ["app-server"] or not address:
            return None
        shared = self.home / "app-server-control" / "app-server-control.sock"
        return Path(address.removeprefix("unix://") or shared)

    @property
    def is_shared_server(self) -> bool:
        """Whether this is the server that windows share, which listens at the default address."""
        return bool(self.socket) and "unix://" in self.arguments

    @property
    def is_window(self) -> bool:
        without_screen = {"app-server", "exec", "e", "queue", "sandbox"}
        return Path(self.path).name == "codex" and not without_screen & set(self.arguments)

    def connect(self, timeout: float = 5) -> AbstractAsyncContextManager["AppServer"]:
        assert self.socket
        return connect(self.socket, timeout)


@asynccontextmanager
async def connect(socket: Path, timeout: float = 5) -> AsyncIterator["AppServer"]:
    """Connect to an app-server. Any failure raises `Unwakeable`.

    The WebSocket client is imported on first use, in a thread.
    """
    client = await trio.to_thread.run_sync(importlib.import_module, "._codex_server", __package__)
    async with client.connect(socket, timeout, Unwakeable) as server:
        yield server
