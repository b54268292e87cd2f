"""The methods behind `invite`, `join` and `peers`."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import trio
from pydantic import Field, StringConstraints

from rhizod.base import names
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.peers.coordination import reports
from rhizod.peers.coordination.guest_calls import GuestWaits
from rhizod.peers.mail import outbox
from rhizod.peers.transport import endpoints, handshake, invitations
from rhizod.peers.transport.codes import Code
from rhizod.peers.transport.gateway import Gateway
from rhizod.peers.transport.hosts import Hosts, Peer, Side, Terms
from rhizod.peers.transport.invitations import Invitation, Invitations
from rhizod.peers.transport.links import ANSWER_TIMEOUT, Links
from rhizod.peers.transport.peer_context import PeerContext

HostName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_]*(-[A-Za-z0-9_]+)*$")]
ProjectNames = Annotated[list[str], Field(min_length=1, max_length=256)]


# The options that `invite` and `join` share.
class PairingParams(Params):
    projects: ProjectNames | None = Field(None, description="Confine the other host to these.")
    may_interrupt: bool = Field(False, description="Its `immediate` mail may interrupt a turn.")
    name: HostName | None = Field(None, max_length=32, description="What to call it here.")

    def terms(self) -> Terms:
        return Terms(projects=_normalised(self.projects), may_interrupt=self.may_interrupt)

    def free_name(self, caller: Caller, host_id: str | None = None) -> str | None:
        """Return the name asked for, if any. Raises if another host has it."""
        if name := self.name and self.name.lower():
            caller.daemon.service(Hosts).check_free(name, caller.settings.hostname, host_id)
        return name


class InvitationStatus(Model):
    id: str
    state: invitations.State
    expires_at: datetime
    projects: list[str] | None
    may_interrupt: bool
    used_by: str | None


class NewInvitation(InvitationStatus):
    code: str = Field(description="It is shown only now.")


class InviteParams(PairingParams):
    expires: float = Field(600, ge=1, le=DAY, description="Seconds.")


@method("peers.invite")
async def invite(caller: Caller, params: InviteParams) -> NewInvitation:
    """Make an invitation that one other host can use, once."""
    daemon = caller.daemon
    local_host, issued = (
        await daemon.service(Gateway).ready(to_listen=True),
        daemon.service(Invitations),
    )
    assert local_host.advertised
    hostname = caller.settings.hostname
    ticket = issued.issue(params.expires, params.terms(), params.free_name(caller), hostname)
    if endpoints.is_loopback(local_host.advertised):
        await caller.warn(f"Only this machine can dial {local_host.advertised}.")
    code = Code(ticket.id, ticket.secret, local_host.identity.id, local_host.advertised)
    return NewInvitation(code=str(code), **vars(_invitation_status(daemon, issued.rows[ticket.id])))


@method("peers.invitations")
async def list_invitations(caller: Caller, params: Params) -> list[InvitationStatus]:
    """This host's invitations, until a day after they expire. Their codes are not kept."""
    return [
        _invitation_status(caller.daemon, each)
        for each in caller.daemon.service(Invitations).rows.values()
    ]


class RevokeInvitationParams(Params):
    id: str = Field(max_length=4096, description="Its id, or its code.")


@method("peers.revoke_invitation")
async def revoke_invitation(caller: Caller, params: RevokeInvitationParams) -> InvitationStatus:
    """Withdraw an invitation. A host that has used it stays paired."""
    issued, word = caller.daemon.service(Invitations), params.id.strip()
    if not (found := issued.rows.get(Code.parse(word).id if "_" in word else word.lower())):
        hint = "`rhizoctl peers invitations` lists them."
        raise Refused("invitation_unknown", "This host has no such invitation.", hint)
    shown = _invitation_status(caller.daemon, issued.update(found, revoked=True))
    if shown.used_by:
        await caller.warn(f"It was used. To end that: rhizoctl peers revoke {shown.used_by}")
    return shown


def _invitation_status(daemon: Daemon, invitation: Invitation) -> InvitationStatus:
    user = daemon.service(Hosts).rows.get(invitation.claimed_by or "") if invitation.used else None
    return InvitationStatus(
        id=invitation.id,
        state=invitation.state,
        expires_at=_to_datetime(invitation.expires_at),
        used_by=user.name if user else None,
        **vars(invitation.terms),
    )


class PeerStatus(Model):
    name: str = Field(description="The `host` of `name@host`.")
    host_id: str
    state: Literal["connected", "disconnected", "revoked"]
    connected: bool
    problem: str | None = Field(description="Why there is no link.")
    endpoint: str | None
    projects: list[str] | None = Field(description="Those it is confined to. Null means all.")
    may_interrupt: bool
    guest_in: list[str] = Field(description="Projects whose coordination it may use here.")
    home_of: list[str] = Field(description="Projects in which this host is its guest.")
    outbox: int = Field(description="Messages that wait for it.")
    paired_at: datetime
    seen_at: datetime | None = Field(description="When a link last began or ended.")
    revoked_by: Side | None


class JoinParams(PairingParams):
    code: str = Field(max_length=4096)


