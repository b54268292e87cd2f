"""Telling each repository's poller whether there is open work, which is when it polls."""

import trio

from rhizod.core.daemon.projects import Projects, reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing import records
from rhizod.work.landing.pull_requests import PullRequests
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board, storage
from rhizod.work.tasks.preparation import refresh_upstream
from rhizod.work.upstream.poller import Pollers
from rhizod.work.upstream.pull_request_poll import awaiting_push, is_followed
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore, on_trusted

TOPIC = "upstream"
FETCH_PATIENCE = 20
"""Seconds for which a task waits for a fetch."""


@reconciler(TOPIC, records.TOPIC, storage.TOPIC)
async def note_open_work(daemon: Daemon, project: Project) -> Again:
    """Have the upstreams of a project's repositories polled while it has open work."""
    teams, pollers = daemon.service(TrustedSettingsStore), daemon.service(Pollers)
    with_tasks = {team.repository for team in teams.at_home(project) if team.upstream}
    if with_tasks and not (await board.current(daemon, project)).index.open_count:
        with_tasks = set()
    landings = daemon.service(Landings).under_way(project.key)
    pushed = (each.landing for each in daemon.service(PullRequests).in_project(project.key))
    landings += [each for each in pushed if is_followed(teams[each.repository], each)]
    busy = with_tasks | {each.repository for each in landings if teams[each.repository].upstream}
    for repository in busy | pollers.running.keys():
        poller, waiting = pollers.of(repository), awaiting_push(daemon, teams[repository])
        poller.note_work(project.key, is_open=repository in busy)
        poller.note_pushes({f"{each.id} {each.round}" for each in waiting})
    return Again()


@refresh_upstream.provide
async def fetch_before_task(daemon: Daemon, team: TrustedSettings) -> None:
    """Fetch after a time with no open work, so that a task does not start from old code."""
    if team.upstream and not (poller := daemon.service(Pollers).of(team.repository)).is_fresh:
        with trio.move_on_after(FETCH_PATIENCE):
            await poller.poll()


@on_trusted
def follow_new_settings(daemon: Daemon) -> None:
    for poller in daemon.service(Pollers).running.values():
        poller.hurry()  # the new settings or login may be the fix for its problem
    for project in daemon.service(Projects).served.values():
        project.ring(TOPIC)
