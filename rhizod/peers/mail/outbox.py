"""The outbox: mail for paired hosts, sealed and stored in the sender's project like any mail."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import StringConstraints, ValidationError

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.message import Message
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Script
from rhizod.peers.transport.hosts import Peer

_ENQUEUE = Script("peers/enqueue")
_ADVANCE = Script("peers/advance")
_LANES = Script("peers/lanes")
_TRACE = Script("peers/trace")

State = Literal["queued", "handed", "rejected", "expired"]
"""`handed` means that the peer has stored the message."""


@dataclass(frozen=True)
class Lane:
    """One project's mail for one name on one peer. A full inbox there holds up no other lane."""

    project: Project
    grant: str
    name: str

    @property
    def route(self) -> str:
        """Identifies this daemon and the pairing, since several daemons may share the store."""
        return f"{self.project.member.daemon}.{self.grant}"

    @property
    def key(self) -> str:
        return f"{self.project.key} {self}"

    def key_of(self, message: Message) -> str:
        return f"{self.key} {message.id} {message.to}"

    def __str__(self) -> str:
        return f"{self.route} {self.name}"


class Outgoing(Model):
    """A message as the outbox stores it, in the field `letter`.

    The grant is sealed with it, so that no change in Redis can send it to another host.
    """

    grant: str
    letter: Message

    @property
    def entry(self) -> str:
        return f"{self.letter.id} {self.letter.to}"

    def sealed(self, project: Project) -> str:
        return project.seal(self, f"outbox/{self.entry}")


@dataclass(frozen=True)
class QueuedMessage:
    """An entry at the front of a lane. `message` is None if it failed verification."""

    sort_key: str
    message: Message | None


class Progress(Model):
    """How far an outgoing message has got. `code` is the error code, if it was refused."""

    state: State
    code: Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,40}$")] | None = None
    queued_at: datetime


async def enqueue(lane: Lane, message: Message, request_id: str) -> tuple[bool, int]:
    """Queue a message. Return whether it is a duplicate, and how many now wait for its host."""
    project = lane.project
    found = await project.run(
        _ENQUEUE,
        request_id,
        route=lane.route,
        name=lane.name,
        id=message.id,
        to=message.to,
        sender=message.sender,
        record=Outgoing(grant=lane.grant, letter=message).sealed(project),
        keep=(message.expires_at - message.sent_at + DAY) * 1000,
        limit=project.settings.max_inbox_messages,
    )
    if found["outcome"] == "full":
        hint = "See `rhizoctl peers list` for why they wait, or raise max_inbox_messages."
        problem = f"The outbox for that host is full: {found['depth']} messages."
        raise Refused("outbox_full", problem, hint)
    if found["outcome"] == "id_taken":
        problem = f"'{message.to}' was sent a message '{message.id}' by another sender."
        raise Refused("id_taken", problem, "Choose another id, or leave it out.")
    return found["outcome"] == "duplicate", found["depth"]


async def advance(
    lane: Lane,
    count: int,
    finished: Sequence[QueuedMessage] = (),
    state: State = "handed",
    code: str | None = None,
) -> list[QueuedMessage]:
    """Take the `finished` messages out of a lane, and return the next `count`.

    Fewer are returned if they are large.
    """
    done = []
    for each in finished:
        done.append({"sort_key": each.sort_key, "state": state} | ({"code": code} if code else {}))
        if each.message:
            stub = Outgoing(grant=lane.grant, letter=each.message.model_copy(update={"body": ""}))
            done[-1]["record"] = stub.sealed(lane.project)
    rows = await lane.project.run(_ADVANCE, lane=str(lane), count=count, done=done)
    return [_queued_message(lane, row) for row in rows]


async def lanes(project: Project) -> dict[Lane, int]:
    """Return the lanes in which this daemon's mail waits, each with its depth."""
    found = {}
    for row in await project.run(_LANES, daemon=project.member.daemon):
        route, _, name = row["lane"].partition(" ")
        found[Lane(project, route.partition(".")[2], name)] = row["depth"]
    return found


async def depth(daemon: Daemon, peer: Peer) -> int:
    """Count the messages that wait for a peer, in all open projects."""
    total = 0
    for project in list(daemon.service(Projects).served.values()):
        with suppress(RhizoError):
            total += sum(
                n for lane, n in (await lanes(project)).items() if lane.grant == peer.grant
            )
    return total


async def trace(project: Project, message_id: str) -> list[tuple[Outgoing, Progress]]:
    found = []
    for row in await project.run(_TRACE, id=message_id):
        if outgoing := _unseal(project, row["entry"], row.get("record")):
            with suppress(ValidationError):
                found.append((outgoing, Progress.model_validate(row)))
    return found


def _queued_message(lane: Lane, row: dict[str, Any]) -> QueuedMessage:
    found = _unseal(lane.project, row["sort_key"].split(" ", 3)[-1], row.get("record"))
    # A message with no body was sent already, and someone else has put it back in the lane.
    is_valid = found and found.grant == lane.grant and found.letter.body
    return QueuedMessage(row["sort_key"], found.letter if found and is_valid else None)


def _unseal(project: Project, entry: str, record: object) -> Outgoing | None:
    return project.unseal(Outgoing, record, f"outbox/{entry}")
