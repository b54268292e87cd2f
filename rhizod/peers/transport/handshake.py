"""The first exchange on a connection. docs/reference/threat-model.md explains each step.

pair.introduce  A joiner, having checked the inviter's key, shows the secret and its certificate.
pair.join       It calls again, now proving its key by TLS, and is paired.
pair.link       A peer proves its key by TLS, and the connection becomes a link.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeVar

import trio
from pydantic import AfterValidator, Field, TypeAdapter

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import Settings
from rhizod.core.daemon.runtime import Daemon
from rhizod.peers.transport import endpoints, frames
from rhizod.peers.transport.codes import Code
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.errors import LinkLost
from rhizod.peers.transport.frames import Answer, Call
from rhizod.peers.transport.hosts import Hosts, Peer, Terms
from rhizod.peers.transport.invitations import Hex, Invitations, Ticket

if TYPE_CHECKING:
    from rhizod.peers.transport._identity import Identity
    from rhizod.peers.transport._wire import Wire

T = TypeVar("T")

HANDSHAKE_TIMEOUT = 10
"""Seconds from the first packet until the other end must be known."""

PROTOCOL = 2
"""The version of the calls between hosts. Only hosts with the same version pair or link.

Raise it with any change that a host on the last release would misread.
"""
THEIRS_IS_OLDER = "its Rhizo is too old for this host's, and must be upgraded"
OURS_IS_OLDER = "this host's Rhizo is too old for that host's, and must be upgraded"


class VersionMismatch(Refused):
    """The other host has another `PROTOCOL`. `reason` says which host must be upgraded."""

    def __init__(self, host: str, reason: str) -> None:
        hint = "Upgrade it, and try again. The invitation still holds until it expires."
        super().__init__("peer_version", f"{host} cannot be used: {reason}.", hint)
        self.reason = reason


@dataclass
class LocalHost:
    """This host's identity, settings and advertised address, while its gateway is on."""

    identity: "Identity"
    settings: Settings
    advertised: Endpoint | None = None

    def greeting(self, invitation: str, hostname: str = "") -> "Greeting":
        return Greeting(
            protocol=PROTOCOL,
            invitation=invitation,
            hostname=hostname,
            endpoint=str(self.advertised) if self.advertised else None,
            silence_limit=self.settings.gateway_silence_limit,
        )


class Greeting(Model):
    """What each host says of itself when it joins or opens a link.

    Every version of the protocol must keep these fields, so that a mismatch can be explained.
    """

    protocol: int
    invitation: Hex
    hostname: str = Field(max_length=255)
    endpoint: Annotated[str, AfterValidator(lambda text: str(Endpoint.parse(text)))] | None
    silence_limit: int = Field(ge=1, le=3600)


class Introduction(Model):
    ticket: Ticket
    certificate: str


class JoinRequest(Model):
    ticket: Ticket
    greeting: Greeting


@asynccontextmanager
async def dial(
    local_host: LocalHost, endpoint: Endpoint, pin: str, *, anonymous: bool = False
) -> AsyncIterator[tuple["Wire", trio.CancelScope]]:
    """Connect to the host whose id is `pin`, and yield the wire and its cancel scope.

    The scope has the handshake's deadline. A caller that keeps the connection must lift that.
    """
    from rhizod.peers.transport import _wire

    settings, identity = local_host.settings, local_host.identity
    context = identity.anonymous if anonymous else identity.client
    with trio.move_on_after(HANDSHAKE_TIMEOUT) as opening:
        place = await endpoints.resolve(endpoint, settings.gateway_mode)
        async with _wire.dial(place, context, pin, settings.gateway_silence_limit) as wire:
            yield wire, opening
    if opening.cancelled_caught:
        raise LinkLost(f"nothing answers at {endpoint}")


async def exchange(wire: "Wire", method: str, params: Model, result: type[T], host: str) -> T:
    """Make one call on a connection that is not yet a link, and return its result."""
    await wire.send(frames.call(0, method, params))
    if not isinstance(answer := frames.decode(await wire.receive()), Answer):
        raise LinkLost("it sent a malformed frame")
    try:
        return answer.read(TypeAdapter(result), host)
    except Refused as refusal:
        if refusal.code == "caller_too_old":
            raise VersionMismatch(host, OURS_IS_OLDER) from None
        # A host with protocol 1 has no code for this. It finds the greeting's `protocol` invalid.
        is_unknown = refusal.code == "invalid_params" and "protocol: " in refusal.message
        if refusal.code == "caller_too_new" or is_unknown:
            raise VersionMismatch(host, THEIRS_IS_OLDER) from None
        raise


