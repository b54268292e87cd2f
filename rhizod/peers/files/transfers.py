"""File offers as both hosts record them, and what a peer may do with one."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import trio
from pydantic import Field, StringConstraints

from rhizod.base.names import Name
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, peer_method
from rhizod.bus.mail import mailbox
from rhizod.bus.mail.message import Message
from rhizod.core.agents.roster import Agent
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.projects import Projects, reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.peers.files import storage
from rhizod.peers.mail.protocol import Addressed
from rhizod.peers.transport.hosts import Peer, on_revocation
from rhizod.peers.transport.peer_context import PeerContext

LIFETIME = DAY
"""Seconds for which an offer is open. Its record is listed for as long again."""
MAX_OPEN = 32
"""The most offers that may be open with one peer, in each direction."""
ENDED_KEPT = 256
PIECE = 512 * 1024

TransferId = Annotated[str, StringConstraints(pattern=r"^file_[0-9a-f]{16}$")]
Direction = Literal["in", "out"]
FinalState = Literal["accepted", "cancelled", "failed"]


class Transfer(Model):
    id: str
    direction: Direction
    state: Literal["offered", "expired"] | FinalState = "offered"
    name: str
    size: int
    sha256: str
    sender: Annotated[str, Field(alias="from")]
    to: str
    project: str = Field(description="That of the agent on this host.")
    expires_at: datetime = Field(
        default_factory=lambda: datetime.fromtimestamp(int(time.time()) + LIFETIME, UTC)
    )
    path: str | None = Field(default=None, description="Where it was saved.")


class StoredTransfer(Model):
    """A transfer, with the pairing (see `Peer.grant`) and the local project that it belongs to."""

    transfer: Transfer
    grant: str
    project_key: str


class Transfers:
    """This host's offers, in and out, and its copies of the files that it has offered."""

    def __init__(self, daemon: Daemon) -> None:
        self.rows = daemon.database.table("transfers", StoredTransfer)
        self._copies = Path(daemon.home.data, "offers")
        self._copies.mkdir(exist_ok=True)
        for copy in self._copies.iterdir():
            if copy.name not in self.rows:  # the daemon was killed while it copied
                copy.unlink()
        self.accepting: set[str] = set()

    def copy_of(self, transfer_id: str) -> Path:
        return self._copies / transfer_id

    def make_room(self, peer: Peer, direction: Direction) -> None:
        """Drop a peer's oldest ended offers, and raise if too many are open."""
        ours = [each.transfer for each in self.current() if each.grant == peer.grant]
        for old in [each for each in ours if each.state != "offered"][:-ENDED_KEPT]:
            self.forget(old.id)
        if sum(e.state == "offered" and e.direction == direction for e in ours) >= MAX_OPEN:
            hint = "Accept or cancel some: `rhizoctl files list`."
            raise Refused("too_many_offers", f"{MAX_OPEN} offers are open already.", hint)

    def current(self) -> list[StoredTransfer]:
        """Expire the overdue offers, drop the old records, and return the rest."""
        for key, record in self.rows.items():
            overdue = time.time() - record.transfer.expires_at.timestamp()
            if overdue > 0:
                self.end(key, "expired")
            if overdue > LIFETIME:
                self.forget(key)
        return list(self.rows.values())

    def find(self, transfer_id: str, grant: str | None = None) -> StoredTransfer:
        for record in self.current():
            if record.transfer.id == transfer_id and grant in (None, record.grant):
                return record
        hint = "`rhizoctl files list` shows the offers."
        raise Refused("unknown_transfer", f"No offer '{transfer_id}' is known.", hint)

    def end(
        self, key: str, state: FinalState | Literal["expired"], path: str | None = None
    ) -> Transfer:
        """Move an open offer to a final state. An offer that has already ended stays as it is."""
        record = self.rows[key]
        if record.transfer.state == "offered":
            transfer = record.transfer.model_copy(update={"state": state, "path": path})
            self.rows[key] = record.model_copy(update={"transfer": transfer})
            self.copy_of(key).unlink(missing_ok=True)
        return self.rows[key].transfer

    def forget(self, key: str) -> None:
        self.rows.pop(key, None)
        self.copy_of(key).unlink(missing_ok=True)


