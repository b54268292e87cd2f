"""Storing each landing's size once it has landed, while git still has its commits.

This runs beside the merge queue, which does not wait for it.
"""

from contextlib import suppress

from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing.records import TOPIC, Landings, StoredLanding
from rhizod.work.landing.size import measure
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


async def wait_for_sizes(daemon: Daemon, project: Project, timeout: float) -> None:
    """Return once all that has landed in the project is measured, or after `timeout` seconds."""

    async def attempt() -> Again | None:
        return Again() if _unmeasured(daemon, project) else None

    await project.wait([TOPIC], attempt, timeout)


@reconciler(TOPIC)
async def record_sizes(daemon: Daemon, project: Project) -> Again:
    """Measure the project's landings that are due. One that git cannot measure gets no size."""
    landings = daemon.service(Landings)
    for landing in _unmeasured(daemon, project):
        size = None
        if landing.base and landing.merged:
            trunk = Trunk(daemon, daemon.service(TrustedSettingsStore)[landing.repository])
            with suppress(Refused):
                base = await trunk.with_upstream(landing.base, landing.commit)
                size = await measure(trunk.git, base, landing.merged)
        if landings.get(landing.id):
            landings.update(landing.id, size=size, needs_measuring=False)
    return Again()


def _unmeasured(daemon: Daemon, project: Project) -> list[StoredLanding]:
    landings = daemon.service(Landings).all()
    return [each for each in landings if each.needs_measuring and each.project_key == project.key]
