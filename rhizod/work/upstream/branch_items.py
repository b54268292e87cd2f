"""The items about a landing branch that follows an upstream: a conflict, and changes that left."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from rhizod.base.git import listed
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.core.agents import person
from rhizod.core.agents.attention import Item, Response, lists_items
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor
from rhizod.core.store.project import Project
from rhizod.work.landing.catch_up.records import CatchUpStates, Removal, UpstreamConflict
from rhizod.work.landing.catch_up.step import conflict_error
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.tasks import creator_methods
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore


@lists_items
async def conflicts_and_removals(daemon: Daemon, project: Project) -> list[Item]:
    """List what keeps an upstream out of its landing branch, and what it has taken out."""
    items: list[Item] = []
    for team in daemon.service(TrustedSettingsStore).at_home(project):
        state = daemon.service(CatchUpStates).of(team)
        if not (team.branch and (state.conflict or state.removals)):
            continue
        with suppress(Refused):  # the repository may be gone
            tip = await team.tip_of(team.branch)
            items += (
                _removal_item(project, team, e) for e in state.removals if e.moved_from != tip
            )
            if tip and (conflict := state.conflict):
                if tip != conflict.tip:  # the person may have resolved it by hand
                    daemon.service(MergeQueues).of(team.repository).wake()
                if tip == conflict.tip or not await team.git().contains(tip, conflict.commit):
                    items.append(_conflict_item(project, team, conflict))
    return items


def _conflict_item(project: Project, team: TrustedSettings, conflict: UpstreamConflict) -> Item:
    error, cause = conflict_error(team, conflict), f"{team.repository} conflict {conflict.since}"
    text = f"{error.message} Other landings go on.\n{error.hint}"
    item = Item(project, "broken", cause, None, text, conflict.since)
    if conflict.task:
        return replace(item, text=f"{text}\nTask '{conflict.task}' is for that.")
    advice = f"`rhizoctl answer {item.id} --allow` makes that a task for an agent."
    answer = partial(_create_task, project, team, f"merge-upstream-{item.id}")
    return replace(item, text=f"{text}\n{advice}", answer=answer)


async def _create_task(
    project: Project, team: TrustedSettings, task_id: str, caller: Caller, response: Response
) -> str:
    person.require_outside_sessions(caller, "answer for a conflict with the upstream")
    states = caller.daemon.service(CatchUpStates)
    if not response.allow:
        hint = "Give --allow, with any advice as text, or land the merge yourself."
        raise Invalid("verdict_needed", "This item goes only when the conflict does.", hint)
    if not (conflict := states.of(team).conflict):
        return "The conflict has been resolved."
    error = conflict_error(team, conflict)
    advice = "Keep what both sides meant. Do not rebase or squash: the merge commit must land."
    params = creator_methods.CreateTaskParams(
        id=task_id,
        title=f"Merge {team.upstream} into {team.branch}",
        spec="\n\n".join(filter(None, [error.message, error.hint, advice, response.text])),
        no_commit=False,
        request_id=response.request_id,
    )
    author = Agent(project, (await caller.identify()).name)
    await creator_methods.create(DaemonActor(caller.daemon, author), params)
    if conflict := states.of(team).conflict:
        states.update(team, conflict=conflict.model_copy(update={"task": task_id}))
    return f"Created task '{task_id}'."


def _removal_item(project: Project, team: TrustedSettings, removal: Removal) -> Item:
    why = "A force push took them off" if removal.is_forced else "They were dropped or changed on"
    dismiss = partial(_dismiss, team, removal.ref)
    cause = f"{team.repository} {removal.ref}"
    item = Item(project, "stalled", cause, None, "", removal.since, dismiss=dismiss)
    lines = [
        f"Changes to these files have left {team.branch}: {listed(removal.files)}.",
        f"{why} {team.upstream}. {removal.ref} keeps them.",
        f"To have one back, run `git checkout {removal.ref} -- FILE` on a new branch, and land it.",
        f"Put this away with `rhizoctl answer {item.id} --dismiss`.",
    ]
    return replace(item, text="\n".join(lines))


async def _dismiss(team: TrustedSettings, ref: str, caller: Caller, response: Response) -> str:
    person.require_outside_sessions(caller, "dismiss the news of removed changes")
    states = caller.daemon.service(CatchUpStates)
    states.update(team, removals=[each for each in states.of(team).removals if each.ref != ref])
    return f"It is put away. {ref} stays until you delete it."
