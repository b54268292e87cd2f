"""The methods behind `rhizoctl files`."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import trio
from pydantic import Field

from rhizod.base.names import Id
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError, Unavailable
from rhizod.base.rpc.registry import Params, method
from rhizod.bus.mail import recipients
from rhizod.bus.mail.message import derive_id
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.peers.files import storage, transfers
from rhizod.peers.files.transfers import (
    CloseOfferParams,
    FinalState,
    Offer,
    ReadPieceParams,
    StoredTransfer,
    Transfer,
    Transfers,
)
from rhizod.peers.transport.hosts import Hosts
from rhizod.peers.transport.links import Links
from rhizod.peers.transport.peer_context import PeerContext

PIECE_TIMEOUT = 120

PathText = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4096)]


class SendFileParams(AgentParams):
    to: str = Field(description="`[project/]name@host`")
    path: PathText
    note: str | None = Field(None, max_length=4000, description="Shown with the offer.")


@method("files.send", waits=True)
async def send(caller: Caller, params: SendFileParams) -> Transfer:
    """Offer a copy of a file, up to 64 MiB, to an agent on a paired host, for a day."""
    daemon, sender = caller.daemon, await caller.agent(params.agent)
    address, offers = recipients.parse(sender.project, params.to), daemon.service(Transfers)
    if not address.host:
        hint = "Write it as name@host. To an agent on this host, just send the path."
        raise Invalid("not_remote", f"'{address}' is not on a paired host.", hint)
    (peer := daemon.service(Hosts).find(address.host)).check_paired()
    (guest := PeerContext(daemon, peer)).check_may_write(sender)
    offers.make_room(peer, "out")
    source, key = _absolute(caller, params.path), derive_id("file", sender.key, params.request_id)
    try:
        size, sha256 = await trio.to_thread.run_sync(storage.stage, source, offers.copy_of(key))
        transfer = Transfer(
            id=key,
            direction="out",
            name=storage.safe_name(source.name),
            size=size,
            sha256=sha256,
            sender=sender.name,
            to=str(address),
            project=sender.project.name,
        )
        # Recorded first, since the peer may accept the offer before its answer arrives.
        offers.rows[key] = StoredTransfer(
            transfer=transfer, grant=peer.grant, project_key=sender.project.key
        )
        offer = Offer(
            **transfer.model_dump(include={"id", "name", "size", "sha256"}),
            sender=sender.name,
            sender_project=sender.project.name,
            to=address.name,
            to_project=address.project,
            note=params.note,
        )
        recipient = await daemon.service(Links).ask(peer, transfers.offer, offer)
    except BaseException:
        offers.forget(key)
        raise
    record = offers.rows[key]
    record.transfer.to = guest.stamp(recipient.name, recipient.project, sender.project)
    offers.rows[key] = record
    return record.transfer


@method("files.list")
async def list_files(caller: Caller, params: Params) -> list[Transfer]:
    """This host's offers of the last two days, in and out, oldest first."""
    found = (record.transfer for record in caller.daemon.service(Transfers).current())
    return sorted(found, key=lambda transfer: transfer.expires_at)


class CancelTransferParams(Params):
    id: Id


@method("files.cancel")
async def cancel(caller: Caller, params: CancelTransferParams) -> Transfer:
    """Withdraw an offer, or decline one."""
    record = caller.daemon.service(Transfers).find(params.id)
    if record.transfer.state != "cancelled":
        transfers.check_open(record.transfer)
    return await _end(caller.daemon, record, "cancelled")


class AcceptFileParams(CancelTransferParams):
    into: PathText | None = Field(None, description="A folder. Unset means a private one.")


