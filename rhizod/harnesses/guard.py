"""The file guard: no edit under another agent's lock, and a word about files just changed."""

import os
import time
from pathlib import Path

from rhizoctl.text import duration, inert, one_line
from rhizod.agents.roster import Agent
from rhizod.config.settings import DAY
from rhizod.coordination import locks, paths
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses.events import Answer, Event
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.rpc.registry import Model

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


def _files(session: Session, event: Event) -> list[str]:
    """As locks name them. A session may wander out of the worktree that it began in."""
    places = (os.path.realpath(Path(event.cwd or session.cwd or "/", f)) for f in event.files)
    return [paths.in_worktree(Path(session.origin or "/"), place) or place for place in places]


def _shown(text: str) -> str:
    text = inert(one_line(text))
    return text if len(text) <= LONGEST_PATH else f"…{text[-LONGEST_PATH:]}"


async def check(session: Session, event: Event) -> Answer:
    agent, files = session.agent, _files(session, event)
    if found := await locks.in_the_way(agent.project, files, of=agent.name):
        return Answer(denial=_denial(found))
    warning = _warning(session, files)
    if event.carries:
        return Answer(context=warning)
    if warning and not event.subagent:
        session.notes.append(warning)
    return Answer()


def _denial(found: list[locks.Lock]) -> str:
    lines = [f"- {_shown(lock.path)} is locked by {inert(lock.held_by)}" for lock in found]
    return "\n".join(
        [
            "[RHIZO] This edit was refused, and nothing was changed:",
            *lines[:MOST_NAMED],
            "Do not get around the lock with a shell command. Work on something else, or ask for "
            f"it with Rhizo's `send` tool or `rhizoctl send --to {found[0].holder} --subject ...`.",
        ]
    )


def note_changes(session: Session, event: Event) -> None:
    for path in _files(session, event):
        change = Change(session=session.key, agent=session.agent.name, at=time.time())
        session.daemon.part(Changes).add(f"{session.project_key} {path}", change)


def _warning(session: Session, files: list[str]) -> str:
    """What other live agents have just done to these files. Each change is told once."""
    changes, sessions = session.daemon.part(Changes).table, session.daemon.part(Sessions)
    project, lines = session.agent.project, []
    for path in files:
        change = changes.get(key := f"{session.project_key} {path}")
        if not change or session.agent.name in change.told:
            continue
        author = sessions.live.get(change.session) or sessions.of(Agent(project, change.agent))
        age = time.time() - change.at
        if author and author is not session and age < project.settings.recent_edit_window:
            changes[key] = change.model_copy(update={"told": [*change.told, session.agent.name]})
            lines.append(f"- @{author.agent.name} changed {_shown(path)} {duration(age)} ago")
    if not lines:
        return ""
    advice = "Read it again before you go on, and agree with them who works on it."
    return "\n".join(["[RHIZO] Another agent is at work here:", *lines[:MOST_NAMED], advice])
