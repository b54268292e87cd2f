"""`spawn`: starting one agent, or the team."""

import shlex
from pathlib import Path
from typing import Annotated

import trio
from pydantic import AfterValidator, Field

from rhizod.base import names
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents import person, roster
from rhizod.core.agents.caller import RESERVED_NAMES, Caller
from rhizod.core.agents.lifecycle import MAX_TAGS
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.config.team import UNATTENDED, Context, Engine, Member, Option
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.live import Sessions
from rhizod.work.spawning import (
    environment,
    failed_starts,
    first_prompts,
    folders,
    outages,
    prompts,
    sandboxed_start,
    window_commands,
)
from rhizod.work.spawning.first_prompts import FirstPrompt
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.launch import control_window
from rhizod.work.spawning.records import Spawned, Spawns, Started
from rhizod.work.tasks import claims
from rhizod.work.tasks.records import TaskId
from rhizod.work.workspace.records import WorktreeRecords
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree

_OF_ANY_HARNESS = {"tags", "context", "network"}


def _fits_a_command_line(text: str) -> str:
    if "\0" in text or len(text.encode()) > prompts.MAX_TEXT_BYTES:
        raise ValueError(f"takes at most {prompts.MAX_TEXT_BYTES} bytes, and no NUL")
    return text


class StartTimeoutParams(Params):
    timeout: float | None = Field(None, ge=0, description="Seconds for the harness to start.")


class SpawnAgentParams(StartTimeoutParams):
    name: str
    harness: str | None = Field(None, max_length=64, description="Unset means as in `team`.")
    task: TaskId | None = None
    prompt: Annotated[str, Field(pattern=r"\S"), AfterValidator(_fits_a_command_line)] | None = None
    model: Option | None = None
    mode: Option | None = None
    tags: list[str] = Field([], max_length=MAX_TAGS)
    context: Context | None = Field(None, description="`keep` has tasks share a conversation.")
    network: bool | None = Field(None, description="An unattended agent's commands may use it.")
    here: bool = Field(False, description="In the caller's folder, with no worktree.")


@method("spawn.start", waits=True)
async def spawn(caller: Caller, params: SpawnAgentParams) -> Started:
    """Start a harness in a window and a worktree of its own, in the caller's environment.

    A name that was spawned before goes on with its conversation, worktree and settings.
    """
    project, spawns = await caller.project(), caller.daemon.service(Spawns)
    if (name := project.normalise(params.name, "agent")) in (*RESERVED_NAMES, names.HUMAN):
        raise Invalid("invalid_name", f"The name '{name}' is reserved.", "Choose another.")
    if params.task and params.prompt:
        raise Invalid("invalid_params", "It takes a task or a prompt.", "Give only one of them.")
    async with spawns.lock(agent := Agent(project, name)):
        await failed_starts.recover(caller.daemon, agent)
        earlier = spawns.get(agent)
        is_repeat = earlier and earlier.is_running and earlier.request_id == params.request_id
        if earlier and earlier.started and is_repeat:
            return earlier.started
        if earlier and await _has_ended_unnoticed(caller.daemon, agent, earlier):
            await outages.note(caller.daemon, agent)
            earlier = spawns.get(agent)
        if await _is_alive(agent):
            hint = f"Choose another name, or see it with `rhizoctl attach {shlex.quote(name)}`."
            raise Refused("name_taken", f"An agent named '{name}' is running.", hint)
        if earlier:  # the new record would lose track of this window
            await window_commands.close(earlier.window)
        return await _SpawnAttempt(caller, agent, params, earlier).run()


async def _has_ended_unnoticed(daemon: Daemon, agent: Agent, record: Spawned) -> bool:
    """Whether an agent that should be running has an outage that the reconciler has yet to note."""
    if not record.should_run or record.outage:
        return False
    daemon.service(Sessions).restore(agent.project)
    return not (window_commands.has_harness(daemon, record) and await _is_alive(agent))


async def _is_alive(agent: Agent) -> bool:
    return bool((entry := await roster.entry_of(agent)) and entry.alive)