@method("files.accept", waits=True)
async def accept(caller: Caller, params: AcceptFileParams) -> Transfer:
    """Fetch an offered file, check its SHA-256, and save it. It replaces no file."""
    daemon, offers = caller.daemon, caller.daemon.service(Transfers)
    transfer = (record := offers.find(params.id)).transfer
    if transfer.direction == "out":
        hint = "Its recipient accepts it, on the other host."
        raise Refused("own_offer", "This host made that offer.", hint)
    if transfer.state == "accepted":
        return transfer
    transfers.check_open(transfer)
    if transfer.id in offers.accepting:
        raise Refused("being_fetched", "That file is being fetched.", "See `rhizoctl files list`.")
    private = Path(daemon.home.data, "files", transfer.id)
    folder = _absolute(caller, params.into) if params.into else private
    offers.accepting.add(transfer.id)
    try:
        with storage.os_errors_as_refusal("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
            path = await _fetch(daemon, record, folder)
    except Refused as refusal:
        if refusal.code in ("bad_checksum", "offer_over", "unknown_transfer"):
            await _end(daemon, record, "failed" if refusal.code == "bad_checksum" else "cancelled")
        raise
    finally:
        offers.accepting.remove(transfer.id)
        with suppress(OSError):
            private.rmdir()  # only if nothing was saved there
    return await _end(daemon, record, "accepted", str(path))


async def _fetch(daemon: Daemon, record: StoredTransfer, folder: Path) -> Path:
    """Download a file into `folder`, check it against the offer, and return its path."""
    transfer, digest = record.transfer, hashlib.sha256()
    prefix = f".rhizo-{transfer.id}-"
    for abandoned in folder.glob(f"{prefix}*"):  # the daemon was killed during an earlier try
        abandoned.unlink()
    with tempfile.NamedTemporaryFile(dir=folder, prefix=prefix) as draft:
        while draft.tell() < transfer.size and (
            piece := await _fetch_piece(daemon, record, draft.tell())
        ):
            digest.update(piece)
            await trio.to_thread.run_sync(draft.write, piece)
        if draft.tell() != transfer.size or digest.hexdigest() != transfer.sha256:
            problem = f"What came is not the {transfer.name} that was offered. Nothing was saved."
            raise Refused("bad_checksum", problem, "Have it sent again.")
        draft.flush()
        await trio.to_thread.run_sync(os.fsync, draft.fileno())
        transfers.check_open(daemon.service(Transfers).find(transfer.id).transfer)
        return storage.place(Path(draft.name), transfer.name)


async def _fetch_piece(daemon: Daemon, record: StoredTransfer, offset: int) -> bytes:
    """Download the piece at `offset`, waiting out the peer's rate limit."""
    request, links = ReadPieceParams(id=record.transfer.id, offset=offset), daemon.service(Links)
    while True:
        transfers.check_open(daemon.service(Transfers).find(request.id).transfer)
        peer = daemon.service(Hosts).granted(record.grant)
        assert peer, "a revocation ends its offers"
        try:
            return (await links.ask(peer, transfers.read, request, PIECE_TIMEOUT)).attachment
        except Unavailable as error:
            if "retry_after" not in error.details:
                raise
            await trio.sleep(error.details["retry_after"])


async def _end(
    daemon: Daemon, record: StoredTransfer, state: FinalState, path: str | None = None
) -> Transfer:
    """End an offer, and try to tell the peer.

    A peer that cannot be told finds out when it next asks, or when the offer expires.
    """
    transfer = daemon.service(Transfers).end(record.transfer.id, state, path)
    if peer := daemon.service(Hosts).granted(record.grant):
        with suppress(RhizoError):
            await daemon.service(Links).ask(
                peer, transfers.close, CloseOfferParams(id=transfer.id, state=state)
            )
    return transfer


def _absolute(caller: Caller, text: str) -> Path:
    path = Path(text).expanduser() if text.startswith("~/") else Path(text)
    if not (path.is_absolute() or caller.cwd):
        raise Invalid("invalid_params", "The caller has no folder.", "Give an absolute path.")
    return caller.cwd / path if caller.cwd else path
