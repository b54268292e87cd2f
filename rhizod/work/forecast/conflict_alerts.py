"""Looking for conflicts after edits and turns, and telling both sides once when one begins."""

import time
from dataclasses import dataclass

from rhizod.base import git
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail import mailbox
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.forecast.overlaps import Survey, Workplace, survey
from rhizod.work.forecast.trial_merges import Clash

TOPIC = "forecast"
SETTLES_FOR = 0.3
"""Seconds from an edit to the look, so that one look serves a burst."""
LONGEST_REST = 3
"""After a look it rests as long as that took, so that it never uses a whole core."""


class Told(Model):
    project_key: str
    worktrees: list[str]
    since: float


@dataclass
class _Watch:
    due: float | None = None
    rests_until: float = 0
    problem: str = ""
    problem_since: float = 0


class Forecasts:
    def __init__(self, daemon: Daemon) -> None:
        self.told = daemon.database.table("told_conflicts", Told)
        self._watches: dict[str, _Watch] = {}

    def of(self, project: Project) -> _Watch:
        return self._watches.setdefault(project.key, _Watch())


@observes
def note_work(session: Session, event: Event) -> None:
    if event.kind in ("turn_end", "interrupted") or (event.kind == "after_tool" and event.files):
        project = session.agent.project
        if (watch := session.daemon.service(Forecasts).of(project)).due is None:
            watch.due = max(time.monotonic() + SETTLES_FOR, watch.rests_until)
            project.ring(TOPIC)


@reconciler(TOPIC)
async def forecast(daemon: Daemon, project: Project) -> Again:
    watch, began = daemon.service(Forecasts).of(project), time.monotonic()
    if watch.due is None:
        return Again()
    if watch.due > began:
        return Again(watch.due - began)
    watch.due = None
    try:
        seen = await survey(daemon, project, with_landed=False)
    except Refused as refusal:
        problem = f"{refusal.message} {refusal.hint}"
    else:
        await _tell_of_new(daemon, project, seen)
        problem = " ".join(seen.unread.values())
    if problem and not watch.problem:
        watch.problem_since = time.time()
        attention.changed(project)
    watch.problem = problem
    watch.rests_until = (now := time.monotonic()) + min(now - began, LONGEST_REST)
    return Again() if watch.due is None else Again(watch.rests_until - now)


@lists_items
async def failing_forecast(daemon: Daemon, project: Project) -> list[Item]:
    if not (watch := daemon.service(Forecasts).of(project)).problem:
        return []
    text = f"Conflicts between agents may go untold. {git.readable(watch.problem)}"
    since = watch.problem_since
    return [Item(project, "broken", f"forecast {since}", None, text, since)]


async def _tell_of_new(daemon: Daemon, project: Project, seen: Survey) -> None:
    told, current = daemon.service(Forecasts).told, set()
    for clash in (each for each in seen.clashes if each.conflicts):
        folders = [git.readable(str(folder)) for folder in clash.worktrees]
        current.add(key := f"{project.key} {folders}")
        if key not in told:
            conflict = Told(project_key=project.key, worktrees=folders, since=time.time())
            one, other = (seen.places[folder] for folder in clash.worktrees)
            await _tell(project, one, other, clash, f"{key} {conflict.since}")
            await _tell(project, other, one, clash, f"{key} {conflict.since}")
            told[key] = conflict
    unread = {git.readable(str(folder)) for folder in seen.unread}
    for key, old in told.items():
        if old.project_key == project.key and key not in current and not unread & {*old.worktrees}:
            del told[key]


async def _tell(project: Project, own: Workplace, other: Workplace, clash: Clash, key: str) -> None:
    who, branch = ", ".join(other.agents), git.readable(other.checkout.branch or "")
    body = (
        f"Your unlanded work conflicts with that of {who}, on the branch {branch}, in: "
        f"{git.listed(clash.conflicts)}. Whoever lands second will have to resolve it."
    )
    for name in own.agents:
        subject = f"Your work conflicts with {other.agents[0]}'s"
        await mailbox.tell(Agent(project, name), subject, body, about=f"{key} {name}")
