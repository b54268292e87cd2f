"""Telling each repository's poller whether there is open work, which is when it polls."""

from rhizod.core.daemon.projects import Projects, reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing import records
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board, storage
from rhizod.work.upstream.poller import Pollers
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore, on_trusted

TOPIC = "upstream"


@reconciler(TOPIC, records.TOPIC, storage.TOPIC)
async def note_open_work(daemon: Daemon, project: Project) -> Again:
    """Have the upstreams of a project's repositories polled while it has open tasks or landings."""
    teams, pollers = daemon.service(TrustedSettingsStore), daemon.service(Pollers)
    with_tasks = {team.repository for team in teams.at_home(project) if team.upstream}
    if with_tasks and not (await board.current(daemon, project)).index.open_count:
        with_tasks = set()
    landings = daemon.service(Landings).under_way(project.key)
    busy = with_tasks | {each.repository for each in landings if teams[each.repository].upstream}
    for repository in busy | pollers.running.keys():
        pollers.of(repository).note_work(project.key, is_open=repository in busy)
    return Again()


@on_trusted
def follow_new_settings(daemon: Daemon) -> None:
    for poller in daemon.service(Pollers).running.values():
        poller.hurry()  # the new settings or login may be the fix for its problem
    for project in daemon.service(Projects).served.values():
        project.ring(TOPIC)
