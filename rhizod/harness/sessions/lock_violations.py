"""Detects changes to locked files that the guard never saw: by a command, or after a missed check.

Such a change cannot be prevented, so the session and the lock's holder are told afterwards.
"""

import math
import os
import re
import time
from collections import Counter, deque
from dataclasses import dataclass

import trio

from rhizoctl.common.text import escape_for_prompt
from rhizod.base import disk
from rhizod.base.rpc.errors import RhizoError
from rhizod.bus.leases.lease import Lease, stored
from rhizod.bus.mail import send_methods
from rhizod.bus.primitives import file_locks
from rhizod.bus.primitives.file_locks import Lock
from rhizod.bus.primitives.lock_paths import PathResolver, Pattern, Row
from rhizod.core.agents.roster import Agent
from rhizod.harness.sessions import guard
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.file_times import FileTimes, git_moved_at
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.missed_checks import MissedChecks
from rhizod.harness.sessions.session import Session

_RUNS_COMMANDS = re.compile(r"bash|shell|terminal|command|^exec", re.IGNORECASE)
_ENDS_ALL_TOOLS = ("turn_start", "turn_end", "interrupted", "session_end")
_MISSED = "ran a tool that Rhizo could not check"
CLOCK_TICK = 0.02
"""Seconds by which a file's time may lag behind the clock."""
SCAN_TIMEOUT = 0.3
"""Seconds that a hook waits for a scan. A slower scan goes on, and reports at a later event."""


@dataclass
class WritePeriod:
    """A period in which a session may have written to `path`: a file, or a command's folder."""

    path: str
    start: float
    end: float = math.inf


class Watch:
    """What one session may have written, and the state of the scans for its changes."""

    def __init__(self, session: Session) -> None:
        self.since: float | None = None
        """Changes from this time on have yet to be scanned for. None if no scan is due."""
        self.was_unchecked = False
        self.seen = FileTimes()
        self.scan_lock = trio.StrictFIFOLock()
        self.commands = Counter[bool]()
        """How many shell commands are running, keyed by whether a subagent runs them."""
        self.write_periods = deque[WritePeriod](maxlen=200)
        self.refused = deque[str](maxlen=200)
        """Paths whose edit was denied. Some harnesses report the end of such an edit anyway."""

    def catch_up_on_missed_checks(self, session: Session) -> None:
        """Make the next scan go back to the session's first newly missed check, if any."""
        if missed_at := session.daemon.service(MissedChecks).collect(session):
            self.since, self.was_unchecked = min(missed_at, self.since or math.inf), True

    def may_have_written(self, paths: tuple[str, ...], at: float) -> bool:
        write_periods = (period for period in self.write_periods if period.path in paths)
        return any(period.start - CLOCK_TICK <= at <= period.end for period in write_periods)


async def review(session: Session, event: Event, edited: list[Pattern]) -> None:
    """Before an event is answered, report locked files that changed since the previous event."""
    if event.kind not in ("before_tool", "after_tool", *_ENDS_ALL_TOOLS):
        return
    watch = session.service(Watch)
    watch.catch_up_on_missed_checks(session)
    if event.kind in _ENDS_ALL_TOOLS and not event.subagent:
        watch.commands.clear()
    elif event.kind == "after_tool" and not event.tool:
        del watch.commands[event.subagent]
    elif event.kind == "after_tool" and _RUNS_COMMANDS.search(event.tool):
        watch.commands -= Counter([event.subagent])
    if event.kind != "before_tool" and not watch.commands:
        for period in watch.write_periods:
            period.end = min(period.end, time.time())
    if event.kind == "after_tool":
        made = [p for p in edited if watch.was_unchecked or p.real_path not in watch.refused]
        await _report_violations(
            session,
            await file_locks.conflicting_locks(session.daemon, session.agent, made),
            _MISSED,
        )
    if watch.since is not None:
        await _scan(session, watch)


async def expect(session: Session, event: Event, edited: list[Pattern], verdict: Answer) -> None:
    """Record the guard's verdict on a tool that is about to run, and what the tool may write to."""
    watch, paths = session.service(Watch), {each.real_path for each in edited}
    watch.refused = deque((each for each in watch.refused if each not in paths), maxlen=200)
    if verdict.denial:
        watch.refused += paths
        return
    watch.write_periods += (WritePeriod(path, time.time()) for path in paths)
    if _RUNS_COMMANDS.search(event.tool):
        watch.commands[event.subagent] += 1
        watch.write_periods.append(WritePeriod(session.cwd or "/", time.time()))
        if watch.since is None:
            watch.since = time.time()
            await _scan(session, watch, is_first=True)


async def _scan(session: Session, watch: Watch, *, is_first: bool = False) -> None:
    """Scan locked files in the background, report changes, and wait briefly for the result.

    The scan before a command (`is_first`) only records the files' times.
    """
    since, was_unchecked, done = watch.since or 0, watch.was_unchecked, trio.Event()
    watch.since, watch.was_unchecked = time.time() if watch.commands else None, False

    async def scan() -> None:
        try:
            async with watch.scan_lock:
                watch.seen, changed = await _changes(session, watch.seen, since, was_unchecked)
                if not is_first:
                    await _report_changes(
                        session, changed, _MISSED if was_unchecked else "ran a command"
                    )
        except RhizoError:  # the next scan covers this period too
            watch.since = min(since, watch.since or math.inf)
            watch.was_unchecked |= was_unchecked
            raise
        finally:
            done.set()

    session.daemon.spawn(scan)
    with trio.move_on_after(SCAN_TIMEOUT):
        await done.wait()


