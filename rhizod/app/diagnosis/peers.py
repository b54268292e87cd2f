"""Checks of the gateway, and of the link to each paired host."""

from rhizoctl.common.findings import Check, Finding
from rhizod.base.rpc.registry import Params
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.projects import Projects
from rhizod.core.sharing.homes import Homes
from rhizod.peers import gateway_methods, pairing
from rhizod.peers.pairing import PeerStatus
from rhizod.peers.transport.handshake import OURS_IS_OLDER, THEIRS_IS_OLDER

PEERS = Check("peers")


async def check(caller: Caller) -> list[Finding]:
    gateway, found = await gateway_methods.status(caller, Params()), []
    if gateway.problem:
        status = ("rhizoctl", "peers", "status")
        found.append(PEERS.failure("gateway_down", gateway.problem, gateway.fix or "", *status))
    peers = await pairing.list_peers(caller, pairing.ListPeersParams(all=True))
    found += [of_link(peer) for peer in peers if peer.revoked_by != "this host"]
    homes = caller.daemon.service(Homes)
    for project in caller.daemon.service(Projects).served.values():
        if stale := homes.why_stale(project):
            message = f"No lock or task can be taken in project '{project.name}'. {stale}"
            fix = "Mend that or, to work alone, run this in the project's folder."
            found.append(
                PEERS.failure(
                    "home_unreachable", message, fix, "rhizoctl", "peers", "home", "--clear"
                )
            )
    if found:
        return found
    where = f"listens at {gateway.listen}" if gateway.listen else "is off"
    return [PEERS.ok(f"No host is paired, and the gateway {where}.")]


def of_link(peer: PeerStatus) -> Finding:
    if peer.connected:
        return PEERS.ok(f"{peer.name} is connected.")
    if peer.state == "revoked":
        message, fix = (
            f"{peer.name} has ended the pairing.",
            "Pair again, if you both want to.",
        )
        return PEERS.warning("peer_revoked", message, fix, "rhizoctl", "invite")
    message = f"{peer.name} is not connected: {str(peer.problem).rstrip('.')}."
    waiting = f" {peer.outbox} in the outbox will go when it is back." if peer.outbox else ""
    if peer.problem in (THEIRS_IS_OLDER, OURS_IS_OLDER):
        older = peer.name if peer.problem == THEIRS_IS_OLDER else "this host"
        fix = f"Upgrade Rhizo on {older}, and run this there. The pairing stays."
        return PEERS.warning("peer_version", message + waiting, fix, "rhizoctl", "peers", "list")
    fix = f"Run this on {peer.name} too, and check the network between you."
    return PEERS.warning("peer_disconnected", message + waiting, fix, "rhizoctl", "doctor")
