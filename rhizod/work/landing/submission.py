"""`land`: accepting a worktree's commits into the queue."""

import time

from pydantic import Field

from rhizod.base import git
from rhizod.base.concurrency import gather
from rhizod.base.names import HUMAN
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import method
from rhizod.bus.mail.message import derive_id
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.repositories import Repositories
from rhizod.core.agents.roster import Agent
from rhizod.core.config.files import CONFIG_NAMES
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Project
from rhizod.work.landing import protection, refs, review
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import Landing, Landings, StoredLanding
from rhizod.work.landing.state import OPEN
from rhizod.work.landing.task_updates import report_to_task
from rhizod.work.tasks import board, changes, events
from rhizod.work.tasks.records import TaskId
from rhizod.work.workspace import history, unsaved
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import (
    INIT_HINT,
    TRUST_HINT,
    TrustedSettings,
    TrustedSettingsStore,
)
from rhizod.work.workspace.worktrees import Worktree

MAX_OPEN = 1000


class SubmitLandingParams(AgentParams):
    task: TaskId | None = Field(None, description="The task that is completed when it lands.")
    result: str = Field("", description="The task's outcome in words, if it has one.")
    reviewer: str | None = Field(None, max_length=200, description="A name, `@TAG` or `human`.")


@method("land.submit")
async def submit(caller: Caller, params: SubmitLandingParams) -> Landing:
    """Put the commits of the caller's worktree in the merge queue, and return at once.

    The outcome comes as mail, or from `land.wait`.
    """
    caller.ignore_untrusted_settings()
    daemon, author = caller.daemon, await caller.agent(params.agent)
    if home := daemon.service(Homes).of(author.project):
        raise Refused(
            "home_only",
            f"Landing runs code, so it works only on {home.host}, the project's home.",
            "Push your branch, and run `rhizoctl task complete ID`.",
        )
    landings = daemon.service(Landings)
    landing_id = derive_id("land", author.project.key, params.request_id)[:15]
    if repeated := landings.get(landing_id):
        return repeated.shown()
    if params.result and not params.task:
        raise Invalid("invalid_params", "Only a task has a result.", "Name one with --task.")
    author.project.check_size(params.result, "result")
    team, repository = await _settings_of(caller)
    revision = None
    if params.task:
        _require_own_project(caller, team, author.project)
        found = await board.fetch(daemon, author.project, params.task)
        found.require_completable({"holder": author.name})
        revision = found.task.revision
    team = await team.for_caller(caller)
    worktree = await Worktree.at(daemon, team, repository.worktree)
    results = await gather(
        worktree.git.require_version,
        lambda: _require_committed(worktree),
        lambda: protection.patterns_of(team),
        lambda: _draft(caller, worktree, author, landing_id, params.task),
    )
    protected, (new, changed) = results[-2:]
    draft: StoredLanding = new
    draft.task_revision = revision
    draft.protected = await _protected_files(daemon, team, draft, changed, protected)
    await assign_review(caller, team, author, draft, params.reviewer)
    if params.task and params.result.strip():
        given = events.ResultGiven(author.name, params.result)
        await changes.report(daemon, author.project, params.task, given)
    if duplicate := _find_duplicate(landings, draft):
        return duplicate.shown()
    await enqueue(daemon, team, draft)
    # Now, not in the background, so that a later edit of the task counts as after submission.
    await report_to_task(daemon, author.project, draft)
    _take_over_pull_request(landings, draft)
    await _warn_author(caller, team, author, draft)
    return draft.shown()


async def enqueue(daemon: Daemon, team: TrustedSettings, draft: StoredLanding) -> None:
    """Store a new landing, and wake its queue. `team` has the submitter's git variables."""
    landings = daemon.service(Landings)
    if len(landings.in_repository(draft.repository, *OPEN)) >= MAX_OPEN:
        hint = "`rhizoctl land list` shows what holds them up."
        raise Refused("queue_full", f"{MAX_OPEN} landings are waiting already.", hint)
    trusted = daemon.service(TrustedSettingsStore)[team.repository]
    landings.git_envs[draft.id] = dict(team.git_env.items() - trusted.git_env.items())
    landings.add(draft)
    daemon.service(MergeQueues).of(team.repository).wake()
    await refs.update(team.git(), landings, draft)


