"""`land revert`: putting the reverse of a landing through the queue."""

import time

from pydantic import Field

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import method
from rhizod.bus.mail.message import derive_id
from rhizod.core.agents import person
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import commits, protection, submission
from rhizod.work.landing.commits import MergeSettings
from rhizod.work.landing.records import Landing, LandingId, Landings, StoredLanding, TaskToReopen
from rhizod.work.landing.state import OPEN
from rhizod.work.workspace.merges import merge_trees, with_parents
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore


class RevertLandingParams(AgentParams):
    id: LandingId
    note: str = Field("", max_length=4000, description="What its task's next holder should do.")


@method("land.revert")
async def revert(caller: Caller, params: RevertLandingParams) -> Landing:
    """Queue the reverse of a landing, and return that new landing at once.

    When it lands, the first one's task is reopened. Without a note, that task is then stalled.
    """
    caller.ignore_untrusted_settings()
    daemon, landings = caller.daemon, caller.daemon.service(Landings)
    original, asker = landings.find(params.id), await caller.agent(params.agent)
    landing_id = derive_id("land", asker.project.key, params.request_id)[:15]
    if repeated := landings.get(landing_id):
        return repeated.shown()
    author = Agent(landings.project_of(original) or asker.project, asker.name)
    team = await daemon.service(TrustedSettingsStore)[original.repository].for_caller(caller)
    draft = await _draft(caller, team, author, original, landing_id, params.note.strip())
    if person.is_person(caller):  # the decision to revert is the person's own review
        draft.reviewer, draft.decided_by, draft.approved_at = HUMAN, author.name, time.time()
    else:
        changed = await team.git().changed(f"{draft.commit}~", draft.commit)
        draft.protected = await protection.among(changed, await protection.patterns_of(team))
        await submission.assign_review(caller, team, author, draft, None)
    for other in landings.in_repository(original.repository, *OPEN):
        if other.reverts == original.id:
            hint = f"Wait for it, or withdraw it with `rhizoctl land cancel {other.id}`."
            raise Refused("already_submitted", f"{other.id} is waiting to revert it.", hint)
    await submission.enqueue(daemon, team, draft)
    if params.note and not original.task:
        await caller.warn(
            f"{original.id} has no task, so the note is only in the commit's message."
        )
    return draft.shown()


async def _draft(
    caller: Caller,
    team: TrustedSettings,
    author: Agent,
    original: StoredLanding,
    landing_id: str,
    note: str,
) -> StoredLanding:
    """Return an unsaved landing whose commit undoes `original`."""
    tip, before, after = await _span_on_branch(caller.daemon, team, original)
    subject = f'Revert "{original.subject}"'
    lines = [subject, f"This reverts {original.id}: {before[:12]}..{after[:12]}.", note]
    git = team.git()
    # As a child of the landing's own commit, it takes out just that change when it is merged.
    commit = await commits.commit_tree(
        git,
        f"{before}^{{tree}}",
        [after],
        "\n\n".join(filter(None, lines)).replace("\0", ""),
        signs=(await MergeSettings.read(git, team.repository)).signs,
    )
    # The landing may have been squashed since.
    tree, conflicts = await merge_trees(git, await with_parents(git, tip, [after]), commit)
    if not conflicts and not await git.changed(tip, tree):
        message = f"{original.branch} no longer has any of the changes of {original.id}."
        raise Refused("nothing_to_land", message, "It may have been reverted already.")
    is_person = person.is_person(caller)
    return StoredLanding(
        id=landing_id,
        agent=author.name,
        state="queued",
        commit=commit,
        subject=subject[:200],
        branch=original.branch,
        project=original.project,
        worktree=team.checkout,
        reverts=original.id,
        created_at=time.time(),
        changed_at=time.time(),
        project_key=original.project_key,
        repository=original.repository,
        source=f"revert-{original.id}",
        submitted_on=tip,
        session=caller.session,
        reopens=TaskToReopen(id=original.task, note=note, is_from_person=is_person)
        if original.task
        else None,
    )


async def _span_on_branch(
    daemon: Daemon, team: TrustedSettings, landing: StoredLanding
) -> tuple[str, str, str]:
    """Return the branch's tip, and the commits just before and after a landing that is on it."""
    if landing.state != "landed":
        hint = (
            f"To withdraw it, run `rhizoctl land cancel {landing.id}`." if landing.is_open else ""
        )
        message = f"{landing.id} has not landed. Its state is '{landing.state}'."
        raise Refused("not_landed", message, hint or "`rhizoctl land list` shows those that have.")
    if team.branch != landing.branch:
        message = f"{landing.branch} is no longer the trusted land.branch."
        raise Refused("branch_changed", message, "Revert it there with `git revert`.")
    git = team.git()
    # A merged pull request, too, has moved the branch from `base` to `merged`.
    is_own_move = landing.tip == (landing.passed.head if landing.passed else landing.merged)
    tip = await team.tip_of(landing.branch)
    after = landing.merged if is_own_move else landing.commit
    if not (
        tip and after and await git.commit(after) and await Trunk(daemon, team).has(after, tip)
    ):
        message = f"The commits of {landing.id} are no longer on {landing.branch}."
        raise Refused(
            "not_landed", message, "If they were rebased, use `git revert` on the copies."
        )
    before = landing.base if is_own_move else landing.submitted_on
    assert before
    if await Trunk(daemon, team).with_upstream(before, landing.commit) != before:
        message = f"{landing.id} merged {team.upstream}, whose changes a revert would undo too."
        raise Refused("merges_upstream", message, "Land a new commit that corrects it.")
    # Stacked landings come in with one merge, and the others' commits must stay.
    brought = set((await git.text("rev-list", f"{before}..{after}")).split()) - {landing.commit}
    landed = daemon.service(Landings).in_repository(landing.repository, "landed")
    others = [each.commit for each in landed if each.commit in brought]
    if is_own_move and not others:
        return tip, before, after
    return tip, await git.text("merge-base", landing.commit, before, *others), landing.commit
