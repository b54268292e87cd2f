"""Functions that run on a project's home, wherever they are called."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, TypeVar, cast

from rhizod.base.extension import Port
from rhizod.base.rpc import registry
from rhizod.base.rpc.registry import Method, Params
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.homes import Home, Homes

Handler = TypeVar("Handler", bound=Callable[[Holder, Any], Awaitable[Any]])

forward_to_home = Port[Callable[[Holder, Home, Method[Any, Any], Params], Awaitable[Any]]]()
"""Forwards a home call from this guest to the project's home, and returns the result."""


def home_call(name: str, *, waits: bool = False) -> Callable[[Handler], Handler]:
    """Make `async def handler(holder, params)` run on the project's home, and let guests call it.

    A guest may be the caller, so the handler must trust nothing but the holder's name. Agent names
    in its parameters and result have the type `Who`, and are translated on the way. Parameters that
    mean something only on the calling host, such as a path, need a method `for_home(holder)` that
    restates them.
    """

    def register(handler: Handler) -> Handler:
        entry = registry.register("guest", name, handler, waits=waits)

        async def run_at_home(holder: Holder, params: Params) -> Any:
            home = holder.daemon.service(Homes).of(await holder.project())
            return await (forward(holder, home, params) if home else handler(holder, params))

        async def wait_at_home(holder: Holder, params: Params) -> Any:
            homes = holder.daemon.service(Homes)
            while True:
                with homes.until_moved(project := await holder.project()):
                    if home := homes.of(project):
                        return await forward(holder, home, params)
                    return await handler(holder, params)

        async def forward(holder: Holder, home: Home, params: Params) -> Any:
            if hasattr(params, "for_home"):
                params = await params.for_home(holder)
            return await forward_to_home.call(holder, home, entry, params)

        return cast("Handler", wraps(handler)(wait_at_home if waits else run_at_home))

    return register


def shared_method(
    name: str, *, waits: bool = False, ordered: bool = False
) -> Callable[[Handler], Handler]:
    """Register a handler both as a home call and as a method for clients."""
    as_method = registry.method(name, waits=waits, ordered=ordered)
    return lambda handler: as_method(home_call(name, waits=waits)(handler))
