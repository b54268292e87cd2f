"""`now` and `answer`: who needs the person, and what has happened, in every project."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

import trio
from pydantic import Field

from rhizod.app.overview import configuration_items, landings
from rhizod.app.overview.landings import (
    FAILURES_SHOWN,
    LANDED_SHOWN,
    FailedLanding,
    Landed,
    MergeQueueSummary,
)
from rhizod.base.names import Who
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.leases.lease import Lease, look
from rhizod.core.agents import roster, who
from rhizod.core.agents.attention import (
    Item,
    Kind,
    Response,
    lists_items,
)
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.pauses import Pauses
from rhizod.core.agents.roster import Agent, Condition
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.project import Project
from rhizod.harness.activity import visibility
from rhizod.harness.sessions.live import Sessions
from rhizod.work.spawning.records import Spawns
from rhizod.work.tasks import board

OFFLINE_SHOWN_FOR = 3600
LAST_WORDS_SHOWN = 500
HOME_TIMEOUT = 2
PROJECT_TIMEOUT = 10
"""Seconds allowed for each project, so that one hung server does not hide the other projects."""


class AttentionItem(Model):
    id: str
    agent: Who | None
    project: str
    kind: Kind
    text: str = Field(description="Another's text, and not escaped.")
    since: datetime
    answerable: bool = Field(description="If not, its window or `text` says what to do.")

    @classmethod
    def of(cls, item: Item) -> "AttentionItem":
        return cls(
            id=item.id,
            agent=item.agent,
            project=item.project.name,
            kind=item.kind,
            text=item.text,
            since=datetime.fromtimestamp(item.since, UTC),
            answerable=item.answer is not None and not item.is_barred,
        )


class ToolInUse(Model):
    name: str
    since: datetime


class AgentSummary(Model):
    agent: str
    project: str
    condition: Condition | Literal["starting"]
    until: int | None
    branch: str
    task: str | None
    task_since: datetime | None = Field(None, description="When it took that task.")
    tool: ToolInUse | None = Field(None, description="Known only for this host's sessions.")
    unread: int = 0
    tokens: int | None = Field(description="What its harness reports.")
    last: str = Field(description="The end of its last words, or else its own status.")


class Overview(Model):
    needs_you: list[AttentionItem] = Field(default=[], description="Oldest first.")
    agents: list[AgentSummary] = Field(
        default=[], description="The live ones, and those that went lately."
    )
    tasks: dict[str, int] = Field(default={}, description="Counts by state.")
    stages: dict[str, int] = Field(default={}, description="The same tasks, counted by stage.")
    merge_queues: list[MergeQueueSummary] = Field(default=[], description="Those that are in use.")
    landed: list[Landed] = Field(default=[], description="Newest first.")
    landed_in_last_day: dict[str, int] = Field(default={}, description="Counts by project.")
    failed: list[FailedLanding] = Field(
        default=[], description="In the last day, newest first, unless the task has landed since."
    )
    unread_projects: list[str] = Field(default=[], description="Those that could not be read.")


class OverviewParams(Params):
    here: bool = Field(False, description="Only the caller's project.")


@method("overview.now")
async def now(caller: Caller, params: OverviewParams) -> Overview:
    """What needs the person, with the agents, tasks and landings of every project on this host."""
    daemon, overview = caller.daemon, Overview()
    states, stages = Counter[str](), Counter[str]()

    async def add_project(project: Project) -> None:
        try:
            with trio.fail_after(PROJECT_TIMEOUT):
                summaries = await _agent_summaries(
                    daemon, project
                )  # first, as it detects ended turns
                needs = [AttentionItem.of(item) for item in await items_in(daemon, project)]
                work = await _work_in(caller, project)
        except (RhizoError, trio.TooSlowError) as error:
            overview.unread_projects.append(project.name)
            why = error.message if isinstance(error, RhizoError) else "Its server is slow."
            await caller.warn(f"Left out project '{project.name}'. {why}")
            return
        overview.agents += summaries
        overview.needs_you += needs + work.needs_you
        overview.merge_queues += work.merge_queues
        overview.landed += work.landed
        overview.landed_in_last_day |= work.landed_in_last_day
        overview.failed += work.failed
        states.update(work.tasks)
        stages.update(work.stages)

    projects = await _projects(caller, here=params.here)
    async with trio.open_nursery() as nursery:
        for project in projects:
            nursery.start_soon(add_project, project)
    overview.needs_you.sort(key=lambda need: need.since)
    overview.agents.sort(key=lambda summary: (summary.project, summary.agent))
    overview.landed = sorted(overview.landed, key=lambda each: each.at, reverse=True)[:LANDED_SHOWN]
    overview.failed = sorted(overview.failed, key=lambda e: e.at, reverse=True)[:FAILURES_SHOWN]
    overview.merge_queues.sort(key=lambda queue: queue.project)
    overview.tasks, overview.stages = dict(sorted(states.items())), dict(sorted(stages.items()))
    return overview


async def _work_in(caller: Caller, project: Project) -> Overview:
    """Return the project's tasks and landings. A guest asks the home, and warns if that fails."""
    actor = DaemonActor.of_daemon(caller.daemon, project)
    if not (home := caller.daemon.service(Homes).of(project)):
        return await _work(actor, Params())
    if not caller.daemon.service(Homes).why_stale(project):  # a stale home has its own item
        with suppress(RhizoError), trio.move_on_after(HOME_TIMEOUT):
            work = await _work(actor, Params())
            for need in work.needs_you:
                need.answerable, need.text = False, f"On {home.host}: {need.text}"
            return work
    await caller.warn(f"Left out the tasks of '{project.name}': {home.host} does not answer.")
    return Overview()


