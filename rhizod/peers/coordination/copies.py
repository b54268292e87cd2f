"""A guest's copy of its home's leases.

The copy is kept in this host's own store, so the edit guard reads it like any other lease.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import unquote

from rhizod.base import names
from rhizod.bus.leases import scripts
from rhizod.bus.leases.lease import Terms, stored
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.primitives.lock_paths import Pattern
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Row
from rhizod.core.store.slices import SLICE
from rhizod.peers.coordination.protocol import HeldLease, LeaseReading


@dataclass
class LeaseCopy:
    """What a guest knows of one project's leases. All times are by the home's clock."""

    boot: str = ""
    """Identifies the run of the home's daemon. Times from different runs cannot be compared."""
    full_read_at: float = 0
    """When the home last read all of its leases."""
    latest: dict[str, tuple[float, int | None]] = field(default_factory=dict)
    """When the home last read each resource, and the token that it found."""
    unwritten: dict[str, HeldLease | None] = field(default_factory=dict)
    """Changes that are not in the store yet, by resource. None means that the lease has ended."""

    def merge(self, reading: LeaseReading) -> dict[str, HeldLease | None]:
        """Take in a reading, and return the entries that are not out of date.

        Answers can overtake each other, so an earlier reading may arrive after a later one.
        """
        if reading.boot != self.boot:
            self.boot, self.full_read_at, self.latest = reading.boot, 0, {}
        newer = {
            resource: held
            for resource, held in reading.held.items()
            if reading.read_at >= self.latest.get(resource, (self.full_read_at,))[0]
        }
        for resource, held in newer.items():
            self.latest[resource] = (reading.read_at, held.lease.fencing_token if held else None)
        self.unwritten |= newer
        return newer

    def is_current(self, resource: str, token: int) -> bool:
        """Whether the latest reading of `resource` found the lease with this token."""
        return self.latest.get(resource, (0, None))[1] == token

    def note_full_reading(self, read_at: float) -> None:
        self.full_read_at = read_at
        self.latest = {name: each for name, each in self.latest.items() if each[0] >= read_at}


class LeaseCopies(defaultdict[str, LeaseCopy]):
    """The copy of each project's leases, by project key."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__(LeaseCopy)


def apply_reading(daemon: Daemon, project: Project, reading: LeaseReading) -> None:
    """Merge a reading, and stop renewing the leases that have ended.

    Call `write` afterwards to bring the store up to date.
    """
    copy, renewer = daemon.service(LeaseCopies)[project.key], daemon.service(Renewer)
    newer = copy.merge(reading)
    for tracked in renewer.within(project):
        if tracked.resource in newer and not copy.is_current(tracked.resource, tracked.token):
            renewer.forget(project, tracked.token)  # the home notifies the holder, if need be


async def write(daemon: Daemon, project: Project, events: Sequence[Row] = ()) -> None:
    """Write the pending lease changes, and the home's `events`, to this host's store."""
    unwritten = daemon.service(LeaseCopies)[project.key].unwritten
    while unwritten or events:
        batch = {each: unwritten.pop(each) for each in [*islice(unwritten, SLICE)]}
        rows = [_row(project, held) for held in batch.values() if held]
        drop = [each for each, held in batch.items() if not held]
        await scripts.copy(project, put=[*filter(None, rows)], drop=drop, events=[*events])
        events = ()


async def erase(daemon: Daemon, project: Project) -> None:
    """Remove every copied lease of a project from this host's store."""
    resources = await resources_in(project)
    daemon.service(LeaseCopies)[project.key] = LeaseCopy(unwritten=dict.fromkeys(resources))
    await write(daemon, project)


async def resources_in(project: Project) -> list[str]:
    """Return the resources whose stored lease is a copy of the home's."""
    return [row["resource"] async for row in stored(project) if row.get("is_copy")]


def _row(project: Project, held: HeldLease) -> Row | None:
    """Return a lease as the copy script takes it, or None if the home sent invalid names."""
    lease, place = held.lease, held.lease.place
    if not names.is_member(lease.holder) or str(place).split() != [lease.resource]:
        return None
    terms = Terms(holder=lease.holder, reason=lease.reason[:200], run_id=lease.run_id)
    row = {
        "resource": lease.resource,
        "kind": place.kind,
        "scope": place.scope,
        "holder": lease.holder,
        "terms": terms.seal(project, place.kind, place.scope),
        "token": str(lease.fencing_token),
        "ttl": max(lease.lease_sec, 1) * 1000,
        "left": held.left,
        "age": held.age,
        "command": lease.command,
    }
    if place.kind == "file":
        row["path"] = Pattern(unquote(place.scope), held.is_folder).for_lua()
    return row | ({"item": place.item} if place.item else {})
