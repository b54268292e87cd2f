"""The titles of tasks and the subjects of landings, for `log`. Events hold only their ids."""

from rhizod.bus.events.event_log import Event, adds_subjects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board

TITLED = ("task.created", "task.stalled", "task.completed", "task.cancelled")


@adds_subjects
async def add_task_titles(daemon: Daemon, project: Project, events: list[Event]) -> None:
    if titled := [event for event in events if event["kind"] in TITLED]:
        tasks = (await board.current(daemon, project)).index.tasks
        for event in titled:
            if (task := tasks.get(str(event.get("id")))) and task.title not in ("", task.id):
                event["subject"] = task.title


@adds_subjects
async def add_landing_subjects(daemon: Daemon, project: Project, events: list[Event]) -> None:
    for event in (event for event in events if str(event["kind"]).startswith("landing.")):
        landing = daemon.service(Landings).get(str(event.get("id")))
        if landing and landing.project_key == project.key:
            event["subject"] = landing.subject
            if landing.task:
                event["task"] = landing.task