@home_call("overview.work")
async def _work(holder: Holder, params: Params) -> Overview:
    """Return the project's tasks and landings, as its home knows them.

    A guest also gets the stall and review items, but nothing about a private session.
    """
    daemon, project = holder.daemon, await holder.project()
    items = await items_in(daemon, project) if holder.guest else []
    items = [item for item in items if item.kind in ("stalled", "review")]
    landed, failed = (
        landings.latest_landings(daemon, project),
        landings.recent_failures(daemon, project),
    )
    authors = landings.authors_in_last_day(daemon, project)
    queues = landings.merge_queues(daemon, project)
    named = [*authors, *(item.agent for item in items if item.agent)]
    named += (each.agent for each in landed)
    named += (each.agent for each in failed)
    named += (each.agent for queue in queues for each in queue.waiting)
    hidden = await visibility.hidden_among(daemon, project, named if holder.guest else ())
    for queue in queues:
        queue.waiting = [each for each in queue.waiting if each.agent not in hidden]
    states, stages = (await board.snapshot(daemon, project, with_workers=True)).counts()
    return Overview(
        needs_you=[AttentionItem.of(item) for item in items if item.agent not in hidden],
        tasks=dict(states.items()),
        stages=dict(stages.items()),
        merge_queues=queues,
        landed=[each for each in landed if each.agent not in hidden],
        landed_in_last_day={project.name: sum(name not in hidden for name in authors)},
        failed=[each for each in failed if each.agent not in hidden],
    )


async def items_in(daemon: Daemon, project: Project) -> list[Item]:
    """Collect the project's attention items from every registered source."""
    return [item for source in lists_items for item in await source(daemon, project)]


class ProjectResumer:
    """Resumes the previous daemon's projects once, before the first overview.

    Otherwise the command that starts the daemon could find no projects yet.
    """

    def __init__(self, daemon: Daemon) -> None:
        self._projects, self._is_done = daemon.service(Projects), False

    async def finish(self) -> None:
        if not self._is_done:
            await self._projects.resume()
            self._is_done = True


async def _projects(caller: Caller, *, here: bool) -> list[Project]:
    """Return the caller's project if `here`, else the served projects with the caller's prefix.

    A shell prompt calls this from every folder, so no project is opened unless `here` is set.
    """
    if here:
        return [await caller.project()]
    projects = caller.daemon.service(Projects)
    await caller.daemon.service(ProjectResumer).finish()
    caller.ignore_untrusted_settings()
    prefix = caller.settings.prefix
    return [each for each in projects.served.values() if each.settings.prefix == prefix]


