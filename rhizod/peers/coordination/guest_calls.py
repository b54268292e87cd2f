"""The home's side of a home call. The home itself adds the guest's host to the caller's name."""

from contextlib import suppress
from dataclasses import dataclass

import trio

from rhizod.base.rpc import framing, registry
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError, Unavailable
from rhizod.base.rpc.registry import Params, peer_method
from rhizod.bus.leases import renewal
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Project, WrongSecret
from rhizod.peers.coordination import notices, reports
from rhizod.peers.coordination.protocol import (
    CallOutcome,
    CancelCallParams,
    Failure,
    ForwardedCall,
    Notice,
)
from rhizod.peers.transport.frames import MAX_DEPTH
from rhizod.peers.transport.hosts import Hosts, Peer
from rhizod.peers.transport.links import Links
from rhizod.peers.transport.peer_context import PeerContext


@dataclass(frozen=True)
class GuestActor(DaemonActor):
    """A guest's agent, for the length of one call."""

    call: str = ""
    """The id of the forwarded call, to which warnings are addressed."""

    async def warn(self, text: str) -> None:
        peer = self.daemon.service(Hosts).find(str(self.guest))
        with suppress(RhizoError):
            await self.daemon.service(Links).ask(
                peer, notices.show_notice, Notice(id=self.call, text=text)
            )

    def request_scope(self, params: Params) -> str:
        return self.principal.name


class GuestWaits:
    """The blocking calls that guests have in progress at this home."""

    def __init__(self, daemon: Daemon) -> None:
        self.scopes: dict[tuple[str, str], trio.CancelScope] = {}
        """By host id and call id."""

    def end_all(self, peer: Peer) -> None:
        """Cancel a peer's blocking calls. The guest retries them, and so meets its new terms."""
        for (host_id, _), scope in self.scopes.items():
            if host_id == peer.id:
                scope.cancel()


def admit(context: PeerContext, name: str, *, to_leave: bool = False) -> Project:
    """Return the named project if this peer may be a guest in it, or else raise.

    With `to_leave`, a peer that has lost that right is still admitted, to release its leases.
    """
    daemon, peer = context.daemon, context.peer
    if not (key := peer.terms.cover(name) and peer.terms.guest_in.get(name)):
        if to_leave and (named := [each for each in context.projects() if each.name == name]):
            return named[0]
        raise Refused(
            "no_consent",
            f"The home does not share the coordination of project '{name}' with this host.",
            f"Run `rhizoctl peers allow {peer.name} --coordination` there, in that project.",
        )
    if not (project := daemon.service(Projects).served.get(key)):
        hint = "Try again. If it lasts, run `rhizoctl peers allow` there again."
        raise Unavailable("project_not_open", f"The home has yet to open project '{name}'.", hint)
    if home := daemon.service(Homes).of(project):
        hint = f"Use its home, which it calls {home.host}."
        raise Refused("not_a_home", f"That host is itself a guest in project '{name}'.", hint)
    return project


@peer_method("project.call")
async def serve(context: PeerContext, params: ForwardedCall) -> CallOutcome:
    """Run a guest's forwarded call. Errors go in the outcome, except a failure of the store."""
    try:
        project = admit(context, params.project, to_leave=params.method == renewal.END)
        return await _run(context, project, params)
    except (Unavailable, WrongSecret) as error:
        if error.code != "project_not_open":
            raise
        return CallOutcome(failure=Failure.of(error))
    except RhizoError as error:
        if error.code == "store_full":  # the original message names this host's server
            error.message = "The home's store is out of memory or disk."
        return CallOutcome(failure=Failure.of(error))


async def _run(context: PeerContext, project: Project, call: ForwardedCall) -> CallOutcome:
    daemon, peer = context.daemon, context.peer
    method = registry.find(call.method, "guest")
    if not isinstance(arguments := framing.decode(call.attachment, MAX_DEPTH), dict):
        raise Invalid("invalid_params", "Parameters go by name.", "Pass an object.")
    actor = GuestActor(
        daemon,
        Agent(project, f"{project.normalise(call.agent, 'agent')}@{peer.name}"),
        workplace=call.workplace,
        session=peer.name if call.in_session else None,
        guest=peer.name,
        call=call.id,
    )
    waits, key = daemon.service(GuestWaits).scopes, (peer.id, call.id)
    # A wait ends with its link. Any other call runs to its end, as it does for a client.
    with trio.CancelScope(shield=not method.waits) as scope:
        if method.waits:
            if earlier := waits.get(key):  # sent over a link not yet known to be dead
                earlier.cancel()
            waits[key] = scope
        renewal.touched.set(touched := set[str]())
        try:
            result = await method(actor, arguments)
        finally:
            if waits.get(key) is scope:
                del waits[key]
        leases = await reports.read(daemon, project, peer, touched) if touched else None
        return CallOutcome(leases=leases, attachment=method.result_adapter.dump_json(result))
    raise Refused("cancelled", "The call was cancelled.", "Call again to go on waiting.")


@peer_method("project.cancel")
async def cancel(context: PeerContext, params: CancelCallParams) -> None:
    await trio.lowlevel.checkpoint()  # lets a call that arrived just before this one start
    if scope := context.daemon.service(GuestWaits).scopes.get((context.peer.id, params.id)):
        scope.cancel()