async def _changes(
    session: Session, seen: FileTimes, began: float, was_unchecked: bool
) -> tuple[FileTimes, dict[str, float]]:
    """Return the current times of others' locked files, and the times of those that changed."""
    if not (forms := await _others_locks(session)):
        return FileTimes(), {}
    since = began - CLOCK_TICK
    # The previous scan may have run late, after the change.
    settled = since if was_unchecked else began
    before = {path: at for path, at in seen.changed_at.items() if at < settled}
    project, origin = session.agent.project, guard.path_context(session)
    here = file_locks.path_context(session.daemon, project, session.cwd)

    def scan() -> tuple[FileTimes, dict[str, float]]:
        times, namers = FileTimes(), {each.root: each for each in map(PathResolver, (here, origin))}
        for namer in namers.values():
            if namer.here:
                times.add(namer, forms)
        around = (each.here.repository for each in namers.values() if each.here)
        by_git_until = max(map(git_moved_at, around), default=0)
        now = times.changed_at
        changed = {path: at for path, at in now.items() if at >= since and at != before.get(path)}
        removed = (
            path for path in seen.changed_at.keys() - now.keys() if not os.path.lexists(path)
        )
        changed |= {path: _removed_at(path) for path in removed}
        return times, {path: at for path, at in changed.items() if at > by_git_until}

    times, changed = await disk.read(session.cwd or "/", scan)
    return times, {path: at for path, at in changed.items() if at >= since}


def _removed_at(path: str) -> float:
    """Estimate when a file was removed, from the nearest folder above it that still exists."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)  # noqa: PTH120
    return os.lstat(path).st_ctime


async def _others_locks(session: Session) -> list[Row]:
    """Return the stored path patterns of the file locks that other agents hold."""
    own, forms = session.agent, []
    for project in (own.project, *file_locks.projects_with_file_locks(session.daemon, own.project)):
        async for row in stored(project, prefix="file:"):
            lease, is_own_project = Lease.of(project, row), project is own.project
            if lease and not (is_own_project and lease.holder == own.name):
                forms += row["path"].get("places", [])
                if is_own_project:
                    forms.append(row["path"])
    return forms


async def _report_changes(session: Session, changed: dict[str, float], when: str) -> None:
    """Report the changed files that were locked at the time, unless the holder may have changed
    them.
    """
    violated = []
    patterns = await file_locks.named(guard.path_context(session), [*changed])
    paths = {pattern.name: path for pattern, path in zip(patterns, changed, strict=True)}
    for lock in await file_locks.conflicting_locks(session.daemon, session.agent, patterns):
        path = paths[lock.path]
        was_locked = changed[path] >= lock.acquired_at - CLOCK_TICK
        if was_locked and not await _is_holders_work(session, lock, path, changed[path]):
            violated.append(lock)
    await _report_violations(session, violated, when)


async def _report_violations(session: Session, violated: list[Lock], when: str) -> None:
    """Report violated locks, with one report for the files under each lease."""
    by_token: dict[int, list[Lock]] = {}
    for lock in violated:
        by_token.setdefault(lock.fencing_token, []).append(lock)
    for locks in by_token.values():
        await _notify_session_and_holder(session, locks, when)


def _holder(session: Session, lock: Lock) -> Agent:
    return Agent(session.agent.project.sibling(lock.project), lock.holder)


async def _is_holders_work(session: Session, lock: Lock, path: str, at: float) -> bool:
    """Whether the lock's holder may have made the change.

    That is so if the holder was editing the file, or running a command in the file's worktree.
    """
    if not (holder := session.daemon.service(Sessions).of(_holder(session, lock))):
        return False
    folder, watch = holder.cwd or "/", holder.service(Watch)

    def is_in_its_worktree() -> bool:
        namer = PathResolver(file_locks.path_context(session.daemon, holder.agent.project, folder))
        root, place = namer.locate(namer.root), namer.locate(path)
        return place.is_within(root) and root.repository in (None, place.repository)

    return watch.may_have_written((path,), at) or (
        watch.may_have_written((folder,), at) and await disk.read(folder, is_in_its_worktree)
    )


async def _notify_session_and_holder(session: Session, locks: list[Lock], when: str) -> None:
    """Leave a note for the session that may have changed the files, and mail the lock's holder."""
    lock, agent = locks[0], session.agent
    names = ", ".join(guard.shown(each.path) for each in locks[: guard.MAX_LISTED])
    if more := len(locks[guard.MAX_LISTED :]):
        names += f" and {more} more"
    note = (
        f"[RHIZO] {names} changed while you {when}, and {escape_for_prompt(lock.address)} holds "
        f"the lock '{guard.shown(lock.name)}'. They have been told. If you changed it, stop, "
        f"and agree with them what to do: `rhizoctl send --to {lock.address} "
        "--subject TEXT --body TEXT`."
    )
    if note not in session.notes:
        session.notes.append(note)
    holder = _holder(session, lock)
    who = agent.name if lock.address == lock.holder else f"{agent.project.name}/{agent.name}"
    await send_methods.tell(
        session.daemon,
        holder,
        "A file that you have locked was changed",
        f"{names} changed under your lock '{lock.name}' while {who} {when} in {session.cwd}. "
        f"Unless you changed it, read it again before you go on, and ask {who}.",
        about=f"breach {lock.fencing_token} {session.key} {names}",
    )
