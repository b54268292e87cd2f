"""All that a peer may call. No method of the daemon's own socket can be reached over a link."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

from pydantic import AfterValidator, TypeAdapter

from rhizod import names
from rhizod.peers import frames
from rhizod.peers.frames import Call
from rhizod.peers.guest import Guest
from rhizod.rpc.errors import Unavailable, UnknownMethod
from rhizod.store.project import WrongSecret

P = TypeVar("P")
R = TypeVar("R")

CALLABLE = (
    "agent.list",
    "mail.deliver",
    "mail.trace",
    "file.offer",
    "file.read",
    "file.close",
    "activity.sessions",
    "feed.next",
    "history.search",
    "history.read",
)


def _normal(name: str) -> str:
    if not names.is_normal(name):
        raise ValueError("is not a name")
    return name


Name = Annotated[str, AfterValidator(_normal)]
"""It holds no `@` or `/`, so it cannot pass for an address elsewhere."""


@dataclass(frozen=True)
class PeerMethod(Generic[P, R]):
    name: str
    handler: Callable[[Guest, P], Awaitable[R]]

    @cached_property
    def params(self) -> TypeAdapter[P]:
        return TypeAdapter(get_type_hints(self.handler)["params"])

    @cached_property
    def result(self) -> TypeAdapter[R]:
        return TypeAdapter(get_type_hints(self.handler)["return"])


METHODS: dict[str, PeerMethod[Any, Any]] = {}


def peer_method(name: str) -> Callable[[Callable[[Guest, P], Awaitable[R]]], PeerMethod[P, R]]:
    """Serve `handler(guest, params)`. Its annotations check the call here, and its answer there."""

    def register(handler: Callable[[Guest, P], Awaitable[R]]) -> PeerMethod[P, R]:
        METHODS[name] = PeerMethod(name, handler)
        return METHODS[name]

    return register


async def serve(guest: Guest, call: Call) -> Any:
    if call.method not in CALLABLE:
        hint = f"A peer may call: {', '.join(CALLABLE)}."
        raise UnknownMethod("method_not_found", f"Method not found: {call.method}", hint)
    guest.peer.check_paired()
    method = METHODS[call.method]
    try:
        return await method.handler(guest, frames.params_of(call, method.params))
    except (Unavailable, WrongSecret):  # their own words name this host's servers and paths
        raise Unavailable("store_unavailable", "Its store is down.", "Try again.") from None