async def _settings_of(caller: Caller) -> tuple[TrustedSettings, Repository]:
    """Return the caller's trusted settings and repository, or raise if landing is off there."""
    if not (repository := caller.repository):
        hint = "Run it in the worktree that has your commits."
        raise Refused("no_repository", "This folder is not in a git repository.", hint)
    if not (team := caller.daemon.service(TrustedSettingsStore).of(repository)) or not team.branch:
        raise Refused(
            "landing_off",
            f"Landing is off in {repository.name}: no trusted config sets land.branch.",
            f'{INIT_HINT} Or set land.branch = "main" in .rhizo.toml, and {TRUST_HINT}',
        )
    return team, repository


def _require_own_project(caller: Caller, team: TrustedSettings, project: Project) -> None:
    """Raise if the worktree is not in one of the project's repositories.

    A terminal or session keeps its project when it changes to another repository's folder.
    """
    repositories = caller.daemon.service(Repositories).repositories_of(project)
    if repositories and str(team.repository) not in repositories and not caller.settings.project:
        raise Refused(
            "other_project",
            f"You act in project '{project.name}', and {team.checkout} is not its repository.",
            "Name the task's project with --project, or land without --task.",
        )


async def _require_committed(worktree: Worktree) -> None:
    if operation := await worktree.git.operation():
        message = f"A {operation} is in progress in {worktree.folder}."
        raise Refused("operation_in_progress", message, "Finish or abort it, and land again.")
    changed = await worktree.uncommitted()
    if changed and worktree.folder == worktree.team.checkout:
        # The person's config takes effect by being trusted, and need never be committed.
        configs = await worktree.git.fields("ls-files", "-z", "--others", "--", *CONFIG_NAMES)
        changed = [name for name in changed if name not in configs]
    if changed:
        hint = "Commit, remove or ignore them, and land again."
        raise Refused("uncommitted_changes", unsaved.not_committed(worktree.folder, changed), hint)


async def _draft(
    caller: Caller, worktree: Worktree, author: Agent, landing_id: str, task: str | None
) -> tuple[StoredLanding, list[str]]:
    """Return an unsaved landing for the worktree's HEAD, and the files that it changes.

    Raise if there is nothing to land.
    """
    team, root, own = worktree.team, worktree.folder, worktree.git
    assert team.branch
    read_head = (
        "rev-list",
        "-1",
        "--ignore-missing",
        "--no-commit-header",
        "--format=%H %s",
        "HEAD",
        "--",
    )
    head, source, tip = await gather(lambda: own.text(*read_head), own.branch, worktree.trunk.tip)
    commit, _, subject = head.partition(" ")
    tip = tip or (commit and await worktree.trunk.ensure_branch(root))
    if commit:
        await worktree.export(commit)
    repository = team.git()  # a private one could misreport what its commits change
    if not commit or (base := await repository.ask("merge-base", tip, commit)) == commit:
        message = f"{root} has no commits that {team.branch} lacks."
        hint = "Commit on a branch of your own. `rhizoctl land list` shows what has landed."
        raise Refused("nothing_to_land", message, hint)
    # Unrelated histories have no base.
    base = await worktree.trunk.with_upstream(base, commit) if base else tip
    changed = await repository.changed(base, commit)
    if task and not changed:
        raise Refused(
            "nothing_to_land",
            f"These commits change no file, so they cannot complete task '{task}'.",
            f"Commit the work. If none is needed, run `rhizoctl task complete {task}`.",
        )
    draft = StoredLanding(
        id=landing_id,
        agent=author.name,
        state="queued",
        commit=commit,
        subject=git.readable(subject[:200]),
        branch=team.branch,
        project=author.project.name,
        worktree=root,
        created_at=time.time(),
        changed_at=time.time(),
        project_key=author.project.key,
        repository=team.repository,
        source=git.readable(source or ""),
        task=task,
        submitted_on=tip,
        session=caller.session,
    )
    return draft, changed


async def _protected_files(
    daemon: Daemon,
    team: TrustedSettings,
    draft: StoredLanding,
    changed: list[str],
    patterns: list[str],
) -> list[str]:
    """Return the protected files among `changed`, less those of commits that will not land."""
    if not (found := await protection.among(changed, patterns)):
        return []
    work = await Trunk(daemon, team).work_in(draft.commit, draft.submitted_on)
    if not work.left_out:
        return found
    return await protection.among(await history.files_changed_by(team.git(), work.own), patterns)