class _SpawnAttempt:
    """One run of `spawn.start`: prepares the worktree and starts the harness, or undoes it all."""

    def __init__(
        self, caller: Caller, agent: Agent, params: SpawnAgentParams, earlier: Spawned | None
    ) -> None:
        self._caller, self._agent, self._params, self._earlier = caller, agent, params, earlier
        self._daemon, self._spawns = caller.daemon, caller.daemon.service(Spawns)
        self._trusted = self._daemon.service(TrustedSettingsStore).of(caller.repository)
        self._is_outside_sessions = person.is_outside_sessions(caller)

    async def run(self) -> Started:
        daemon, agent, params = self._daemon, self._agent, self._params
        env = await environment.for_agent_of(self._caller)
        checkout = self._caller.folder_context.checkout
        team = self._trusted or (
            await TrustedSettings.read(checkout, {}, env) if checkout else None
        )
        if team and not params.here:
            team = await team.for_caller(self._caller)
            await team.git().require_version()
            await self._follow_move(team)
        record = self._record(team, can_reuse_folder=await self._last_folder_is_in(team))
        runnable = await InstalledHarness.find(
            daemon, record.engine, env, self._caller.cwd or Path("/")
        )
        await sandboxed_start.require_possible(daemon, runnable, record)
        if params.task:
            await claims.require_claimable(daemon, agent, params.task)
        self._require_free_folder(record)
        self._require_capacity()
        self._spawns.table[agent.key], is_unused = record, True
        try:
            with self._caller.following(agent.key, record.folder, label=agent.name):
                async with control_window(daemon, agent, env) as controller:
                    if team and record.has_own_worktree:
                        with daemon.progress.step(record.folder, "Preparing its worktree"):
                            await self._prepare_worktree(team, record, env)
                    first = await self._first_prompt(record, runnable)
                    try:
                        started = await controller.run(
                            runnable, first.text, first.resume, params.timeout
                        )
                    finally:
                        is_unused = not controller.awaited_session.has_started_turn
                    self._spawns.update(agent, started=started, is_new=False, earlier=None)
        except BaseException:
            if not daemon.stopping.is_set():  # otherwise the next daemon recovers the start
                with trio.CancelScope(shield=True):
                    await failed_starts.undo(daemon, agent, is_unused=is_unused)
            raise
        return started

    @property
    def _resumes_in_place(self) -> bool:
        """Whether the agent was cut off in a folder that is no worktree of Rhizo's."""
        earlier = self._earlier
        return bool(earlier and earlier.outage and not earlier.has_own_worktree)

    async def _follow_move(self, team: TrustedSettings) -> None:
        """Update the previous record if the person has moved its worktree."""
        known = self._earlier and self._daemon.service(WorktreeRecords).at(self._earlier.folder)
        if known and known.repository == team.repository:
            await self._spawns.follow_move(Worktree(self._daemon, team, known))
            self._earlier = self._spawns.get(self._agent)

    async def _last_folder_is_in(self, team: TrustedSettings | None) -> bool:
        """Whether the agent last ran in a worktree of this repository."""
        if not (team and (earlier := self._earlier)):
            return False
        if earlier.folder.is_relative_to(team.checkout):
            return True
        return any(map(earlier.folder.is_relative_to, await team.checkouts()))

    def _record(self, team: TrustedSettings | None, *, can_reuse_folder: bool) -> Spawned:
        """Choose the agent's folder and engine, and return its new record, not yet stored."""
        params, earlier, project = self._params, self._earlier, self._agent.project
        member = self._member()
        if earlier and not params.here and (can_reuse_folder or self._resumes_in_place):
            folder, is_own = earlier.folder, earlier.has_own_worktree
        elif params.here and self._caller.cwd:
            folder, is_own = self._caller.cwd, False
        elif team:
            folder, is_own = folders.folder_for(team, self._agent.name), True
        else:
            hint = "Run it in one, or give --here to start the agent in this folder."
            raise Refused("no_repository", "A worktree needs a git repository.", hint)
        return Spawned(
            project_key=project.key,
            name=self._agent.name,
            engine=Engine(harness=member.harness, model=member.model, mode=member.mode),
            tags=[project.normalise(tag, "tag") for tag in member.tags],
            context=member.context,
            network=member.network,
            folder=folder,
            has_own_worktree=is_own,
            started_by=self._caller.session,
            request_id=params.request_id,
            earlier=earlier,
            conversations=earlier.conversations if earlier and earlier.folder == folder else {},
            was_handed_off=bool(
                earlier and earlier.was_handed_off and earlier.engine.harness == member.harness
            ),
        )

    def _member(self) -> Member:
        """Return the agent's settings: the params, over its `team` entry or else its last start.

        A caller inside a session may use only a `team` entry, unchanged.
        """
        params, name, earlier = self._params, self._agent.name, self._earlier
        given = params.model_dump(
            include={"harness", "model", "mode", "tags", "context", "network"},
            exclude_defaults=True,
        )
        known = members_of(self._trusted).get(name)
        if not self._is_outside_sessions:
            if not known or params.here or known.model_copy(update=given) != known:
                raise Refused(
                    "not_in_team",
                    "An agent may spawn only a member of the trusted `team`, as it is set there.",
                    f"Members: {', '.join(members_of(self._trusted)) or 'none'}. Or ask your user.",
                )
            return known
        bases = [known.model_dump()] if known else []
        bases += (
            [earlier.engine.model_dump() | earlier.model_dump(include=_OF_ANY_HARNESS)]
            if earlier
            else []
        )
        if earlier and earlier.was_handed_off:
            bases.reverse()
        harness = (params.harness or "").lower()
        if not (harness or bases):
            hint = f"Name one, as in `rhizoctl spawn claude {shlex.quote(name)}`."
            raise Invalid("invalid_params", f"No harness is set for '{name}'.", hint)
        # A model or a mode means nothing to another harness.
        general = {key: bases[0][key] for key in _OF_ANY_HARNESS} if bases else {}
        base = next((each for each in bases if harness in ("", each["harness"])), general)
        member = Member.model_validate(base | given)
        if bases and not member.mode and bases[0]["mode"] == UNATTENDED:
            member.mode = UNATTENDED  # which every harness shares, and none may silently lose
        return member

    def _require_free_folder(self, record: Spawned) -> None:
        """Raise if another agent has the worktree, as one that was renamed does."""
        for key, other in self._spawns.table.items() if record.has_own_worktree else ():
            is_there = other.is_running or other.should_run or not other.started
            if is_there and other.folder == record.folder and key != self._agent.key:
                message = f"'{other.name}' works in {record.folder}."
                raise Refused("worktree_taken", message, "Choose another name.")

    def _require_capacity(self) -> None:
        """Raise if `max_spawned` agents are already running or starting.

        Do not await between this check and storing the new record, or concurrent starts could
        exceed the limit.
        """
        settings = self._caller.settings
        if not self._is_outside_sessions and self._trusted:
            settings = self._trusted.settings
        records = self._spawns.table.values()
        count = sum(r.is_running or not (r.window or r.started) for r in records)
        if count >= settings.max_spawned:
            message = (
                f"{count} spawned agents are running, and max_spawned is {settings.max_spawned}."
            )
            raise Refused("too_many_spawned", message, "Stop one, or raise max_spawned.")

    async def _conversation(self, runnable: InstalledHarness, record: Spawned) -> str | None:
        """Return the id of the conversation to resume, or None to begin a new one."""
        if not (earlier := self._earlier):
            return None
        if earlier.folder != record.folder:
            await self._caller.warn(f"It last ran in {earlier.folder}, so it begins afresh.")
            return None
        if not (found := await runnable.conversation_of(self._daemon, self._agent)):
            title = runnable.harness.title
            await self._caller.warn(
                f"{title} does not have the last conversation of '{record.name}'."
            )
        return found

    async def _prepare_worktree(
        self, team: TrustedSettings, record: Spawned, env: dict[str, str]
    ) -> None:
        """Create the agent's worktree if it is missing, and run its setup."""
        daemon, branch = self._daemon, folders.branch_for(record.name)
        async with self._spawns.folder_lock(record.folder):
            worktree = await Worktree.at(daemon, team, record.folder)
            if not await worktree.exists():
                self._spawns.update(self._agent, is_new=True)
                async with daemon.service(Presence).lock(f"worktrees {team.repository}"):
                    await worktree.create(branch)
            elif worktree.record.owner != "agent":
                hint = "Choose another name, or run spawn there with --here."
                raise Refused("worktree_taken", f"Rhizo did not make {record.folder}.", hint)
        for warning in await worktree.prepare():
            await self._caller.warn(warning)
        try:
            await worktree.require_isolated(await worktree.environment(env))
        except Refused as refusal:
            await self._caller.warn(f"{refusal.message} {refusal.hint}")

    async def _first_prompt(self, record: Spawned, runnable: InstalledHarness) -> FirstPrompt:
        """Return how the agent begins. If it is to have a task, claim that for it first."""
        daemon, agent, params, earlier = self._daemon, self._agent, self._params, self._earlier
        is_in_place = bool(earlier and earlier.folder == record.folder)
        if params.task:
            first = await first_prompts.with_task(daemon, agent, record, runnable, params.task)
            return first if is_in_place else FirstPrompt(first.text)
        if earlier and earlier.outage and is_in_place and not params.prompt:
            cut_off = record.model_copy(update={"ended_in_turn": earlier.ended_in_turn})
            return await first_prompts.after_outage(daemon, agent, cut_off, runnable)
        prompt = ""
        if params.prompt and self._is_outside_sessions:
            prompt = prompts.from_user(params.prompt)
        elif params.prompt:
            prompt = prompts.from_agent((await self._caller.agent()).name, params.prompt)
        return FirstPrompt(prompt, await self._conversation(runnable, record))


def members_of(team: TrustedSettings | None) -> dict[str, Member]:
    return (team and team.settings.team) or {}
