"""Answering a peer's calls. No method of the daemon's own socket can be reached over a link."""

from typing import Any

from rhizod.base.rpc import registry
from rhizod.base.rpc.errors import Invalid, Unavailable
from rhizod.core.store.project import WrongSecret
from rhizod.peers.transport.frames import Call
from rhizod.peers.transport.peer_context import PeerContext


async def serve(context: PeerContext, call: Call) -> Any:
    method = registry.find(call.method, "peer")
    context.peer.check_paired()
    try:
        return await method(context, call.params)
    except Invalid as error:
        if error.code == "invalid_params":
            error.hint = "Run the same version of Rhizo on both hosts."
        raise
    except (Unavailable, WrongSecret):  # their messages name this host's servers and paths
        raise Unavailable("store_unavailable", "Its store is down.", "Try again.") from None
