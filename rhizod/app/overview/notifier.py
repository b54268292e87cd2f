"""Notifying the person once of each attention item, on the desktop and by `notify.command`."""

import logging
import time

import trio

from rhizoctl.common import desktop
from rhizod.app.overview.now import AttentionItem, items_in
from rhizod.base import children
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project

log = logging.getLogger(__name__)

NOTIFY_AFTER = 3
"""Seconds that an item must last. A dialog that is answered at once needs no notification."""
MIN_PAUSE, PAUSE_FACTOR = 1, 50
"""Every event triggers a check, so each check is followed by a pause many times as long."""
MAX_PAUSE = 10
MAX_BANNERS = 3
COMMAND_TIMEOUT = 30
DESKTOP_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_*", "XDG_*", "USER")


class Notified(Model):
    """Marks an item of which the person has been notified."""

    project_key: str
    at: float


class Notifier:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._notified = daemon.database.table("notified", Notified)
        self._lock = trio.StrictFIFOLock()
        self.failure: Item | None = None
        """Why `notify.command` failed, until it next works or is changed."""
        self.failed_command: str | None = None

    async def check(self, project: Project) -> Again:
        """Notify the person of a project's new items, and return when to check again."""
        began = trio.current_time()
        items = await items_in(self._daemon, project)
        took, now = trio.current_time() - began, time.time()
        present = {item.id for item in items}
        for key, each in self._notified.items():
            # Marks are kept for a day, since an item may be missing briefly after a restart.
            if each.project_key == project.key and key not in present and each.at < now - DAY:
                del self._notified[key]
        new = [item for item in items if item.id not in self._notified]
        if due := [item for item in new if item.since <= now - NOTIFY_AFTER]:
            for item in due:
                self._notified[item.id] = Notified(project_key=project.key, at=now)
            self._daemon.spawn(self._notify, project, due)
        await trio.sleep(min(max(MIN_PAUSE, took * PAUSE_FACTOR), MAX_PAUSE))
        coming = [item.since + NOTIFY_AFTER - time.time() for item in new if item not in due]
        return Again(max(min(coming), 0)) if coming else Again()

    async def _notify(self, project: Project, items: list[Item]) -> None:
        async with self._lock:
            if project.settings.desktop_notifications:
                for banner in _banners(project, items):
                    await trio.to_thread.run_sync(desktop.notify, *banner)
            if command := self._daemon.settings().notify_command:
                for item in items:
                    if item is not self.failure:
                        await self._run(command, item)

    async def _run(self, command: str, item: Item) -> None:
        ran = await children.run(
            ["/bin/sh", "-c", command],
            env=children.own_environment(*DESKTOP_VARIABLES, *children.NETWORK),
            timeout=COMMAND_TIMEOUT,
            stdin=f"{AttentionItem.of(item).model_dump_json()}\n".encode(),
            tail=300,
        )
        if ran.ok:
            self.failure = None
        elif not self.failure or self.failed_command != command:
            log.warning("notify.command %s", ran.problem)
            text, now = f"notify.command {ran.problem}. {ran.output}".strip(), time.time()
            self.failure = Item(item.project, "broken", f"notify {now}", None, text, now)
            self.failed_command = command


def _banners(project: Project, items: list[Item]) -> list[tuple[str, str]]:
    if len(items) > MAX_BANNERS:
        return [(f"Rhizo: {len(items)} things need you in {project.name}", "Run `rhizoctl now`.")]
    return [(f"Rhizo: {i.agent or project.name} needs you ({i.kind})", i.text) for i in items]


@reconciler(attention.TOPIC, "events")
async def notify(daemon: Daemon, project: Project) -> Again:
    return await daemon.service(Notifier).check(project)


@lists_items
async def failed_notification(daemon: Daemon, project: Project) -> list[Item]:
    notifier = daemon.service(Notifier)
    if not (failure := notifier.failure) or failure.project.key != project.key:
        return []
    return [failure] if daemon.settings().notify_command == notifier.failed_command else []
