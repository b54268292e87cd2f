"""The file guard: no edit under another agent's lock, and a word about files just changed."""

import time
from functools import partial

from rhizoctl.common.text import duration, inert, one_line
from rhizod.base import disk
from rhizod.base.rpc.registry import Model
from rhizod.bus.primitives import file_locks
from rhizod.bus.primitives.lock_paths import Namer, PathContext, Pattern
from rhizod.core.agents.roster import Agent
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.path_variants import meanings
from rhizod.harness.sessions.session import Session

MOST_NAMED = 4
LONGEST_PATH = 120


class Change(Model):
    session: str
    agent: str
    at: float
    told: list[str] = []


class Changes:
    """The last edit of each file, by project and path within any of its worktrees."""

    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("file_changes", Change)
        self._tidied_at = 0.0

    def add(self, key: str, change: Change) -> None:
        self.table[key] = change
        if self._tidied_at < change.at - DAY:
            self._tidied_at = change.at
            for old in [key for key, each in self.table.items() if each.at < change.at - DAY]:
                del self.table[old]


class Cautions:
    def __init__(self, session: Session) -> None:
        self._was_told = False

    def once(self, trouble: str | None) -> str | None:
        """The trouble, unless it has lasted since the session was last told of it."""
        was_told, self._was_told = self._was_told, bool(trouble)
        return None if was_told else trouble


def path_context(session: Session) -> PathContext:
    """A session may wander out of the worktree that it began in. Its names do not follow."""
    return file_locks.path_context(
        session.daemon, session.agent.project, session.origin, is_at_home=True
    )


async def edited_by(session: Session, event: Event) -> list[Pattern]:
    """Every file that an event's tool may write to."""
    if not (named := event.files):
        return []
    cwd, searches = event.cwd or session.cwd or "/", event.tool in session.harness.searching_tools
    namer = partial(Namer, path_context(session))

    def name() -> list[Pattern]:
        paths = (path for text in named for path in meanings(text, cwd, searches=searches))
        return list(dict.fromkeys(map(namer().file, (p for p in paths if "\0" not in p))))

    return await disk.read(cwd, name)


def shown(text: str) -> str:
    text = inert(one_line(text))
    return text if len(text) <= LONGEST_PATH else f"…{text[-LONGEST_PATH:]}"


async def check(session: Session, event: Event, edited: list[Pattern]) -> Answer:
    stale = session.daemon.service(Homes).why_stale(session.agent.project)
    if found := await file_locks.in_the_way(session.daemon, session.agent, edited):
        return Answer(denial="\n".join(filter(None, [_denial(found), stale and inert(stale)])))
    warning = _warning(session, [each.name for each in edited])
    if edited and (caution := session.service(Cautions).once(stale)):
        warning = f"{warning}\n[RHIZO] {inert(caution)}".lstrip()
    if event.carries:
        return Answer(context=warning)
    if warning and not event.subagent:
        session.notes.append(warning)
    return Answer()


def _denial(found: list[file_locks.Lock]) -> str:
    lines = [f"- {shown(x.path)} is locked by {inert(x.held_as(x.address))}" for x in found]
    ask = found[0].address
    return "\n".join(
        [
            "[RHIZO] This edit was refused, and nothing was changed:",
            *lines[:MOST_NAMED],
            "Do not get around the lock with a shell command. Work on something else, or ask for "
            f"it with Rhizo's `send` tool or `rhizoctl send --to {ask} --subject ...`.",
        ]
    )


def note_changes(session: Session, edited: list[Pattern]) -> None:
    for path in (each.name for each in edited):
        change = Change(session=session.key, agent=session.agent.name, at=time.time())
        session.daemon.service(Changes).add(f"{session.project_key} {path}", change)


def _warning(session: Session, names: list[str]) -> str:
    """What other live agents have just done to these files. Each change is told once."""
    changes, sessions = session.daemon.service(Changes).table, session.daemon.service(Sessions)
    project, lines = session.agent.project, []
    for path in names:
        change = changes.get(key := f"{session.project_key} {path}")
        if not change or session.agent.name in change.told:
            continue
        author = sessions.live.get(change.session) or sessions.of(Agent(project, change.agent))
        age = time.time() - change.at
        if author and author is not session and age < project.settings.recent_edit_window:
            changes[key] = change.model_copy(update={"told": [*change.told, session.agent.name]})
            lines.append(f"- @{author.agent.name} changed {shown(path)} {duration(age)} ago")
    if not lines:
        return ""
    advice = "Read it again before you go on, and agree with them who works on it."
    return "\n".join(["[RHIZO] Another agent is at work here:", *lines[:MOST_NAMED], advice])
