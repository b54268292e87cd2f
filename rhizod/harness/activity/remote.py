"""Asking paired hosts about their sessions, and answering them. The layer above carries both."""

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
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon

    @abstractmethod
    def hosts(self) -> list[str]:
        """The paired hosts, whether or not they are linked now."""

    @abstractmethod
    async def ask(self, host: str, method: str, params: dict[str, Any]) -> Any:
        """Call one of `host`'s peer methods. Raises `Unavailable` while its link is down."""


carries = Port[type[PairedHosts]]()


def links(daemon: Daemon) -> PairedHosts:
    return daemon.service(carries.call)


def elsewhere(caller: Caller, host: str | None) -> str | None:
    """`host`, unless it is this one."""
    return host.lower() if host and host.lower() != caller.settings.hostname.lower() else None


async def ask(daemon: Daemon, host: str, method: str, params: Params, kind: type[Answer]) -> Answer:
    arguments = params.model_dump(mode="json", exclude={"request_id"}, exclude_defaults=True)
    return kind.model_validate(await links(daemon).ask(host, method, arguments))


class _Guest(Protocol):
    @property
    def viewer(self) -> Viewer: ...


def serves(name: str) -> Callable[[Handler], Handler]:
    """Offer `async def handler(viewer, params)` to paired hosts. It never asks a third."""

    def register(handler: Handler) -> Handler:
        @peer_method(name)
        @wraps(handler)
        async def serve(guest: _Guest, params: Params) -> Model:
            return await handler(guest.viewer, params)

        return handler

    return register