async def _agent_summaries(daemon: Daemon, project: Project) -> list[AgentSummary]:
    """Summarise the project's live agents, local and remote, and its recently ended sessions."""
    held = {lease.holder: lease for lease in await look(project, kind="task")}
    recent, _ = await roster.recent(project, who.OFFLINE_SHOWN)
    entries = [
        entry
        for entry in recent
        if entry.listed
        and not entry.card.is_person
        and (entry.alive or (entry.card.harness and entry.idle_seconds < OFFLINE_SHOWN_FOR))
    ]
    rows = await who.rows_of(daemon, project, entries)
    # An agent with no harness reads its mail between other commands, so unread mail is no fault.
    if plain := [row for row in rows if row.condition == "deaf" and not row.harness]:
        deaf = {item.agent for item in await configuration_items.deaf_agents(daemon, project)}
        for row in (row for row in plain if row.agent not in deaf):
            row.condition = "idle"
    rows += map(who.row_of, daemon.service(RemoteAgents).living(project))
    found = [_summary(daemon, Agent(project, row.agent), row, held.get(row.agent)) for row in rows]
    return _with_starts_and_setups(daemon, project, found)


def _with_starts_and_setups(
    daemon: Daemon, project: Project, found: list[AgentSummary]
) -> list[AgentSummary]:
    """Add the agents that are being spawned, and mark those whose worktree is being set up."""
    summaries = {each.agent: each for each in found}
    for record in daemon.service(Spawns).within(project):
        known = summaries.get(record.name)
        if not record.started and (not known or known.condition == "offline"):
            known = summaries[record.name] = AgentSummary(
                agent=record.name,
                project=project.name,
                condition="starting",
                until=None,
                branch="",
                task=None,
                task_since=None,
                tool=None,
                tokens=None,
                last="",
            )
        if known and (step := daemon.progress.outermost(record.folder)):
            since = datetime.now(UTC) - timedelta(seconds=step.seconds)
            known.tool = ToolInUse(name="worktree setup", since=since)
            if known.condition == "offline":  # it crashed, and is being started again
                known.condition = "starting"
        # Rhizo itself pauses an agent while it moves it to the next task.
        is_paused_by_person = Agent(project, record.name) in daemon.service(Pauses)
        if known and known.condition == "paused" and not is_paused_by_person:
            known.condition = "starting"
    return list(summaries.values())


def _summary(daemon: Daemon, agent: Agent, row: who.Row, task: Lease | None) -> AgentSummary:
    session = daemon.service(Sessions).of(agent)
    summary = AgentSummary(
        **row.model_dump(include={"agent", "project", "condition", "until", "branch", "unread"}),
        task=task.name if task else None,
        tokens=session.state.tokens if session else None,
        last=((session and session.state.last_words) or row.activity)[-LAST_WORDS_SHOWN:],
    )
    if task and row.condition == "idle" and not row.harness:  # it has no turns to tell by
        summary.condition = "working"
    if not visibility.hides(daemon, agent):
        if task:
            summary.task_since = datetime.fromtimestamp(task.acquired_at, UTC)
        if session and (tool := session.state.tool):
            summary.tool = ToolInUse(name=tool.name, since=datetime.fromtimestamp(tool.since, UTC))
        elif session and session.state.awaits_background:
            since = datetime.fromtimestamp(session.state.turn_ended_at, UTC)
            summary.tool = ToolInUse(name="the background", since=since)
    return summary


class AnswerItemParams(Params):
    id: str = Field(max_length=64)
    allow: bool | None = None
    text: str | None = Field(None, pattern=r"\S")
    dismiss: bool = Field(False, description="Put a message or a block away, with no answer.")


@method("overview.answer")
async def answer(caller: Caller, params: AnswerItemParams) -> str:
    """Answer one of `needs_you`. Returns what was done, in a sentence."""
    if (params.allow is None and params.text is None) != params.dismiss:
        hint = "Give text, --allow or --deny, or else --dismiss alone."
        raise Invalid("invalid_params", "That is no answer.", hint)
    item = await _find(caller, params.id.strip().lower())
    if not (respond := item.dismiss if params.dismiss else item.answer):
        verb = "dismissed" if params.dismiss else "answered from Rhizo"
        hint = "It goes when its cause does: `rhizoctl now` says what that is."
        raise Refused("not_answerable", f"Item {item.id} cannot be {verb}.", hint)
    return await respond(caller, Response(params.allow, params.text, params.request_id))


async def _find(caller: Caller, item_id: str) -> Item:
    """Return the item with this id. If there is none, raise any outage that may have hidden it."""
    outage = None
    for project in await _projects(caller, here=False):
        try:
            for item in await items_in(caller.daemon, project):
                if item.id == item_id:
                    return item
        except RhizoError as error:
            outage = error
    raise outage or Refused(
        "unknown_item",
        f"No item '{item_id}' needs you. It may have been answered already.",
        "`rhizoctl now` shows those that do.",
    )
