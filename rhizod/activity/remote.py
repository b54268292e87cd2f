"""Asking paired hosts about their sessions, and answering them. The layer above carries both."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

from pydantic import ValidationError

from rhizod.activity.visibility import Viewer
from rhizod.agents.caller import Caller
from rhizod.daemon.runtime import Daemon
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Method, Model, Params

Answer = TypeVar("Answer", bound=Model)
Handler = TypeVar("Handler", bound=Callable[[Viewer, Any], Awaitable[Model]])


class Links(ABC):
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon

    @abstractmethod
    def hosts(self) -> list[str]:
        """The paired hosts, whether or not they are linked now."""

    @abstractmethod
    async def ask(self, host: str, method: str, params: dict[str, Any]) -> Any:
        """Have `host` run `serve`. Raises `Unavailable` while its link is down."""


Kind = TypeVar("Kind", bound=type[Links])
_CARRIERS: list[type[Links]] = []
SERVED: dict[str, Method] = {}


def carries(kind: Kind) -> Kind:
    _CARRIERS.append(kind)
    return kind


def links(daemon: Daemon) -> Links:
    (carrier,) = _CARRIERS
    return daemon.part(carrier)


def elsewhere(caller: Caller, host: str | None) -> str | None:
    """`host`, unless it is this one."""
    return host.lower() if host and host.lower() != caller.settings.hostname.lower() else None


async def ask(daemon: Daemon, host: str, method: str, params: Params, kind: type[Answer]) -> Answer:
    arguments = params.model_dump(mode="json", exclude={"request_id"}, exclude_defaults=True)
    try:
        return kind.model_validate(await links(daemon).ask(host, method, arguments))
    except ValidationError:
        hint = "Check that both hosts run the same version of Rhizo."
        raise Refused("bad_answer", f"The answer from '{host}' makes no sense.", hint) from None


def serves(name: str) -> Callable[[Handler], Handler]:
    """Offer `async def handler(viewer, params)` to paired hosts. It never asks a third."""

    def register(handler: Handler) -> Handler:
        hints = get_type_hints(handler)
        SERVED[name] = Method(name, handler, hints["params"], hints["return"], True, False)
        return handler

    return register


async def serve(
    daemon: Daemon, method: str, params: dict[str, Any], projects: frozenset[str] | None
) -> Any:
    """Answer a paired host that is confined to `projects`."""
    viewer = Viewer(daemon, daemon.settings(), is_peer=True, projects=projects)
    return (await SERVED[method](viewer, params)).model_dump(mode="json")