async def assign_review(
    caller: Caller, team: TrustedSettings, author: Agent, draft: StoredLanding, asked: str | None
) -> None:
    """Give the draft a reviewer if the settings, the author or an unapproved landing require one.

    The person is asked at once, before any of the code runs. An agent is asked after the gate.
    """
    daemon, configured = caller.daemon, team.settings.land_review
    if draft.protected:
        configured, asked = HUMAN, None
        await caller.warn(f"It changes files in land.protect: {git.listed(draft.protected)}.")
    if asked and isinstance(configured, str):
        if asked != configured:
            await caller.warn(f"land.review names {configured}, so {asked} is not asked.")
    elif asked:
        await review.require_valid_reviewer(author, asked)
    wanted = configured if isinstance(configured, str) else asked or configured
    earlier = review.earlier_approval(daemon, draft)
    if earlier and review.would_accept(earlier, asked, configured):
        draft.reviewer, draft.decided_by = earlier.reviewer, earlier.decided_by
        draft.approved_at = earlier.approved_at
        wanted = False
    if wanted:
        draft.reviewer = await review.choose(daemon, author, wanted)
        draft.reviewers = wanted if wanted is True or wanted.startswith("@") else False
    is_for_person = draft.awaits_review and draft.reviewer == HUMAN
    if not is_for_person and (other := await _unapproved_work_in(caller, team, draft)):
        draft.reviewer, draft.reviewers = review.reviewer_after(other, author.name), False
        draft.approved_at = draft.decided_by = None
    if draft.awaits_review:
        draft.fingerprint = (await review.fingerprint_of(daemon, team, draft)).sample()
        if draft.reviewer == HUMAN or not team.gate:
            draft.state = "in_review"


async def _unapproved_work_in(
    caller: Caller, team: TrustedSettings, draft: StoredLanding
) -> StoredLanding | None:
    """Return an unapproved landing whose review the draft inherits, and tell the author why."""
    daemon = caller.daemon
    if other := await review.unapproved_landing_in(daemon, team, draft, draft.submitted_on):
        why = "was rejected" if other.state == "rejected" else "is yet to be reviewed"
        await caller.warn(f"It has commits of {other.id}, which {why}, so it needs review too.")
    elif not draft.reviewer and (
        other := await review.unapproved_landing_redone_by(daemon, team, draft)
    ):
        await caller.warn(f"It redoes {other.id}, which was not approved, so it needs review too.")
        if other.is_open:
            await caller.warn(f"To withdraw that one, run `rhizoctl land cancel {other.id}`.")
    return other


def _take_over_pull_request(landings: Landings, new: StoredLanding) -> None:
    """Withdraw the task's landing from its pull request, so that it goes back if `new` fails."""
    for earlier in landings.in_repository(new.repository, "in_review"):
        is_same_task = new.task and (earlier.project_key, earlier.task) == (
            new.project_key,
            new.task,
        )
        if is_same_task and earlier.url and earlier.id != new.id:
            landings.replace(earlier, new)


def _find_duplicate(landings: Landings, draft: StoredLanding) -> StoredLanding | None:
    """Return the open landing that the draft duplicates, if any.

    Raise if the commit is waiting with another author, task or review.
    """
    waiting = landings.in_repository(draft.repository, *OPEN)
    if not (duplicate := next((each for each in waiting if each.commit == draft.commit), None)):
        return None
    adds_review = draft.awaits_review and not duplicate.reviewer
    if duplicate.agent == draft.agent and draft.task in (None, duplicate.task) and not adds_review:
        return duplicate
    raise Refused(
        "already_submitted",
        f"That commit is waiting already, as {duplicate.id} of '{duplicate.agent}'.",
        f"To submit it on other terms, first run `rhizoctl land cancel {duplicate.id}`.",
    )


async def _warn_author(
    caller: Caller, team: TrustedSettings, author: Agent, landing: StoredLanding
) -> None:
    """Warn the author of a missing gate, of untrusted config changes, and of a forgotten --task."""
    if not team.gate:
        await caller.warn("There is no gate, so nothing is checked. Set gate.command to have one.")
    if await team.is_contradicted_by(landing.worktree):
        await caller.warn(
            "This worktree's config differs from what your user trusted. The trusted values apply."
        )
    if not landing.task and (held := await board.lease_of(author)):
        await caller.warn(f"Without --task, this landing does not complete task '{held.name}'.")
