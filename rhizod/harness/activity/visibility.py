"""Private sessions, and which sessions each viewer may see."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from rhizod.base.extension import ExtensionPoint
from rhizod.base.names import Address
from rhizod.base.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent, Entry
from rhizod.core.config.settings import Settings
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.activity import session_lookup
from rhizod.harness.activity.catalog import Warn
from rhizod.harness.activity.session_lookup import KnownSession
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.session import Session, observes

Visibility = Literal["public", "private"]
Listener = Callable[[Daemon, str], None]


on_withdrawal = ExtensionPoint[Listener]()
"""Listeners are called with a session's key when the session turns private."""
on_disclosure = ExtensionPoint[Listener]()
"""Listeners are called with a session's key when a private session turns public."""


class PrivacyRecord(Model):
    since: float


class Privacy:
    """The set of private sessions, by key. `withdraw` adds one, and `disclose` removes one."""

    def __init__(self, daemon: Daemon) -> None:
        self.sessions = daemon.database.table("private_sessions", PrivacyRecord)
        self._daemon = daemon

    def withdraw(self, key: str) -> None:
        self.sessions[key] = PrivacyRecord(since=time.time())
        for listener in on_withdrawal:
            listener(self._daemon, key)

    def disclose(self, key: str) -> None:
        if self.sessions.pop(key, None):
            for listener in on_disclosure:
                listener(self._daemon, key)


@observes
def inherit_privacy(session: Session, event: Event) -> None:
    """Make a private session's successor private too, so that `/clear` does not undo privacy."""
    privacy = session.daemon.service(Privacy)
    has_left = event.kind == "session_end" and session.key in privacy.sessions
    if has_left and (key := session_lookup.successor(session.daemon, session.key)):
        privacy.withdraw(key)


def hides(daemon: Daemon, agent: Agent) -> bool:
    """Whether an agent's current session, or else its last session, is private."""
    if not (private := daemon.service(Privacy).sessions):
        return False
    if local_agent := daemon.service(Presence).local_agent(agent):
        return local_agent.session in private
    former = (
        k for k in session_lookup.by_name(daemon, agent.name) if k.project == agent.project.name
    )
    return next((known.key in private for known in former), False)


async def hidden_among(daemon: Daemon, project: Project, names: Iterable[str]) -> set[str]:
    """Return the names that are a private session's, or were before it was renamed."""
    hidden = set()
    for name in set(names) if daemon.service(Privacy).sessions else ():
        entry = await session_lookup.after_renames(agent := Agent(project, name))
        if hides(daemon, entry.agent if entry else agent):
            hidden.add(name)
    return hidden


def peers_may_see(daemon: Daemon, entry: Entry) -> bool:
    """Whether paired hosts may see an agent: it must run on this host, and not be private.

    A shared Redis also lists the agents of third hosts, which never agreed to our pairings.
    """
    project = entry.agent.project
    is_ours = project.server.private or entry.card.host == project.settings.hostname
    return bool(is_ours and not hides(daemon, entry.agent))


@dataclass(frozen=True)
class Viewer:
    """Whoever asks about sessions: a caller on this host, or a paired host."""

    daemon: Daemon
    settings: Settings
    is_peer: bool = False
    projects: frozenset[str] | None = None
    """The only projects that the viewer may see, or None for all."""
    warn: Warn | None = None

    @classmethod
    def of(cls, caller: Caller) -> "Viewer":
        return cls(caller.daemon, caller.settings, warn=caller.warn)

    def __post_init__(self) -> None:
        self.daemon.service(Privacy)  # `sees` runs in threads, where no table can be opened

    def may_enter(self, project: str) -> bool:
        return self.projects is None or project in self.projects

    def sees(self, known: KnownSession) -> bool:
        return (
            self.may_enter(known.project) and known.key not in self.daemon.service(Privacy).sessions
        )

    def unknown(self, address: Address) -> Refused:
        names = (
            []
            if self.is_peer
            else [each.name for each in session_lookup.live(self.daemon).values()]
        )
        hint = f"{did_you_mean(address.name, names)}`rhizoctl sessions` lists them."
        return Refused("unknown_session", f"No session is known as '{address}'.", hint)

    def private_error(self, address: Address) -> Refused:
        """Return the error for a private session. A peer is told that it does not exist."""
        if self.is_peer:
            return self.unknown(address)
        hint = f"`rhizoctl session visibility {address} public` shows it again."
        return Refused("session_private", f"'{address}' is private.", hint)


async def locate(viewer: Viewer, address: Address, home: str) -> KnownSession:
    """Return the session that an id or a name means. A bare name is tried in `home` first."""
    found = session_lookup.by_name(viewer.daemon, address.name)
    if not found and (known := await session_lookup.by_id(viewer.daemon, address.name)):
        found = [known]
    found = [
        k for k in found if address.project in (None, k.project) and viewer.may_enter(k.project)
    ]
    latest = {known.project: known for known in reversed(found)}
    if viewer.is_peer:
        latest = {project: known for project, known in latest.items() if viewer.sees(known)}
    if not latest:
        raise viewer.unknown(address)
    if home not in latest and len(latest) > 1:
        raise ambiguous(address, (f"{project}/{address.name}" for project in latest))
    return latest.get(home) or latest.popitem()[1]


def ambiguous(address: Address, meanings: Iterable[str]) -> Refused:
    cause = f"'{address}' could mean any of: {', '.join(sorted(meanings))}."
    return Refused("ambiguous_recipient", cause, "Write the address as project/name.")


class SetVisibilityParams(Params):
    session: str | None = Field(None, description="An id or a name. Unset means the caller's own.")
    visibility: Visibility | None = Field(None, description="Unset changes nothing.")


class VisibilityResult(Model):
    session: str
    visibility: Visibility


@method("session.visibility", ordered=True)
async def set_visibility(caller: Caller, params: SetVisibilityParams) -> VisibilityResult:
    """Hide a session from following, history and paired hosts, or show it again."""
    privacy, key = caller.daemon.service(Privacy), caller.session
    if params.session:
        address = Address.parse(params.session)
        if address.host:
            hint = "Run the command on that host."
            raise Invalid("invalid_params", "Only its own host can hide a session.", hint)
        key = (await locate(Viewer.of(caller), address, caller.project_name)).key
    if not key:
        hint = "Name one: `rhizoctl session visibility NAME private`."
        raise Invalid("no_session", "This is not run inside a harness session.", hint)
    if params.visibility == "private":
        privacy.withdraw(key)
    elif params.visibility == "public":
        privacy.disclose(key)
    return VisibilityResult(
        session=key, visibility="private" if key in privacy.sessions else "public"
    )
