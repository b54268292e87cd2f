"""Locked files that changed although no check allowed it: by a command, or after a missed check.

They cannot be stopped, so the session and the lock's holder are told.
"""

import math
import os
import re
import time
from collections import Counter, deque
from dataclasses import dataclass

import trio

from rhizoctl.common.text import inert
from rhizod.base import disk
from rhizod.base.rpc.errors import RhizoError
from rhizod.bus.leases.lease import Lease, stored
from rhizod.bus.mail import send_methods
from rhizod.bus.primitives import file_locks
from rhizod.bus.primitives.file_locks import Lock
from rhizod.bus.primitives.lock_paths import Namer, Pattern, Row
from rhizod.core.agents.roster import Agent
from rhizod.harness.sessions import guard
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.file_times import Survey, git_moved_at
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.missed_checks import MissedChecks
from rhizod.harness.sessions.session import Session

_RUNS_COMMANDS = re.compile(r"bash|shell|terminal|command|^exec", re.IGNORECASE)
_ENDS_ALL_TOOLS = ("turn_start", "turn_end", "interrupted", "session_end")
_MISSED = "ran a tool that Rhizo could not check"
CLOCK_TICK = 0.02
"""Seconds by which a file's time may lag behind the clock."""
LOOK_TIMEOUT = 0.3
"""A hook is waiting. A look that takes longer goes on, and is told at a later step."""


@dataclass
class Span:
    """A time in which a session may have written to a file, or anywhere in a worktree."""

    path: str
    start: float
    end: float = math.inf


class Watch:
    def __init__(self, session: Session) -> None:
        self.since: float | None = None
        """From when changes have yet to be looked for."""
        self.was_unchecked = False
        self.seen = Survey()
        self.looking = trio.StrictFIFOLock()
        self.commands = Counter[bool]()
        """How many are running, by whether a subagent runs them."""
        self.spans = deque[Span](maxlen=200)
        self.refused = deque[str](maxlen=200)
        """Some harnesses report the end of an edit that never began."""

    def catch_up_on_missed_checks(self, session: Session) -> None:
        if missed_at := session.daemon.service(MissedChecks).collect(session):
            self.since, self.was_unchecked = min(missed_at, self.since or math.inf), True

    def may_have_written(self, paths: tuple[str, ...], at: float) -> bool:
        spans = (span for span in self.spans if span.path in paths)
        return any(span.start - CLOCK_TICK <= at <= span.end for span in spans)


async def review(session: Session, event: Event, edited: list[Pattern]) -> None:
    """Before an event is answered, tell of what has changed since the last."""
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
        for span in watch.spans:
            span.end = min(span.end, time.time())
    if event.kind == "after_tool":
        made = [p for p in edited if watch.was_unchecked or p.real_path not in watch.refused]
        await _tell_of(
            session, await file_locks.in_the_way(session.daemon, session.agent, made), _MISSED
        )
    if watch.since is not None:
        await _look(session, watch)


async def expect(session: Session, event: Event, edited: list[Pattern], verdict: Answer) -> None:
    """Note what the guard has made of a tool that is about to run."""
    watch, paths = session.service(Watch), {each.real_path for each in edited}
    watch.refused = deque((each for each in watch.refused if each not in paths), maxlen=200)
    if verdict.denial:
        watch.refused += paths
        return
    watch.spans += (Span(path, time.time()) for path in paths)
    if _RUNS_COMMANDS.search(event.tool):
        watch.commands[event.subagent] += 1
        watch.spans.append(Span(session.cwd or "/", time.time()))
        if watch.since is None:
            watch.since = time.time()
            await _look(session, watch, is_first=True)


async def _look(session: Session, watch: Watch, *, is_first: bool = False) -> None:
    since, was_unchecked, done = watch.since or 0, watch.was_unchecked, trio.Event()
    watch.since, watch.was_unchecked = time.time() if watch.commands else None, False

    async def look() -> None:
        try:
            async with watch.looking:
                watch.seen, changed = await _changes(session, watch.seen, since, was_unchecked)
                if not is_first:
                    await _tell(session, changed, _MISSED if was_unchecked else "ran a command")
        except RhizoError:  # the next step makes up for it
            watch.since = min(since, watch.since or math.inf)
            watch.was_unchecked |= was_unchecked
            raise
        finally:
            done.set()

    session.daemon.spawn(look)
    with trio.move_on_after(LOOK_TIMEOUT):
        await done.wait()