async def join(
    daemon: Daemon, local_host: LocalHost, code: Code, terms: Terms, name: str | None, hostname: str
) -> Peer:
    """Pair with the host that issued `code`, and return its new record."""
    hosts, inviter = daemon.service(Hosts), f"The host at {code.endpoint}"
    ticket = Ticket(id=code.id, secret=code.secret)
    async with dial(local_host, code.endpoint, code.host_id, anonymous=True) as (wire, _):
        introduction = Introduction(ticket=ticket, certificate=local_host.identity.certificate)
        await exchange(wire, "pair.introduce", introduction, bool, inviter)
    async with dial(local_host, code.endpoint, code.host_id) as (wire, _):
        request = JoinRequest(ticket=ticket, greeting=local_host.greeting(code.id, hostname))
        theirs = await exchange(wire, "pair.join", request, Greeting, inviter)
    assert wire.certificate
    return hosts.add(
        local_host.identity.recognise(wire.certificate),
        name=name or hosts.name_for(code.host_id, theirs.hostname, hostname),
        certificate=wire.certificate,
        endpoint=str(code.endpoint),
        terms=terms,
        invitation=code.id,
    )


class HandshakeResponder:
    """Answers the first frame of an incoming connection, and records what came of it."""

    def __init__(self, daemon: Daemon, local_host: LocalHost, wire: "Wire") -> None:
        self._hosts = daemon.service(Hosts)
        self._invitations = daemon.service(Invitations)
        self._station = local_host
        self._wire = wire
        self.joined: Peer | None = None
        self.linked: tuple[Peer, Greeting] | None = None
        self.mismatched: tuple[Peer, str] | None = None
        """A peer that was refused for its version, and the reason to show on this host."""

    async def run(self) -> None:
        if not isinstance(call := frames.decode(await self._wire.receive()), Call):
            raise LinkLost("it sent a malformed frame")
        try:
            reply = frames.success(call.id, self._answer(call))
        except RhizoError as refusal:
            reply = frames.failure(call.id, refusal)
        await self._wire.send(reply)

    def _answer(self, call: Call) -> object:
        match call.method, self._wire.certificate:
            case "pair.introduce", _:
                return self._introduce(frames.params_of(call, TypeAdapter(Introduction)))
            case "pair.join", str(proved):
                return self._join(frames.params_of(call, TypeAdapter(JoinRequest)), proved)
            case "pair.link", str(proved):
                return self._link(frames.params_of(call, TypeAdapter(Greeting)), proved)
        raise _stranger()

    def _introduce(self, params: Introduction) -> bool:
        identity = self._station.identity
        self._invitations.claim(params.ticket, identity.holder_of(params.certificate))
        identity.recognise(params.certificate)
        return True

    def _join(self, params: JoinRequest, proved: str) -> Greeting:
        hosts, host_id = self._hosts, self._station.identity.holder_of(proved)
        invitation = self._invitations.claim(params.ticket, host_id)
        _check_protocol(params.greeting)
        if not invitation.used:
            wanted = invitation.name or params.greeting.hostname
            self.joined = hosts.add(
                host_id,
                name=hosts.name_for(host_id, wanted, invitation.hostname),
                certificate=proved,
                endpoint=params.greeting.endpoint,
                terms=invitation.terms,
                invitation=invitation.id,
            )
            self._invitations.update(invitation, used=True)
        return self._station.greeting(invitation.id, invitation.hostname)

    def _link(self, theirs: Greeting, proved: str) -> Greeting:
        peer = self._hosts.rows.get(self._station.identity.holder_of(proved))
        if peer and not peer.revoked_by:
            if theirs.protocol != PROTOCOL:
                reason = THEIRS_IS_OLDER if theirs.protocol < PROTOCOL else OURS_IS_OLDER
                self.mismatched = peer, reason
            _check_protocol(theirs)
            self.linked = peer, theirs
            self._wire.trust()
            return self._station.greeting(peer.invitation)
        if peer and peer.invitation == theirs.invitation:
            raise Refused("host_revoked", "The pairing was revoked.", "Ask for an invitation.")
        raise _stranger()


def _check_protocol(theirs: Greeting) -> None:
    """Refuse a caller of another version. `peers list` there may show the message, and no hint."""
    hint = "Pairings, invitations and waiting mail are kept."
    if theirs.protocol < PROTOCOL:
        message = "Your Rhizo is too old for this host's. Upgrade Rhizo on your host."
        raise Refused("caller_too_old", message, hint)
    if theirs.protocol > PROTOCOL:
        raise Refused("caller_too_new", "This host's Rhizo must be upgraded to match yours.", hint)


def _stranger() -> Refused:
    return Refused("not_paired", "This host is not paired with yours.", "Ask for an invitation.")
