"""The file guard: refuses edits under another agent's lock, and warns of recent edits by others."""

import time
from functools import partial

from rhizoctl.common.text import duration, escape_for_prompt, one_line
from rhizod.base import disk
from rhizod.base.rpc.registry import Model
from rhizod.bus.primitives import file_locks
from rhizod.bus.primitives.lock_paths import PathContext, PathResolver, Pattern
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.path_variants import candidate_paths
from rhizod.harness.sessions.session import Session

MAX_LISTED = 4
LONGEST_PATH = 120


class FileEdit(Model):
    """The last edit of one file. `told` lists the agents that have been warned about that edit."""

    session: str
    agent: str
    at: float
    told: list[str] = []


class RecentEdits:
    """The last edit of each file, keyed by project and by path relative to the worktree."""

    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("file_changes", FileEdit)
        self._pruned_at = 0.0

    def add(self, key: str, change: FileEdit) -> None:
        self.table[key] = change
        if self._pruned_at < change.at - DAY:
            self._pruned_at = change.at
            for old in [key for key, each in self.table.items() if each.at < change.at - DAY]:
                del self.table[old]


class StaleLocksWarning:
    """Remembers whether a session was warned that this host's copy of the locks may be stale."""

    def __init__(self, session: Session) -> None:
        self._was_told = False

    def once(self, trouble: str | None) -> str | None:
        """Return `trouble` when it first appears, and None for as long as it then lasts."""
        was_told, self._was_told = self._was_told, bool(trouble)
        return None if was_told else trouble


def path_context(session: Session) -> PathContext:
    """Return the context in which a session's paths are turned into lock names.

    The context is that of the folder where the session began, even if the session has since left
    that worktree.
    """
    return file_locks.path_context(
        session.daemon, session.agent.project, session.origin, is_at_home=True
    )


async def edited_by(session: Session, event: Event) -> list[Pattern]:
    """Return every file that an event's tool may write to."""
    if not (named := event.files):
        return []
    cwd, searches = event.cwd or session.cwd or "/", event.tool in session.harness.searching_tools
    namer = partial(PathResolver, path_context(session))

    def name() -> list[Pattern]:
        paths = (path for text in named for path in candidate_paths(text, cwd, searches=searches))
        return list(dict.fromkeys(map(namer().file, (p for p in paths if "\0" not in p))))

    return await disk.read(cwd, name)


def shown(text: str) -> str:
    """Return a path or a lock's name as one short line that is safe to show a model."""
    text = escape_for_prompt(one_line(text))
    return text if len(text) <= LONGEST_PATH else f"…{text[-LONGEST_PATH:]}"


async def check(session: Session, event: Event, edited: list[Pattern]) -> Answer:
    """Deny a tool call if another agent has locked one of its files, or else add any warning."""
    stale = session.daemon.service(Homes).why_stale(session.agent.project)
    if found := await file_locks.conflicting_locks(session.daemon, session.agent, edited):
        return Answer(
            denial="\n".join(
                filter(None, [_denial(session, found), stale and escape_for_prompt(stale)])
            )
        )
    warning = _warning(session, [each.name for each in edited])
    if edited and (caution := session.service(StaleLocksWarning).once(stale)):
        warning = f"{warning}\n[RHIZO] {escape_for_prompt(caution)}".lstrip()
    if event.carries:
        return Answer(context=warning)
    if warning and not event.subagent:
        session.notes.append(warning)
    return Answer()


def _denial(session: Session, found: list[file_locks.Lock]) -> str:
    lines = [
        f"- {shown(x.path)} is locked by {escape_for_prompt(x.held_as(x.address))}" for x in found
    ]
    ask, say = found[0].address, Wording.of(session.daemon, session.agent)
    return "\n".join(
        [
            "[RHIZO] This edit was refused, and nothing was changed:",
            *lines[:MAX_LISTED],
            "Do not get around the lock with a shell command. Work on something else, or ask for "
            + say(f"it with `rhizoctl send --to {ask} --subject TEXT --body TEXT`."),
        ]
    )


def record_edits(session: Session, edited: list[Pattern]) -> None:
    for path in (each.name for each in edited):
        change = FileEdit(session=session.key, agent=session.agent.name, at=time.time())
        session.daemon.service(RecentEdits).add(f"{session.project_key} {path}", change)


def _warning(session: Session, names: list[str]) -> str:
    """Return a warning about other live agents' recent edits to these files, or an empty string.

    Each agent is warned of each edit only once.
    """
    changes, sessions = session.daemon.service(RecentEdits).table, session.daemon.service(Sessions)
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
    return "\n".join(["[RHIZO] Another agent is at work here:", *lines[:MAX_LISTED], advice])
