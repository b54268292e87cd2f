"""Passing the home's warnings about a forwarded call on to its caller on the guest."""

from collections.abc import Awaitable, Callable

from rhizod.base.rpc.registry import peer_method
from rhizod.core.daemon.runtime import Daemon
from rhizod.peers.coordination.protocol import Notice
from rhizod.peers.transport.peer_context import PeerContext


class NoticeListeners(dict[tuple[str, str], Callable[[str], Awaitable[None]]]):
    """The function that warns each forwarded call's caller, by host id and call id."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


@peer_method("project.notice")
async def show_notice(context: PeerContext, params: Notice) -> None:
    if warn := context.daemon.service(NoticeListeners).get((context.peer.id, params.id)):
        await warn(f"On {context.peer.name}: {params.text}")  # the text has the home's names