def check_open(transfer: Transfer) -> None:
    if transfer.state != "offered":
        problem = f"The offer of {transfer.name} is over: {transfer.state}."
        raise Refused("offer_over", problem, "Have it sent again.")


class Offer(Addressed):
    id: TransferId
    name: str = Field(max_length=1024)
    size: int = Field(ge=0, le=storage.MAX_FILE)
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
    note: str | None = Field(max_length=4000)


class OfferRecipient(Model):
    name: Name
    project: Name


@peer_method("file.offer")
async def offer(context: PeerContext, params: Offer) -> OfferRecipient:
    """Record an offer and tell its recipient. None of the file comes with it."""
    transfers, recipient = context.daemon.service(Transfers), await params.recipient(context)
    project = recipient.project
    transfer = Transfer(
        **params.model_dump(include={"id", "size", "sha256"}),
        direction="in",
        name=storage.safe_name(params.name),
        sender=params.origin(context, recipient),
        to=recipient.name,
        project=project.name,
    )
    record = StoredTransfer(transfer=transfer, grant=context.peer.grant, project_key=project.key)
    if not (earlier := transfers.rows.get(transfer.id)):
        transfers.make_room(context.peer, "in")
        transfers.rows[transfer.id] = record
    elif earlier.grant != record.grant or earlier.transfer.sha256 != transfer.sha256:
        raise Refused("id_taken", "Another offer has that id.", "Send it again.")
    try:
        await mailbox.post(
            recipient, _notice(project, transfer, context.peer, params.note), params.id
        )
    except Refused:
        if not earlier:
            transfers.forget(transfer.id)
        raise
    return OfferRecipient(name=recipient.name, project=project.name)


def _notice(project: Project, transfer: Transfer, peer: Peer, note: str | None) -> Message:
    """Return the message that tells an agent of an offer."""
    body = (
        f"{transfer.name} ({transfer.size} bytes) is offered for a day, and has not been fetched. "
        f"Your user decides whether to fetch it, with `rhizoctl files accept {transfer.id}`."
    )
    return Message.write(
        project,
        id=transfer.id,
        sender=transfer.sender,
        host=peer.name,
        to=transfer.to,
        type="file",
        subject=f"File offered: {transfer.name}",
        body=f"{body}\n\n{note}" if note else body,
    )


class ReadPieceParams(Model):
    id: TransferId
    offset: int = Field(ge=0, le=storage.MAX_FILE)


class Piece(Model):
    attachment: bytes = Field(b"", max_length=PIECE)


@peer_method("file.read")
async def read(context: PeerContext, params: ReadPieceParams) -> Piece:
    """Return a piece of a file, provided that it was offered to the calling peer."""
    transfers = context.daemon.service(Transfers)
    check_open(transfers.find(params.id, context.peer.grant).transfer)
    with suppress(OSError):
        copy = transfers.copy_of(params.id)
        return Piece(
            attachment=await trio.to_thread.run_sync(storage.read_piece, copy, params.offset, PIECE)
        )
    raise Refused("offer_over", "The offered file is gone.", "Have it sent again.")


class CloseOfferParams(Model):
    id: TransferId
    state: FinalState


@peer_method("file.close")
async def close(context: PeerContext, params: CloseOfferParams) -> None:
    """Record that the peer has ended an offer and, if the offer was ours, tell its sender."""
    transfers = context.daemon.service(Transfers)
    record = transfers.find(params.id, context.peer.grant)
    is_ours = record.transfer.direction == "out"
    ended = transfers.end(params.id, params.state if is_ours else "cancelled")
    project = context.daemon.service(Projects).served.get(record.project_key)
    if is_ours and project:
        outcome = f"Your offer of {ended.name} to {ended.to} is over: {ended.state}"
        await mailbox.tell(Agent(project, ended.sender), outcome, ended.id, about=ended.id)


@on_revocation
def withdraw_offers(daemon: Daemon, peer: Peer) -> None:
    transfers = daemon.service(Transfers)
    for key, record in transfers.rows.items():
        if record.grant == peer.grant:
            transfers.end(key, "cancelled")


@reconciler()
async def expire_offers(daemon: Daemon, project: Project) -> Again:
    daemon.service(Transfers).current()
    return Again()
