"""Lease deadlines on a guest.

A guest gives a lease up before the home could grant it to someone else, and then tells the home.
"""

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
"""Seconds reserved for stopping a command that runs under a lease."""
SHORTEST_FOR_COMMANDS = 12
"""The fewest seconds for which a guest renews a command's lease."""
CONFIRM_EVERY = 2
REMEMBERED_FOR = 60
"""Seconds past its deadline for which the end of a lease is still reported to the home.

A renewal whose answer was lost may have extended the lease there.
"""


def usable_seconds(seconds: float, is_command: bool) -> float:
    """Return how much of a lease of `seconds` a guest may rely on."""
    return seconds * (1 - DRIFT) - (TIME_TO_STOP if is_command else 0)


class PendingConfirmations(set[str]):
    """The keys of the leases whose end is being reported to the home."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


async def give_up(daemon: Daemon, project: Project, tracked: TrackedLease, cause: str) -> None:
    """Void a lease on this host, and tell its holder why."""
    daemon.service(Renewer).make_void(project, tracked, "lapsed")
    await daemon.service(Renewer).notify_loss(project, tracked, cause)


async def give_up_all(daemon: Daemon, project: Project, cause: str) -> None:
    for tracked in daemon.service(Renewer).within(project):
        if tracked.give_up_at and not tracked.void:
            await give_up(daemon, project, tracked, cause)


@reconciler(DEADLINES)
async def keep_deadlines(daemon: Daemon, project: Project) -> Again:
    """Give up the leases whose deadline has passed, and report voided ones to the home."""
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
    """Tell the home that a voided lease has ended, once its command has stopped."""
    under_way = daemon.service(PendingConfirmations)
    is_stopping = tracked.command and tracked.owner and tracked.owner.is_alive
    if tracked.void and not is_stopping and tracked.key not in under_way:
        under_way.add(tracked.key)
        try:
            await daemon.service(Renewer).free(
                project, tracked.resource, tracked.token, tracked.void
            )
            await trio.sleep(CONFIRM_EVERY / 2)  # a failure rings at once, so pace the retries
        finally:
            under_way.discard(tracked.key)