async def _changes(
    session: Session, seen: Survey, began: float, was_unchecked: bool
) -> tuple[Survey, dict[str, float]]:
    """The locked files as they are now, and when those that differ changed."""
    if not (forms := await _others_locks(session)):
        return Survey(), {}
    since = began - CLOCK_TICK
    # The last look may have come late, after the change.
    settled = since if was_unchecked else began
    before = {path: at for path, at in seen.changed_at.items() if at < settled}
    project, origin = session.agent.project, guard.path_context(session)
    here = file_locks.path_context(session.daemon, project, session.cwd)

    def look() -> tuple[Survey, dict[str, float]]:
        survey, namers = Survey(), {each.root: each for each in map(Namer, (here, origin))}
        for namer in namers.values():
            if namer.here:
                survey.add(namer, forms)
        around = (each.here.repository for each in namers.values() if each.here)
        by_git_until = max(map(git_moved_at, around), default=0)
        now = survey.changed_at
        changed = {path: at for path, at in now.items() if at >= since and at != before.get(path)}
        removed = (
            path for path in seen.changed_at.keys() - now.keys() if not os.path.lexists(path)
        )
        changed |= {path: _removed_at(path) for path in removed}
        return survey, {path: at for path, at in changed.items() if at > by_git_until}

    survey, changed = await disk.read(session.cwd or "/", look)
    return survey, {path: at for path, at in changed.items() if at >= since}


def _removed_at(path: str) -> float:
    while not os.path.lexists(path):
        path = os.path.dirname(path)  # noqa: PTH120
    return os.lstat(path).st_ctime


async def _others_locks(session: Session) -> list[Row]:
    own, forms = session.agent, []
    for project in (own.project, *file_locks.lockers(session.daemon, own.project)):
        async for row in stored(project, prefix="file:"):
            lease, is_own_project = Lease.of(project, row), project is own.project
            if lease and not (is_own_project and lease.holder == own.name):
                forms += [*row["path"].get("places", []), *([row["path"]] * is_own_project)]
    return forms


async def _tell(session: Session, changed: dict[str, float], when: str) -> None:
    breached = []
    patterns = await file_locks.named(guard.path_context(session), [*changed])
    paths = {pattern.name: path for pattern, path in zip(patterns, changed, strict=True)}
    for lock in await file_locks.in_the_way(session.daemon, session.agent, patterns):
        path = paths[lock.path]
        was_locked = changed[path] >= lock.acquired_at - CLOCK_TICK
        if was_locked and not await _is_holders_work(session, lock, path, changed[path]):
            breached.append(lock)
    await _tell_of(session, breached, when)


async def _tell_of(session: Session, breached: list[Lock], when: str) -> None:
    by_token: dict[int, list[Lock]] = {}
    for lock in breached:
        by_token.setdefault(lock.fencing_token, []).append(lock)
    for locks in by_token.values():
        await _tell_both(session, locks, when)


def _holder(session: Session, lock: Lock) -> Agent:
    return Agent(session.agent.project.sibling(lock.project), lock.holder)


async def _is_holders_work(session: Session, lock: Lock, path: str, at: float) -> bool:
    """It may be, if the holder was editing that file or running a command in its worktree."""
    if not (holder := session.daemon.service(Sessions).of(_holder(session, lock))):
        return False
    folder, watch = holder.cwd or "/", holder.service(Watch)

    def is_in_its_worktree() -> bool:
        namer = Namer(file_locks.path_context(session.daemon, holder.agent.project, folder))
        root, place = namer.locate(namer.root), namer.locate(path)
        return place.is_within(root) and root.repository in (None, place.repository)

    return watch.may_have_written((path,), at) or (
        watch.may_have_written((folder,), at) and await disk.read(folder, is_in_its_worktree)
    )


async def _tell_both(session: Session, locks: list[Lock], when: str) -> None:
    lock, agent = locks[0], session.agent
    names = ", ".join(guard.shown(each.path) for each in locks[: guard.MOST_NAMED])
    if more := len(locks[guard.MOST_NAMED :]):
        names += f" and {more} more"
    note = (
        f"[RHIZO] {names} changed while you {when}, and {inert(lock.address)} holds the lock "
        f"'{guard.shown(lock.name)}'. They have been told. If you changed it, stop, and agree with "
        f"them what to do: `rhizoctl send --to {lock.address} --subject ...`."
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
