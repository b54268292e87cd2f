"""A spawned agent that has ended by itself: recording why, starting it again, and its items."""

import time

from rhizoctl.common import process_markers
from rhizod.base.rpc.errors import RhizoError
from rhizod.core.agents import attention, roster
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.activity.redaction import redact
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.dispatch import board_changes
from rhizod.work.spawning import first_prompts, member_state, window_commands
from rhizod.work.spawning.environment import Environments
from rhizod.work.spawning.first_prompts import FirstPrompt
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.launch import control_window
from rhizod.work.spawning.member_state import CRASHES_BEFORE_ITEM
from rhizod.work.spawning.records import Outage, Spawned, Spawns, Window
from rhizod.work.spawning.tmux import Tmux
from rhizod.work.spawning.window_commands import LauncherChannels
from rhizod.work.tasks import board, spawned_workers
from rhizod.work.tasks.records import LossReason

SCREEN_LINES = 20


async def note(daemon: Daemon, agent: Agent, failure: str = "") -> None:
    """Record that an agent has ended by itself, and end what it left. Hold the agent's lock.

    `failure` says why it did not start, if it did not.
    """
    spawns, now = daemon.service(Spawns), time.time()
    record = spawns.find(agent)
    screen = failure or await _last_screen(daemon, record)
    if not record.is_running:
        await window_commands.close(record.window)
    if _has_moved_elsewhere(daemon, agent, record):
        await _give_up(daemon, agent)
        return
    reason: LossReason = "rebooted"
    crashes = record.crashes
    if await daemon.service(Environments).of(record.window):
        crashes = member_state.crashes_with(record, now)
        reason = "crashing" if len(crashes) >= CRASHES_BEFORE_ITEM else "crashed"
    if record.is_running:
        async with control_window(daemon, agent) as controller:
            await controller.end_programs()
    task_id = lease.name if (lease := await board.lease_of(agent)) else record.last_task
    found = await board.read(daemon, agent.project, task_id) if task_id else None
    if found:
        await board_changes.report_loss(daemon, agent, found.task.id, reason)
    if session := daemon.service(Sessions).of(agent):
        await daemon.service(Sessions).end(session)
    if found and found.task.is_open and found.task.worker == agent.name:
        spawns.update(agent, ended_in_turn=False)  # that turn goes on only with its task
    outage = Outage(reason=reason, since=now)
    spawns.update(
        agent, outage=outage, crashes=crashes, last_screen=redact(screen), is_restarting=False
    )
    attention.changed(agent.project)


async def note_failed_start(daemon: Daemon, agent: Agent, error: RhizoError) -> None:
    if not daemon.stopping.is_set():  # otherwise the next daemon finds the start unfinished
        await note(daemon, agent, f"{error.message}\n{error.hint}")


async def restart(daemon: Daemon, agent: Agent) -> None:
    """Start an agent again after an outage, with its task and conversation. Hold its lock."""
    if (entry := await roster.entry_of(agent)) and entry.alive:
        await _give_up(daemon, agent)
        return
    record = daemon.service(Spawns).update(agent, is_restarting=True)
    env = await daemon.service(Environments).of(record.window)
    assert env
    try:
        installed = await InstalledHarness.find(daemon, record.engine, env, record.folder)
        async with control_window(daemon, agent, env) as controller:
            # Its task or its conversation may be what makes it crash.
            is_suspect = member_state.keeps_crashing(record, time.time())
            first = FirstPrompt()
            if not is_suspect:
                first = await first_prompts.after_outage(daemon, agent, record, installed)
            await controller.restart(installed, first.text, first.resume)
    except RhizoError as error:
        await note_failed_start(daemon, agent, error)


async def _last_screen(daemon: Daemon, record: Spawned) -> str:
    if not (record.window and record.is_running):
        return "Its tmux window was closed."
    lines = (await daemon.service(Tmux).screen(record.window)).splitlines()[-SCREEN_LINES:]
    code = daemon.service(LauncherChannels).unoccupied.get(record.window.id)
    ending = f"signal {-code}" if code and code < 0 else f"exit code {code}"
    return "\n".join(
        [
            "Its last screen:" if code is None else f"It ended with {ending}. Its last screen:",
            *lines,
        ]
    )


def _has_moved_elsewhere(daemon: Daemon, agent: Agent, record: Spawned) -> bool:
    """Whether the agent's name now belongs to a harness that runs outside its window."""
    running = _harness_processes(daemon, agent, record)
    return any(record.window and not record.window.runs(each) for each in running)


def _harness_processes(daemon: Daemon, agent: Agent, record: Spawned) -> list[Process]:
    """Return the live processes of the agent's session that show it to have a harness.

    Its window's launcher does not, and nor does an orphan of a harness that ran there. OpenCode's
    server goes on reporting for a moment after a crash.
    """
    session, window = daemon.service(Sessions).of(agent), record.window
    members = [each.process for each in session.processes.members] if session else []
    if window:
        members = [e for e in members if e != window.launcher and not _is_orphan_of(window, e)]
    return [each for each in members if each.is_alive]


def _is_orphan_of(window: Window, process: Process) -> bool:
    return process_markers.of(process.pid) == window.id and not window.runs(process)


async def _give_up(daemon: Daemon, agent: Agent) -> None:
    """Leave an agent to the person, who has started it by hand."""
    spawns = daemon.service(Spawns)
    record = spawns.update(agent, should_run=False, is_restarting=False, outage=None, crashes=[])
    await window_commands.close(record.window)


@observes
def note_unfinished_turn(session: Session, event: Event) -> None:
    spawns = session.daemon.service(Spawns)
    if event.kind == "session_end" and not event.subagent and spawns.get(session.agent):
        spawns.update(session.agent, ended_in_turn=session.state.busy)


@spawned_workers.reserved_tasks.provide
def reserved_tasks(daemon: Daemon, project: Project) -> set[str]:
    reserved = set()
    for each in daemon.service(Spawns).within(project):
        agent = Agent(project, each.name)
        record = each.earlier or each  # while `spawn` is starting it
        if record.should_run and record.last_task and not _harness_processes(daemon, agent, each):
            is_due_back = not record.outage or record.outage.reason == "crashed"
            if is_due_back or each.earlier:
                reserved.add(record.last_task)
    return reserved


@lists_items
async def list_outages(daemon: Daemon, project: Project) -> list[Item]:
    """List the agents that keep crashing, and those that wait for `spawn --team`."""
    items, rebooted = [], dict[str, float]()
    for record in daemon.service(Spawns).within(project):
        name, crashes = record.name, record.crashes
        if record.outage and not await daemon.service(Environments).of(record.window):
            rebooted[name] = record.outage.since
        elif member_state.keeps_crashing(record, time.time()):
            text = (
                f"It has crashed {len(crashes)} times in a row, and is started again after longer "
                f"and longer pauses. `rhizoctl spawn {name}` tries now. {record.last_screen}"
            )
            since = crashes[CRASHES_BEFORE_ITEM - 1]
            items.append(Item(project, "stalled", f"{name} crashes {since}", name, text, since))
    if rebooted:
        text = (
            f"Not running since a reboot, or since the daemon and tmux both ended: "
            f"{', '.join(rebooted)}. Run `rhizoctl spawn --team` to resume their work."
        )
        since = min(rebooted.values())
        items.append(Item(project, "stalled", f"rebooted {since}", None, text, since))
    return items
