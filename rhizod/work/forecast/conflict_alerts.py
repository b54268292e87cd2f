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
from rhizod.work.forecast.overlaps import OccupiedWorktree, OverlapSurvey, survey
from rhizod.work.forecast.trial_merges import WorktreeOverlap

TOPIC = "forecast"
SETTLES_FOR = 0.3
"""Seconds from an edit to the forecast, so that one forecast covers a burst of edits."""
LONGEST_REST = 3
"""The most seconds of rest after a forecast.

The rest is otherwise as long as the forecast took, so that forecasts do not fill a core.
"""


class AlertedConflict(Model):
    """A conflict that both sides have been told of. It is kept until the conflict is gone."""

    project_key: str
    worktrees: list[str]
    since: float


@dataclass
class _ForecastState:
    """When a project's next forecast is due, and what went wrong in the last one."""

    due: float | None = None
    rests_until: float = 0
    problem: str = ""
    problem_since: float = 0


class Forecasts:
    """The conflicts that have been reported, and the schedule of each project's forecast."""

    def __init__(self, daemon: Daemon) -> None:
        self.alerted = daemon.database.table("told_conflicts", AlertedConflict)
        self._states: dict[str, _ForecastState] = {}

    def of(self, project: Project) -> _ForecastState:
        return self._states.setdefault(project.key, _ForecastState())


@observes
def schedule_forecast(session: Session, event: Event) -> None:
    if event.kind in ("turn_end", "interrupted") or (event.kind == "after_tool" and event.files):
        project = session.agent.project
        if (state := session.daemon.service(Forecasts).of(project)).due is None:
            state.due = max(time.monotonic() + SETTLES_FOR, state.rests_until)
            project.ring(TOPIC)


@reconciler(TOPIC)
async def forecast(daemon: Daemon, project: Project) -> Again:
    """Run the project's forecast if one is due, and alert agents to new conflicts."""
    state, began = daemon.service(Forecasts).of(project), time.monotonic()
    if state.due is None:
        return Again()
    if state.due > began:
        return Again(state.due - began)
    state.due = None
    try:
        seen = await survey(daemon, project, with_landed=False)
    except Refused as refusal:
        problem = f"{refusal.message} {refusal.hint}"
    else:
        await _alert_new_conflicts(daemon, project, seen)
        problem = " ".join(seen.unread.values())
    if problem and not state.problem:
        state.problem_since = time.time()
        attention.changed(project)
    state.problem = problem
    state.rests_until = (now := time.monotonic()) + min(now - began, LONGEST_REST)
    return Again() if state.due is None else Again(state.rests_until - now)


@lists_items
async def failing_forecast(daemon: Daemon, project: Project) -> list[Item]:
    """Return an attention item if the last forecast failed, or left out a worktree."""
    if not (state := daemon.service(Forecasts).of(project)).problem:
        return []
    text = f"Conflicts between agents may go untold. {git.readable(state.problem)}"
    since = state.problem_since
    return [Item(project, "broken", f"forecast {since}", None, text, since)]


async def _alert_new_conflicts(daemon: Daemon, project: Project, seen: OverlapSurvey) -> None:
    """Alert both sides of each new conflict, and forget the conflicts that have ended."""
    alerted, current = daemon.service(Forecasts).alerted, set()
    for overlap in (each for each in seen.overlaps if each.conflicts):
        folders = [git.readable(str(folder)) for folder in overlap.worktrees]
        current.add(key := f"{project.key} {folders}")
        if key not in alerted:
            conflict = AlertedConflict(
                project_key=project.key, worktrees=folders, since=time.time()
            )
            one, other = (seen.places[folder] for folder in overlap.worktrees)
            await _alert(project, one, other, overlap, f"{key} {conflict.since}")
            await _alert(project, other, one, overlap, f"{key} {conflict.since}")
            alerted[key] = conflict
    unread = {git.readable(str(folder)) for folder in seen.unread}
    for key, old in alerted.items():
        if old.project_key == project.key and key not in current and not unread & {*old.worktrees}:
            del alerted[key]


async def _alert(
    project: Project,
    own: OccupiedWorktree,
    other: OccupiedWorktree,
    overlap: WorktreeOverlap,
    key: str,
) -> None:
    who, branch = ", ".join(other.agents), git.readable(other.checkout.branch or "")
    body = (
        f"Your unlanded work conflicts with that of {who}, on the branch {branch}, in: "
        f"{git.listed(overlap.conflicts)}. Whoever lands second will have to resolve it."
    )
    for name in own.agents:
        subject = f"Your work conflicts with {other.agents[0]}'s"
        await mailbox.tell(Agent(project, name), subject, body, about=f"{key} {name}")
