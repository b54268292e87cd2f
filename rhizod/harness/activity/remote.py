"""Asks paired hosts about their sessions, and answers them. The peers layer carries the calls."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, Protocol, TypeVar

from rhizod.base.extension import Port
from rhizod.base.rpc.registry import Model, Params, peer_method
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity.visibility import Viewer

Answer = TypeVar("Answer", bound=Model)
Handler = TypeVar("Handler", bound=Callable[[Viewer, Any], Awaitable[Model]])


class PairedHosts(ABC):
    """What this package needs of the links to paired hosts. The peers layer implements it."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon

    @abstractmethod
    def hosts(self) -> list[str]:
        """Return the paired hosts, whether or not they are linked now."""

    @abstractmethod
    async def ask(self, host: str, method: str, params: dict[str, Any]) -> Any:
        """Call one of `host`'s peer methods. Raises `Unavailable` while its link is down."""


carries = Port[type[PairedHosts]]()


def links(daemon: Daemon) -> PairedHosts:
    return daemon.service(carries.call)


def elsewhere(caller: Caller, host: str | None) -> str | None:
    """Return `host` in lower case, or None if it is unset or names this host."""
    return host.lower() if host and host.lower() != caller.settings.hostname.lower() else None


async def ask(daemon: Daemon, host: str, method: str, params: Params, kind: type[Answer]) -> Answer:
    """Call a paired host's method, and validate its answer as `kind`."""
    arguments = params.model_dump(mode="json", exclude={"request_id"}, exclude_defaults=True)
    return kind.model_validate(await links(daemon).ask(host, method, arguments))


class _PeerCaller(Protocol):
    @property
    def viewer(self) -> Viewer: ...


def serves(name: str) -> Callable[[Handler], Handler]:
    """Offer `async def handler(viewer, params)` to paired hosts as the peer method `name`.

    A handler answers for this host alone, and never asks a third host.
    """

    def register(handler: Handler) -> Handler:
        @peer_method(name)
        @wraps(handler)
        async def serve(peer: _PeerCaller, params: Params) -> Model:
            return await handler(peer.viewer, params)

        return handler

    return register
