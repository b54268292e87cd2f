"""The projects that this daemon serves, remembered across restarts, and their reconcilers."""

import json
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

import trio

from rhizod.base.extension import Port
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import DAY, KEYS, SECRET, Settings, redact_url
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.private_server import PrivateServer
from rhizod.core.store.project import Again, Membership, Project
from rhizod.core.store.sealer import Sealer, bus_secret, secret_path
from rhizod.core.store.server import Server

log = logging.getLogger(__name__)

FORGET_AFTER = 30 * DAY
CLOCK_CHECK = 2
"""Seconds between checks of the wall clock, which unlike trio's runs on while a laptop sleeps."""

Reconciler = Callable[[Daemon, Project], Awaitable[Again]]
RECONCILERS: list[tuple[Reconciler, tuple[str, ...]]] = []

after_sleep = Port[Callable[[Daemon], None]]()
"""Called before the private server's next batch whenever the machine may just have slept."""


def reconciler(*topics: str) -> Callable[[Reconciler], Reconciler]:
    """Register a background step that runs in every served project.

    The step runs again after the delay that it returns, or when one of `topics` rings. It also runs
    at start, after an outage or a loss of data, and on the doorbell's periodic reread.
    """

    def register(step: Reconciler) -> Reconciler:
        RECONCILERS.append((step, topics))
        return step

    return register


class RememberedProject(Model):
    """What is stored to resume a project after a restart. Secret settings are in the vault."""

    name: str
    settings: dict[str, Any]
    used_at: float


class UsedSecret(Model):
    """Marks a secret file with which data has been sealed."""


class Installation(Model):
    """This daemon's id, which is generated once and survives restarts."""

    id: str


class Projects:
    """The service that opens projects, connects to their servers and runs their reconcilers."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._remembered = daemon.database.table("projects", RememberedProject)
        self._used_secrets = daemon.database.table("secret_files", UsedSecret)
        installation = daemon.database.table("installation", Installation)
        own = installation.setdefault("daemon", Installation(id=secrets.token_hex(6)))
        self._member = Membership(own.id, daemon.boot)
        self._sealer = lru_cache(maxsize=16)(Sealer)
        self._relayed: set[tuple[Server, str]] = set()
        self.private = PrivateServer(daemon.home, daemon.settings, daemon.progress)
        self.servers: dict[tuple[str, bool], Server] = {}
        self.served: dict[str, Project] = {}
        """The open projects by key, each with the settings that it was last used with."""

    def server(self, settings: Settings) -> Server:
        """Return the shared `Server` for these settings, creating it on first use."""
        url = settings.redis_url or self.private.url
        private = self.private if url == self.private.url else None
        identity = (url, settings.cluster and not private)
        if identity not in self.servers:
            self.servers[identity] = Server(*identity, private)
            if private:
                self.servers[identity].after_pause = partial(after_sleep.call, self._daemon)
            self._daemon.spawn(self.servers[identity].run_batches)
        return self.servers[identity]

    def secret(self, settings: Settings) -> str:
        return bus_secret(self._daemon.home, settings, self._used_secrets)

    def view(self, name: str, settings: Settings) -> Project:
        """Return a project without remembering it or starting its reconcilers."""
        sealer = self._sealer(self.secret(settings))
        return Project(name, settings, self.server(settings), sealer, self._member)

    async def open(self, name: str, settings: Settings) -> Project:
        """Return a project to work in. From now on its reconcilers run, also after a restart."""
        project = self.view(name, settings)
        known = self._remembered.get(project.key)
        if project.key not in self.served or not known or known.used_at < time.time() - DAY:
            await project.join()
            await self._remember(project)
        self._serve(project)
        return project

    def neighbours(self, project: Project) -> list[Project]:
        """The other projects that this host uses on the same bus."""
        others = (project.sibling(each.name) for each in self.served.values())
        found = {other.key: other for other in others if other.key in self.served}
        return [other for key, other in found.items() if key != project.key]

    async def resume(self) -> None:
        """Serve the remembered projects again, and forget those that have long been unused."""
        for key, known in self._remembered.items():
            try:
                if known.used_at < time.time() - FORGET_AFTER:
                    del self._remembered[key]
                    await self._daemon.vault.delete(f"project-{key}")
                    continue
                hidden = json.loads(await self._daemon.vault.get(f"project-{key}") or "{}")
                settings = Settings.model_validate(known.settings | hidden)
                project = self.view(known.name, settings)
                if project.key == key and key not in self.served:  # else its secret has changed
                    self._serve(project)
            except RhizoError as error:
                log.warning("project %s waits for its next caller: %s", known.name, error.code)

    async def _remember(self, project: Project) -> None:
        shown = project.settings.model_dump(exclude_unset=True)
        hidden = {
            key: shown.pop(key) for key, value in dict(shown).items() if _is_secret(key, value)
        }
        if hidden:
            await self._daemon.vault.put(f"project-{project.key}", json.dumps(hidden))
        known = RememberedProject(name=project.name, settings=shown, used_at=time.time())
        self._remembered[project.key] = known
        if not project.settings.secret:
            file = secret_path(self._daemon.home, project.settings)
            self._used_secrets.setdefault(str(file), UsedSecret())

    def _serve(self, project: Project) -> None:
        """Start the project's reconcilers and doorbell subscription, unless they are running."""
        is_new = project.key not in self.served
        self.served[project.key] = project
        if is_new:
            for step, topics in RECONCILERS:
                self._daemon.spawn(self._run_reconciler, project.key, step, topics)
        if (relay := (project.server, project.channel)) not in self._relayed:
            self._relayed.add(relay)
            self._daemon.spawn(
                project.server.relay, project.channel, project.root, self._daemon.boot
            )

    async def _run_reconciler(self, key: str, step: Reconciler, topics: tuple[str, ...]) -> None:
        """Run one reconciler for one project forever, backing off after failures."""
        failures = 0

        async def attempt() -> Again:
            nonlocal failures
            project = self.served[key]
            try:
                again = await step(self._daemon, project)
            except RhizoError as error:
                if not failures:
                    log.warning("upkeep of %s is held up: %s", project.name, error.code)
            except Exception:
                log.exception("upkeep of %s failed", project.name)
            else:
                failures = 0
                return again
            failures += 1
            return Again(failures)

        await self.served[key].wait([*topics, "upkeep"], attempt)


def _is_secret(key: str, value: Any) -> bool:
    return SECRET in KEYS[key].metadata or (isinstance(value, str) and redact_url(value) != value)


async def resume_projects(daemon: Daemon) -> None:
    await daemon.service(Projects).resume()


async def reconnect_after_sleep(daemon: Daemon) -> None:
    """Reconnect and wake all waiters after a system sleep, in which heartbeats and leases lapse."""
    while True:
        before = time.time()
        await trio.sleep(CLOCK_CHECK)
        if abs(time.time() - before) > 2 * CLOCK_CHECK:
            log.info("the clock jumped: reconnecting")
            for server in daemon.service(Projects).servers.values():
                server.reconnect()