@method("peers.join")
async def join(caller: Caller, params: JoinParams) -> PeerStatus:
    """Pair with the host that made an invitation. The terms given here bind that host."""
    daemon, code, terms = caller.daemon, Code.parse(params.code), params.terms()
    hosts, links = daemon.service(Hosts), daemon.service(Links)
    local_host = await daemon.service(Gateway).ready(to_listen=False)
    if code.host_id == local_host.identity.id:
        hint = "Run `rhizoctl join` on the other host."
        raise Refused("own_invitation", "This host made that invitation.", hint)
    if (known := hosts.rows.get(code.host_id)) and known.invitation == code.id:
        raise invitations.refusal("used", f"has been used, to pair this host with '{known.name}'")
    hosts.check_room(code.host_id)
    name = params.free_name(caller, code.host_id)
    peer = await handshake.join(daemon, local_host, code, terms, name, caller.settings.hostname)
    links.keep_linked(peer)
    with trio.move_on_after(ANSWER_TIMEOUT):
        while not (peer_links := links.by_peer[peer.id]).link:
            await peer_links.changed.wait()
    return await _peer_status(daemon, hosts.rows[peer.id])


class ListPeersParams(Params):
    all: bool = Field(False, description="Revoked hosts too.")


@method("peers.list")
async def list_peers(caller: Caller, params: ListPeersParams) -> list[PeerStatus]:
    """The paired hosts, by name."""
    daemon, hosts = caller.daemon, caller.daemon.service(Hosts)
    await daemon.service(Gateway).follow_settings()
    peers = sorted(hosts.rows.values() if params.all else hosts.paired(), key=lambda p: p.name)
    await daemon.service(Links).reachable()
    return [await _peer_status(daemon, hosts.rows[peer.id]) for peer in peers]


class HostParams(Params):
    host: str = Field(max_length=255, description="Its name, or the start of its id.")


@method("peers.revoke")
async def revoke(caller: Caller, params: HostParams) -> PeerStatus:
    """End a pairing at once. Only a new invitation can bring it back."""
    hosts = caller.daemon.service(Hosts)
    hosts.revoke(peer := hosts.find(params.host), "this host")
    return await _peer_status(caller.daemon, hosts.rows[peer.id])


class AllowParams(HostParams):
    projects: ProjectNames | None = None
    all_projects: bool = False
    may_interrupt: bool | None = None
    coordination: bool | None = Field(
        None, description="It may be a guest in `projects`, or else in the caller's project."
    )


@method("peers.allow")
async def allow(caller: Caller, params: AllowParams) -> PeerStatus:
    """Change what a peer is allowed, from its next call on. What is left out stays as it is."""
    if params.projects and params.all_projects:
        raise Invalid("invalid_params", "Those projects, or all of them?", "Give one of the two.")
    hosts = caller.daemon.service(Hosts)
    (peer := hosts.find(params.host)).check_paired()
    terms = peer.terms.model_copy()
    if params.projects or params.all_projects:
        terms.projects = _normalised(params.projects)
    if params.may_interrupt is not None:
        terms.may_interrupt = params.may_interrupt
    if params.coordination is not None:
        terms.guest_in = await _guest_projects(
            caller, params, peer.model_copy(update={"terms": terms})
        )
    terms.guest_in = {name: key for name, key in terms.guest_in.items() if terms.cover(name)}
    before, peer = peer.terms.guest_in, hosts.update(peer.id, terms=terms)
    for key in set(before.values()) - set(terms.guest_in.values()):
        caller.daemon.service(GuestWaits).end_all(peer)
        if project := caller.daemon.service(Projects).served.get(key):
            await reports.note_agents(caller.daemon, project, peer.name, [])
    return await _peer_status(caller.daemon, peer)


async def _guest_projects(caller: Caller, params: AllowParams, peer: Peer) -> dict[str, str]:
    """Return the peer's new `Terms.guest_in`, after granting or withdrawing coordination."""
    daemon, chosen = caller.daemon, _normalised(params.projects) or [(await caller.project()).name]
    if not params.coordination:
        if not (params.projects or params.all_projects or chosen[0] in peer.terms.guest_in):
            await caller.warn(f"{peer.name} was no guest in project '{chosen[0]}'.")
        kept = {} if params.all_projects else peer.terms.guest_in
        return {name: key for name, key in kept.items() if name not in chosen}
    if params.all_projects:
        hint = "Run it in each project's folder, or name each with --project."
        raise Invalid("invalid_params", "Coordination is shared project by project.", hint)
    projects = [await daemon.service(Projects).open(name, caller.settings) for name in chosen]
    for project in projects:
        PeerContext(daemon, peer).check_shares(project)
        if home := daemon.service(Homes).of(project):
            message = f"The home of project '{project.name}' is {home.host}."
            raise Refused("has_home", message, "Allow it there.")
    return peer.terms.guest_in | {project.name: project.key for project in projects}


async def _peer_status(daemon: Daemon, peer: Peer) -> PeerStatus:
    problem = daemon.service(Links).problem_with(peer)
    return PeerStatus(
        name=peer.name,
        host_id=peer.id,
        state="revoked" if peer.revoked_by else "disconnected" if problem else "connected",
        connected=not problem,
        problem=f"revoked by {peer.revoked_by}" if peer.revoked_by else problem,
        endpoint=peer.endpoint,
        outbox=0 if peer.revoked_by else await outbox.depth(daemon, peer),
        paired_at=_to_datetime(peer.paired_at),
        seen_at=_to_datetime(peer.seen_at) if peer.seen_at else None,
        revoked_by=peer.revoked_by,
        projects=peer.terms.projects,
        may_interrupt=peer.terms.may_interrupt,
        guest_in=sorted(peer.terms.guest_in),
        home_of=sorted(
            project.name
            for project in daemon.service(Projects).served.values()
            if (home := daemon.service(Homes).of(project)) and home.host_id == peer.id
        ),
    )


def _normalised(projects: list[str] | None) -> list[str] | None:
    return projects and sorted({names.normalise(each, "project") for each in projects})


def _to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
