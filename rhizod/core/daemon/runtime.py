"""What one daemon process holds, and how features attach background work to it."""

import logging
import os
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, cast

import trio

from rhizoctl.common.home import Home
from rhizod.base.local.tables import Database
from rhizod.base.local.vault import Vault
from rhizod.base.progress import Progress
from rhizod.base.rpc.errors import RhizoError, is_transient
from rhizod.core.config.cascade import Cascade
from rhizod.core.config.settings import DAEMON, KEYS, Settings, variables_of
from rhizod.core.config.trust import Trust

log = logging.getLogger(__name__)

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Daemon:
    """The state that all features share: folders, local database, services and background tasks."""

    def __init__(self, home: Home, database: Database, nursery: trio.Nursery) -> None:
        self.home = home
        self.boot = secrets.token_hex(6)
        """A random id for this run of the daemon."""
        self.database = database
        self.trust = Trust(self.database)
        self.vault = Vault(home)
        self.stopping = trio.Event()
        self.progress = Progress(self.spawn)
        self._nursery = nursery
        self._services: dict[Callable[[Daemon], Any], Any] = {}

    @property
    def secret_files(self) -> tuple[Path, ...]:
        """The vault, and the database, which has the values of `land.env`. Sandboxes hide them."""
        return (self.vault.folder, *self.database.files)

    def service(self, kind: Callable[["Daemon"], T]) -> T:
        """Return the single instance of a service, creating it as `kind(daemon)` on first use."""
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast("T", self._services[kind])

    def settings(self) -> Settings:
        """Read the daemon-wide settings afresh from the user's and the system's files."""
        own = [key for key, field in KEYS.items() if DAEMON in field.metadata]
        env = {name: os.environ.get(name, "") for key in own for name in variables_of(key)}
        return Cascade(self.home, env=env).resolve(self.trust).settings

    def spawn(self, function: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """Run something in the background. Its failure is logged, and harms nothing else."""

        async def supervised() -> None:
            name = getattr(function, "__qualname__", "a task")
            try:
                await function(*args)
            except RhizoError as error:
                log.warning("%s stopped: %s", name, error.code)
            except (Exception, SystemExit):
                log.exception("%s failed", name)

        self._nursery.start_soon(supervised)

    async def start(self, function: Callable[..., Awaitable[object]], *args: object) -> Any:
        """Run a task that outlives its caller, and return what it gives `task_status.started`."""
        return await self._nursery.start(function, *args)

    def run_with_retries(
        self, function: Callable[[*Args], Awaitable[object]], *args: *Args
    ) -> None:
        """Like `spawn`, but try again for as long as the store is down or full."""
        self.spawn(with_retries, function, *args)


async def with_retries(function: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
    """Call `function`, and retry every second for as long as it fails with a transient error."""
    while True:
        try:
            return await function(*args)
        except RhizoError as error:
            if not is_transient(error):
                raise
        await trio.sleep(1)
