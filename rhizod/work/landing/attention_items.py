"""The items that landings add to `now`: reviews, stalls, failures, a red tip, new settings."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from rhizod.base import disk
from rhizod.base.git import listed
from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Invalid
from rhizod.bus.mail import withdrawal
from rhizod.core.agents import person, roster
from rhizod.core.agents.attention import (
    Item,
    Kind,
    Response,
    lists_items,
)
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.config import files
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing import methods, outcomes
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.landing.runs import GateRuns
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

MAX_DETAIL_LENGTH = 1000
FILES_SHOWN = 10
RED_OUTPUT_SHOWN = 4000
REVIEW_OVERDUE_AFTER = 10 * 60
"""Seconds after which a review goes on the person's list, if its reviewer is not working."""


def landing_of(daemon: Daemon, item: Item) -> StoredLanding | None:
    """Return the landing that an item is about. The cause of such an item begins with its id."""
    return daemon.service(Landings).get(item.cause.partition(" ")[0])


@lists_items
async def waiting_landings(daemon: Daemon, project: Project) -> list[Item]:
    """List the landings that are blocked, or that wait for a review the person should know of."""
    found = [await _item(project, each) for each in daemon.service(Landings).under_way(project.key)]
    return list(filter(None, found))


async def _item(project: Project, landing: StoredLanding) -> Item | None:
    is_for_reviewer = landing.state == "in_review" and not landing.url

    def item(kind: Kind, text: str) -> Item:
        answer = partial(_decide, landing.id) if is_for_reviewer else None
        cause = f"{landing.id} {landing.round}"
        return Item(project, kind, cause, landing.agent, text, landing.changed_at, answer)

    if landing.blocked and not landing.is_with_poller:  # which has one item for each cause
        return item("stalled", f"{landing.id} cannot land yet. {landing.blocked}")
    if not (is_for_reviewer and landing.reviewer):
        return None
    request = f"Review `rhizoctl land diff {landing.id}`: {landing.subject}"
    if landing.protected:
        request += f"\nIt changes files in land.protect: {listed(landing.protected)}."
    if landing.reviewer == HUMAN:
        return item("review", request)
    reviewer = await roster.entry_of(Agent(project, landing.reviewer))
    condition = reviewer.card.condition_if(alive=reviewer.alive) if reviewer else "offline"
    is_overdue = condition != "working" and landing.changed_at + REVIEW_OVERDUE_AFTER < time.time()
    if condition != "offline" and not is_overdue:
        return None
    return item("stalled", f"Its reviewer, '{landing.reviewer}', is {condition}. {request}")


async def _decide(landing_id: str, caller: Caller, response: Response) -> str:
    """Turn the person's answer to a review item into an approval or a rejection."""
    if response.allow:
        await methods.approve(caller, methods.LandingParams(agent=None, id=landing_id))
        return f"Approved {landing_id}."
    if response.allow is None:
        hint = "Give --allow to approve it, or --deny with what its author should change."
        raise Invalid("verdict_needed", "A review needs a verdict.", hint)
    body = (response.text or "").strip()[: methods.MAX_REASON_LENGTH] or "No reason was given."
    await methods.reject(caller, methods.RejectLandingParams(agent=None, id=landing_id, body=body))
    return f"Rejected {landing_id}."


@lists_items
async def unnoticed_failures(daemon: Daemon, project: Project) -> list[Item]:
    """List the unsuccessful landings whose authors have not read the outcome and will not be woken.

    Only the latest landing from each branch or worktree counts.
    """
    landings = daemon.service(Landings)
    latest = {
        (each.repository, each.source or each.worktree): each
        for each in landings.all()
        if each.project_key == project.key
    }
    items = []
    for landing in (each for each in latest.values() if each.is_unnoticed and each.reported):
        author = Agent(project, landing.agent)
        # A live session is woken by the mail, and a dead session's task is reassigned.
        if landing.session and (landing.task or daemon.service(Presence).local_agent(author)):
            continue
        if not await withdrawal.is_unread(author, outcomes.message_id(landing)):
            landings.update(landing.id, is_unnoticed=False)
            continue
        # A gate's output begins with its exit code, and ends with its summary.
        lines = landing.detail.strip().splitlines()
        why = [*lines[:1], *lines[1:][-2:], ", ".join(landing.files[:FILES_SHOWN])]
        text = "\n".join(
            [
                f"{landing.id} did not land ({landing.state}): {landing.subject}",
                *(line[:MAX_DETAIL_LENGTH] for line in why if line),
            ]
        )
        dismiss = partial(_dismiss, landing.id)
        since = landing.changed_at
        item = Item(project, "stalled", landing.id, author.name, text, since, dismiss=dismiss)
        advice = f"Land it again, or put this away with `rhizoctl answer {item.id} --dismiss`."
        items.append(replace(item, text=f"{text}\n{advice}"))
    return items


async def _dismiss(landing_id: str, caller: Caller, response: Response) -> str:
    person.require_outside_sessions(caller, "dismiss a failed landing")
    caller.daemon.service(Landings).update(landing_id, is_unnoticed=False)
    return f"{landing_id} is put away."


@lists_items
async def red_tips(daemon: Daemon, project: Project) -> list[Item]:
    """List the branches that fail the gate by themselves. Each is one item while that lasts."""
    items = []
    for repository, red in daemon.service(FindingsStore).red_tips(project.key).items():
        branch = daemon.service(TrustedSettingsStore)[repository].branch
        waiting = len(daemon.service(Landings).in_repository(repository, "queued"))
        runs = daemon.service(GateRuns).in_repository(repository)
        failed = (run.id for run in reversed(runs) if run.outcome == "failed" and not run.landings)
        heading, _, output = red.output.partition("\n")
        lines = [
            f"{branch} fails the gate by itself. Landings that wait for it: {waiting}.",
            "Commit or land a fix, or undo the cause with `rhizoctl land revert ID`.",
            f"Full output: `rhizoctl land log {next(failed, '')}`",
            heading[:MAX_DETAIL_LENGTH],
            output[-RED_OUTPUT_SHOWN:],
        ]
        text = "\n".join(lines).strip()
        items.append(Item(project, "broken", f"{repository} {red.since}", None, text, red.since))
    return items


@lists_items
async def changed_settings(daemon: Daemon, project: Project) -> list[Item]:
    """List the checkouts whose settings differ from the trusted ones."""
    found = []
    for team in daemon.service(TrustedSettingsStore).at_home(project):
        with suppress(disk.Unreadable):
            if team.is_set_up and await team.differs_from(team.checkout):
                text = (
                    f"The team's settings in {team.checkout} differ from those last trusted, which "
                    "stay in force. Read them, and run `rhizoctl config trust` there."
                )
                since = await disk.read(team.checkout, _edited_at, team)
                found.append(Item(project, "broken", f"{team.checkout} {since}", None, text, since))
    return found


def _edited_at(team: TrustedSettings) -> float:
    """Return when the checkout's config files last changed. Reads the disk."""
    shared = files.workspace_file(team.checkout)
    present = [each for each in (shared, shared.with_name(files.LOCAL_NAME)) if each.exists()]
    return max(each.stat().st_mtime for each in present or [team.checkout])
