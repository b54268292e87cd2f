"""The hosts that this one has paired with, what each is called here, and what it is allowed."""

import secrets
import time
from collections.abc import Callable
from typing import Literal

from rhizod.base import names
from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon

MAX_PEERS = 64
SHORT_ID = 8
"""The fewest characters of a host's id that may stand for it."""

Side = Literal["this host", "that host"]


class Terms(Model):
    """What a peer is allowed to do on this host."""

    projects: list[str] | None = None
    """The projects that the peer may reach. None means all of them."""
    may_interrupt: bool = False
    guest_in: dict[str, str] = {}
    """The projects whose coordination the peer may use, as project keys by name."""

    def cover(self, project: str) -> bool:
        return self.projects is None or project in self.projects


class Peer(Model):
    """A paired host.

    A revoked peer is kept, so that it can be told of the revocation and no other gets its name.
    """

    id: str
    """The SHA-256 of its public key."""
    name: str
    certificate: str
    endpoint: str | None
    terms: Terms
    invitation: str
    """The id of the last invitation used between the two hosts. Both know the pairing by it."""
    grant: str
    """A random id of this pairing, to which queued mail and file offers are tied.

    It is new after each revocation, so that pairing again revives none of them.
    """
    paired_at: float
    seen_at: float | None = None
    revoked_at: float | None = None
    revoked_by: Side | None = None

    def check_paired(self) -> None:
        if self.revoked_by:
            raise Refused(
                "host_revoked",
                f"The pairing with '{self.name}' was revoked by {self.revoked_by}.",
                "To pair again, use a new invitation from `rhizoctl invite`.",
            )


Watcher = Callable[[Daemon, Peer], None]


on_revocation = ExtensionPoint[Watcher]()


class Hosts:
    """The stored peers, revoked ones included, by host id."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.rows = daemon.database.table("peers", Peer)

    def paired(self) -> list[Peer]:
        return [peer for peer in self.rows.values() if not peer.revoked_by]

    def granted(self, grant: str) -> Peer | None:
        """Return the peer that has this `Peer.grant`, unless its pairing was revoked."""
        return next((peer for peer in self.paired() if peer.grant == grant), None)

    def find(self, word: str) -> Peer:
        """Return the peer with this name or id prefix, even if it is revoked."""
        word, known = word.strip().lower().removeprefix("@"), list(self.rows.values())
        by_id = [peer for peer in known if len(word) >= SHORT_ID and peer.id.startswith(word)]
        if len(found := by_id or [peer for peer in known if peer.name == word]) == 1:
            return found[0]
        raise Refused(
            "unknown_host",
            f"No host '{word[:64]}' is paired with this one.",
            f"{did_you_mean(word[:64], (peer.name for peer in self.paired()))}"
            "See `rhizoctl peers list`. Agents on a shared Redis need no @host.",
        )

    def check_room(self, host_id: str) -> None:
        if sum(peer.id != host_id for peer in self.paired()) >= MAX_PEERS:
            hint = "Make room with `rhizoctl peers revoke HOST`."
            raise Refused("too_many_peers", f"A host may pair with {MAX_PEERS} others.", hint)

    def name_for(self, host_id: str, wanted: str, own_hostname: str) -> str:
        """Choose a peer's name here.

        A known host keeps its name, and a new one gets a free name.
        """
        if known := self.rows.get(host_id):
            return known.name
        name = short_name(wanted)
        taken = {short_name(own_hostname), *(peer.name for peer in self.rows.values())}
        choices = (name, f"{name}-{host_id[:4]}", f"{name}-{host_id}")
        return next(choice for choice in choices if choice not in taken)

    def check_free(self, name: str, own_hostname: str, host_id: str | None = None) -> None:
        others = (peer.name for peer in self.rows.values() if peer.id != host_id)
        if name in (short_name(own_hostname), own_hostname.lower(), *others):
            hint = "Choose another, or leave out --name. A host keeps its name, even if revoked."
            raise Refused("name_taken", f"A host is already called '{name}' here.", hint)

    def add(self, host_id: str, **fields: object) -> Peer:
        self.check_room(host_id)
        known = self.rows.get(host_id)
        grant = known.grant if known and not known.revoked_by else secrets.token_hex(6)
        self.rows[host_id] = Peer.model_validate(
            {"id": host_id, "grant": grant, "paired_at": time.time(), **fields}
        )
        return self.rows[host_id]

    def update(self, host_id: str, **changes: object) -> Peer:
        self.rows[host_id] = self.rows[host_id].model_copy(update=changes)
        return self.rows[host_id]

    def revoke(self, peer: Peer, by: Side) -> None:
        """End a pairing, unless the hosts have paired anew since `peer` was read."""
        present = self.rows[peer.id]
        if present.invitation == peer.invitation and not present.revoked_by:
            revoked = self.update(peer.id, revoked_at=time.time(), revoked_by=by)
            for watcher in on_revocation:
                watcher(self._daemon, revoked)


def short_name(hostname: str) -> str:
    """Make a peer's name from a hostname, in ASCII so that it cannot imitate another."""
    label = hostname.partition(".")[0].encode("ascii", "ignore").decode()
    return names.slug(label if any(map(str.isalnum, label)) else "host")[:32]
