"""A guest gives a lease up before its home could grant it again, and then says so to the home."""

import math

import trio

from rhizoctl.common import platforms, process_tree
from rhizod.bus.leases.renewal import DEADLINES, Renewer, TrackedLease
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Again, Project

DRIFT = 0.02
"""The share by which the home's clock may run faster than this one."""
TIME_TO_STOP = process_tree.GRACE + 2
SHORTEST_FOR_COMMANDS = 12
CONFIRM_EVERY = 2
REMEMBERED_FOR = 60
"""Seconds past its deadline. A renewal whose answer was lost may have put off its end."""


def usable_seconds(seconds: float, is_command: bool) -> float:
    return seconds * (1 - DRIFT) - TIME_TO_STOP * is_command


class PendingConfirmations(set[str]):
    """The leases whose end is on its way to the home."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


async def give_up(daemon: Daemon, project: Project, tracked: TrackedLease, cause: str) -> None:
    daemon.service(Renewer).make_void(project, tracked, "lapsed")
    await daemon.service(Renewer).tell_loss(project, tracked, cause)


async def give_up_all(daemon: Daemon, project: Project, cause: str) -> None:
    for tracked in daemon.service(Renewer).within(project):
        if tracked.give_up_at and not tracked.void:
            await give_up(daemon, project, tracked, cause)


@reconciler(DEADLINES)
async def keep_deadlines(daemon: Daemon, project: Project) -> Again:
    renewer, homes, due = daemon.service(Renewer), daemon.service(Homes), math.inf
    for token in [each.token for each in renewer.within(project) if each.give_up_at]:
        if not ((tracked := renewer.get(project, token)) and tracked.give_up_at):
            continue
        left = tracked.give_up_at - platforms.uptime()
        if not tracked.void and left > 0:
            due = min(due, left)
        elif not tracked.void:
            stale = project.key in homes.troubles
            cause = "It could not be renewed at the project's home." if stale else "It ran out."
            await give_up(daemon, project, tracked, cause)
        elif not homes.of(project) or left < -REMEMBERED_FOR:
            renewer.forget(project, token)
        else:
            due = min(due, CONFIRM_EVERY)
            daemon.spawn(_confirm, daemon, project, tracked)
    return Again(due)


async def _confirm(daemon: Daemon, project: Project, tracked: TrackedLease) -> None:
    under_way = daemon.service(PendingConfirmations)
    is_stopping = tracked.command and tracked.owner and tracked.owner.is_alive
    if tracked.void and not is_stopping and tracked.key not in under_way:
        under_way.add(tracked.key)
        try:
            await daemon.service(Renewer).free(
                project, tracked.resource, tracked.token, tracked.void
            )
            await trio.sleep(CONFIRM_EVERY / 2)  # a failure rings for the next try
        finally:
            under_way.discard(tracked.key)
