"""The invitations that this host has made. Only a hash of each secret is kept."""

import hashlib
import hmac
import secrets
import time
from typing import Annotated, Literal

from pydantic import StringConstraints

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.peers.transport import codes
from rhizod.peers.transport.hosts import Hosts, Terms

MAX_OPEN = 128
LISTED_AFTER_EXPIRY = DAY

Hex = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16,64}$")]
State = Literal["open", "used", "expired", "revoked"]


class Ticket(Model):
    """The id and secret of an invitation, which a joiner shows to the inviter."""

    id: Hex
    secret: Hex


class Invitation(Model):
    id: str
    secret_hash: str
    terms: Terms
    name: str | None
    """What the joiner is to be called here."""
    hostname: str
    created_at: float
    expires_at: float
    claimed_by: str | None = None
    """The first host to show the secret. Only that host may finish joining, or try again."""
    used: bool = False
    revoked: bool = False

    @property
    def state(self) -> State:
        if self.used or self.revoked:
            return "used" if self.used else "revoked"
        return "expired" if self.expires_at <= time.time() else "open"


class Invitations:
    def __init__(self, daemon: Daemon) -> None:
        self._hosts = daemon.service(Hosts)
        self.rows = daemon.database.table("invitations", Invitation)

    def issue(self, lifetime: float, terms: Terms, name: str | None, hostname: str) -> Ticket:
        now = time.time()
        for old in self.rows.values():
            if old.expires_at + LISTED_AFTER_EXPIRY < now:
                del self.rows[old.id]
        if sum(each.state == "open" for each in self.rows.values()) >= MAX_OPEN:
            hint = "Withdraw some with `rhizoctl peers revoke-invite ID`."
            raise Refused("too_many_invitations", f"{MAX_OPEN} invitations are open.", hint)
        ticket = Ticket(
            id=secrets.token_hex(codes.ID_BYTES), secret=secrets.token_hex(codes.SECRET_BYTES)
        )
        self.rows[ticket.id] = Invitation(
            id=ticket.id,
            secret_hash=_hash(ticket.secret),
            terms=terms,
            name=name,
            hostname=hostname,
            created_at=now,
            expires_at=now + lifetime,
        )
        return ticket

    def claim(self, ticket: Ticket, host_id: str) -> Invitation:
        """Tie an invitation to one host, or refuse. Only a holder of the secret learns why."""
        found = self.rows.get(ticket.id)
        if not found or not hmac.compare_digest(found.secret_hash, _hash(ticket.secret)):
            raise refusal("unknown", "is not one that it made")
        known = self._hosts.rows.get(host_id)
        if found.revoked or (known and (known.revoked_at or 0) >= found.created_at):
            raise refusal("revoked", "was revoked")
        is_superseded = found.used and known and known.invitation != found.id
        if found.claimed_by not in (None, host_id) or is_superseded:
            raise refusal("used", "has been used")
        if found.expires_at <= time.time():
            raise refusal("expired", "has expired")
        return self.update(found, claimed_by=host_id)

    def update(self, invitation: Invitation, **changes: object) -> Invitation:
        self.rows[invitation.id] = invitation.model_copy(update=changes)
        return self.rows[invitation.id]


def refusal(code: str, what: str) -> Refused:
    hint = "Ask for a new one, from `rhizoctl invite`."
    return Refused(f"invitation_{code}", f"The invitation {what}.", hint)


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
