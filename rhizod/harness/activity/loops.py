"""Notices a session that repeats one failing call while no file changes, and tells the person.

Plugins say how each call ended. Claude Code's and Codex's hooks do not, so the end of their
transcripts is read, and no hook waits for that.
"""

import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio

from rhizod.base import children, disk
from rhizod.base.extension import ExtensionPoint
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.activity import transcript
from rhizod.harness.activity.usage import WRITTEN_WITHIN
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session, observes, on_change
from rhizod.harness.sessions.state import LONGEST_TOOL_NAME
from rhizod.harness.sessions.tool_calls import LOOP_FROM, CallPart, Repeats, latest_repeats
from rhizod.harness.sessions.transcripts import Format

LOOK_EVERY = 5
"""Seconds between looks during a turn. A call that the harness rejects runs no hook."""
PAUSE_FACTOR = 5
"""A long loop is slow to read, so each look is followed by a pause this many times as long."""
LONGEST_PAUSE = 5

on_loop = ExtensionPoint[Callable[[Session, Repeats], Awaitable[None]]]()
"""Called each time that a session is found to be in a loop."""


class LoopWatch:
    """Follows the failing calls of one session and its subagents."""

    def __init__(self, session: Session) -> None:
        self.loop = Repeats()
        """Empty unless the session is in a loop."""
        self.noticed_at = 0.0
        self._session = session
        self._reported = defaultdict[str, list[CallPart]](list)
        """By subagent, the failures that a plugin has reported since the last success."""
        self._most_repeats = 0
        """How long the run of failures can be by now. A look is of use only if that is a loop."""
        self._has_subagents = False
        self._is_due = trio.Event()

    def note(self, event: Event) -> None:
        self._has_subagents |= event.subagent
        caller = event.details.get("subagent", "")
        if event.digest and event.failed:
            part = CallPart(tool=event.tool, digest=event.digest, failed=True, at=time.time())
            self._reported[caller].append(part)
        elif event.digest or event.kind in ("turn_end", "interrupted"):
            self._reported.pop(caller, None)
        if event.kind == "after_tool":
            self._most_repeats += 1
            if self._most_repeats >= LOOP_FROM:
                self._is_due.set()

    def look_now(self) -> None:
        self._is_due.set()

    async def run(self) -> None:
        session, pause = self._session, float("inf")
        self.look_now()
        while True:
            with trio.move_on_after(pause):
                await self._is_due.wait()
            was_due, self._is_due = self._is_due.is_set(), trio.Event()
            began = trio.current_time()
            await self._look()
            took = trio.current_time() - began
            for listener in on_loop if self.loop else ():
                await listener(session, self.loop)
            await trio.sleep(min(took * PAUSE_FACTOR, LONGEST_PAUSE))
            # The line of the call that caused this look may not have been written yet.
            pause = WRITTEN_WITHIN if was_due else LOOK_EVERY
            if not (session.state.busy or (was_due and session.state.is_occupied)):
                pause = float("inf")

    async def _look(self) -> None:
        session, repeats, counted = self._session, Repeats(), self._most_repeats
        if session.state.is_occupied:
            repeats = max(await self._runs(), key=len, default=repeats)
        if repeats.is_loop:
            repeats = repeats.after(await _last_change(session))
        self._most_repeats += len(repeats) - counted
        if repeats.is_loop and not self.loop:
            self.noticed_at = time.time()
            attention.changed(session.agent.project)
        self.loop = repeats if repeats.is_loop else Repeats()

    async def _runs(self) -> list[Repeats]:
        """Return the latest run of failures of the main agent, and of each subagent."""
        path, format = self._session.transcript, self._session.harness.transcripts
        since = self._session.state.turn_began_at
        if not (path and format and (calls := format.calls)):
            return [latest_repeats(reversed(each), since) for each in self._reported.values()]

        def read() -> list[Repeats]:
            files = [Path(path)]
            with suppress(OSError):  # a folder was removed while it was being listed
                if self._has_subagents and format.side_files:
                    files += format.side_files.of(Path(path))
            return [latest_repeats(_newest_first(file, calls), since) for file in files]

        return await transcript.in_thread(read)


def _newest_first(path: Path, format: Format) -> Iterator[CallPart]:
    """Yield a transcript's calls, and for every line a part with only its time."""
    with suppress(OSError), transcript.opened(path, format) as file:
        for line in file.backward(file.size):
            if (record := file.record(line)) and (written := transcript.time_of(record)):
                for part in reversed(record.calls or [CallPart()]):
                    yield replace(part, at=written.timestamp())


async def _last_change(session: Session) -> float:
    """Return when a file that git does not ignore last changed. Zero if that is not known.

    `git status` would not give the time, and may run filters that the agent has chosen.
    """
    if not (checkout := await session.checkout()):
        return 0
    root = checkout.repository.worktree
    with suppress(Refused):
        git = Git(root, children.own_environment("XDG_CONFIG_HOME"))
        names = await git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return await disk.read(root, lambda: max((_changed_at(root / n) for n in names), default=0))
    return 0


def _changed_at(path: Path) -> float:
    """Return when a file changed or, if it was removed, when its folder did."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return _changed_at(path.parent)


@runs_with_session
async def watch_for_loops(session: Session) -> None:
    await session.service(LoopWatch).run()


@observes
def note_call(session: Session, event: Event) -> None:
    session.service(LoopWatch).note(event)


@on_change
def follow_turns(session: Session) -> None:
    session.service(LoopWatch).look_now()


def describe(loop: Repeats) -> str:
    """Describe a loop, as the rest of a sentence that begins with the agent."""
    tool = loop.tool[:LONGEST_TOOL_NAME]
    return f"made the same failing {tool} call {len(loop)} times in a row, with no file changed"


@lists_items
async def list_loops(daemon: Daemon, project: Project) -> list[Item]:
    items = []
    for session in daemon.service(Sessions).within(project):
        if (watch := session.service(LoopWatch)).loop and session.state.is_occupied:
            text = f"It has {describe(watch.loop)}. Look at its window, or send it a hint."
            cause = f"{session.key} loop {watch.noticed_at}"
            items.append(
                Item(project, "stalled", cause, session.agent.name, text, watch.noticed_at)
            )
    return items
