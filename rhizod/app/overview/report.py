"""`report`: what a project's team did in a period, what that cost, and what needs the person."""

import time
from datetime import UTC, datetime

from pydantic import Field

from rhizod.app.overview import report_landings, report_needs, report_tasks
from rhizod.app.overview.now import items_in
from rhizod.app.overview.report_landings import FlakyRun, ReportedLanding
from rhizod.app.overview.report_needs import ReportedNeed
from rhizod.app.overview.report_tasks import ReportedTask
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Project
from rhizod.harness.activity import visibility
from rhizod.work.landing.size_recorder import wait_for_sizes
from rhizod.work.tasks import board

NEEDS_LISTED = 100
SIZES_TIMEOUT = 3
"""Seconds to wait for the size of something that has only just landed."""


class PeriodParams(Params):
    seconds: float = Field(DAY, gt=0, description="How far back the period goes.")


class ReportTotals(Model):
    """What the report's tasks have cost, with any attempts from before the period."""

    seconds: float
    tokens: int | None = Field(description="Null if no harness gave any.")
    attempts: int
    uncounted: list[str] = Field(
        description="The harnesses or agents that gave no tokens, so `tokens` is a lower bound."
    )

    @classmethod
    def of(cls, tasks: list[ReportedTask]) -> "ReportTotals":
        counts = [each.tokens for each in tasks if each.tokens is not None]
        return cls(
            seconds=sum(each.seconds for each in tasks),
            tokens=sum(counts) if counts else None,
            attempts=sum(each.attempts for each in tasks),
            uncounted=sorted({name for each in tasks for name in each.uncounted}),
        )


class PeriodReport(Model):
    project: str
    since: datetime
    totals: ReportTotals
    needs_you: list[ReportedNeed] = Field(
        description="What needs the person now. What holds up the most tasks is first."
    )
    more_needs: int = Field(description="How many more there are than `needs_you` lists.")
    tasks: list[ReportedTask] = Field(
        description="Those worked on or closed in the period, and those under way or stuck."
    )
    stages: dict[str, int] = Field(description="The whole board, counted by stage.")
    landed: list[ReportedLanding] = Field(description="Oldest first.")
    flaky: list[FlakyRun]


@method("overview.report")
async def report(caller: Caller, params: PeriodParams) -> PeriodReport:
    """What landed in this project lately, with results and costs, and what is stuck."""
    daemon, project = caller.daemon, await caller.project()
    # JSON has no infinity, and a date cannot be just any distance away.
    period = PeriodParams(seconds=min(params.seconds, time.time()))
    found = await _report_at_home(DaemonActor.of_daemon(daemon, project), period)
    if home := daemon.service(Homes).of(project):
        for need in found.needs_you:
            need.answerable, need.text = False, f"On {home.host}: {need.text}"
        await _add_own_part(daemon, project, found)
    return found


async def _add_own_part(daemon: Daemon, project: Project, found: PeriodReport) -> None:
    """Add to the home's report what only this guest knows: its own items and landings."""
    since, items = found.since.timestamp(), await items_in(daemon, project)
    await wait_for_sizes(daemon, project, SIZES_TIMEOUT)
    found.needs_you += [ReportedNeed.about(e, None) for e in items if report_needs.is_wanted(e)]
    found.landed += await report_landings.landed_since(daemon, project, since)
    found.landed.sort(key=lambda each: each.at)
    found.flaky += report_landings.flaky_since(daemon, project, since)


@home_call("overview.period")
async def _report_at_home(holder: Holder, params: PeriodParams) -> PeriodReport:
    """Return the report as the project's home knows it.

    A guest gets only the items that hold up work, and nothing about a private session.
    """
    daemon, project = holder.daemon, await holder.project()
    since = max(time.time() - params.seconds, 0)
    await wait_for_sizes(daemon, project, SIZES_TIMEOUT)
    items = await items_in(daemon, project)
    if holder.guest:
        items = [item for item in items if report_needs.is_for_guests(item)]
    snapshot = await board.snapshot(daemon, project, with_workers=True)
    _, stages = snapshot.counts()
    needs = report_needs.with_their_tasks(daemon, snapshot, items)
    landed = await report_landings.landed_since(daemon, project, since)
    flaky = report_landings.flaky_since(daemon, project, since)
    tasks = await report_tasks.tasks_since(snapshot, since, {each.task for each in landed})

    if holder.guest:
        named = [each.agent for each in needs if each.agent]
        named += (each.agent for each in landed)
        named += (each.agent for each in flaky)
        named += (name for each in tasks for name in (*each.agents, *each.uncounted))
        hidden = await visibility.hidden_among(daemon, project, named)
        private = {each.id for each in tasks if hidden & {*each.agents, *each.uncounted}}
        tasks = [each for each in tasks if each.id not in private]
        needs = [each for each in needs if each.agent not in hidden and each.task not in private]
        landed = [each for each in landed if each.agent not in hidden]
        flaky = [each for each in flaky if each.agent not in hidden]

    return PeriodReport(
        project=project.name,
        since=datetime.fromtimestamp(since, UTC),
        totals=ReportTotals.of(tasks),
        needs_you=await report_needs.ranked(snapshot.index, needs[:NEEDS_LISTED]),
        more_needs=len(needs[NEEDS_LISTED:]),
        tasks=tasks,
        stages=dict(sorted(stages.items())),
        landed=landed,
        flaky=flaky,
    )
