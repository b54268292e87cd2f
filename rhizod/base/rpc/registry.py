"""The one list of methods, for this host's clients and for paired hosts.

Dispatch, `rpc.discover` and the method reference all read it.
"""

import hashlib
import inspect
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rhizod.base.rpc.errors import Invalid, UnknownMethod, did_you_mean, explain

Handler = TypeVar("Handler", bound=Callable[[Any, Any], Awaitable[Any]])
P = TypeVar("P", bound=BaseModel)
R = TypeVar("R")

Audience = Literal["client", "peer", "guest"]
"""Who may call a method. Each audience has its own methods, even where names are the same.

A `client` is a program on this host, and a `peer` is a paired host. A `guest` is a peer that
forwards its agent's call to this host, because this host is the home of their shared project.
"""

_SCHEMAS = "#/components/schemas/"


class Model(BaseModel):
    """Base of every model that is sent over a socket or stored."""

    model_config = ConfigDict(
        defer_build=True,  # keeps the daemon's start quick
        serialize_by_alias=True,
        validate_by_name=True,
    )


class Params(Model):
    """Base of every method's parameters, which are validated strictly."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    request_id: str = Field(
        default_factory=lambda: secrets.token_hex(12),
        pattern=r"^[A-Za-z0-9_.:-]+$",
        max_length=128,
        description="A call repeated with the same value takes effect once.",
    )

    @property
    def chosen_request_id(self) -> str:
        """`request_id` as the caller gave it, without the scope that `Method` puts in front."""
        return self.request_id.split(".", 1)[-1]


class Principal(Protocol):
    """Whoever makes a call."""

    def request_scope(self, params: Params) -> str:
        """Identify the caller, in a way that survives a new connection and a restart."""


@dataclass(frozen=True)
class Method(Generic[P, R]):
    """A registered method. Calling it validates the arguments, and then runs the handler."""

    name: str
    handler: Callable[[Any, P], Awaitable[R]]
    params: type[P]
    result: Any
    waits: bool
    ordered: bool

    @cached_property
    def result_adapter(self) -> TypeAdapter[R]:
        return TypeAdapter(self.result)

    async def __call__(self, caller: Principal, arguments: dict[str, Any] | list[Any]) -> R:
        if isinstance(arguments, list) and arguments:
            raise Invalid("invalid_params", "Parameters go by name.", "Pass an object.")
        try:
            params = self.params.model_validate(arguments or {})
        except ValidationError as error:
            message = explain(error, self.params.model_fields)
            raise Invalid("invalid_params", message, "Correct it and try again.") from None
        if isinstance(params, Params) and "request_id" in arguments:
            # Two callers may choose the same id, so prefix it with a hash of method and caller.
            scope = f"{self.name} {caller.request_scope(params)}".encode()
            params.request_id = f"{hashlib.sha256(scope).hexdigest()[:12]}.{params.request_id}"
        if not self.waits:
            return await self.handler(caller, params)
        WAITING_CALLS.add(call := WaitingCall(self.name, caller, time.time()))
        try:
            return await self.handler(caller, params)
        finally:
            WAITING_CALLS.remove(call)


@dataclass(frozen=True, eq=False)
class WaitingCall:
    """A call in progress to a method that `waits`."""

    method: str
    caller: Principal
    since: float


WAITING_CALLS: set[WaitingCall] = set()


METHODS: dict[Audience, dict[str, Method[Any, Any]]] = {"client": {}, "peer": {}, "guest": {}}


def method(
    name: str, *, waits: bool = False, ordered: bool = False
) -> Callable[[Handler], Handler]:
    """Register `async def handler(caller, params)`. Its annotations and docstring are the contract.

    A call that `waits` may block, and is abandoned when its caller cancels it or leaves. Any other
    runs to its end, and may be `ordered`: it finishes before a later one on its connection starts.
    """
    if waits and ordered:
        raise ValueError(f"{name} would hold up its own cancellation")

    def declare(handler: Handler) -> Handler:
        register("client", name, handler, waits=waits, ordered=ordered)
        return handler

    return declare


def peer_method(name: str) -> Callable[[Callable[[Any, P], Awaitable[R]]], Method[P, R]]:
    """Register `handler(context, params)` for paired hosts to call. `context` is a `PeerContext`.

    The handler's annotations validate the parameters on this host. The calling host passes the
    returned `Method` to `Links.ask`, which validates the answer against the same annotations.
    """
    return lambda handler: register("peer", name, handler)


def register(
    audience: Audience,
    name: str,
    handler: Callable[[Any, P], Awaitable[R]],
    *,
    waits: bool = False,
    ordered: bool = False,
) -> Method[P, R]:
    if name in METHODS[audience]:
        raise ValueError(f"{name} is registered twice")
    hints = get_type_hints(handler)
    entry = Method(name, handler, hints["params"], hints["return"], waits, ordered)
    METHODS[audience][name] = entry
    return entry


def find(name: str, audience: Audience = "client") -> Method[Any, Any]:
    known = METHODS[audience]
    if found := known.get(name):
        return found
    if audience != "client":
        hint = f"A {audience} may call: {', '.join(sorted(known))}."
    else:
        hint = f"{did_you_mean(name[:64], known)}rpc.discover lists them all."
    raise UnknownMethod("method_not_found", f"Method not found: {name[:64]}", hint)


def openrpc(version: str) -> dict[str, Any]:
    """Describe every method for clients as an OpenRPC document.

    All schemas are generated in one pass. If two different models share a class name, pydantic
    then qualifies each name with its module, so neither can stand in for the other.
    """
    entries = [find(name) for name in sorted(METHODS["client"])]
    roots, generated = TypeAdapter.json_schemas(
        [
            ((entry.name, role), "validation", adapter)
            for entry in entries
            for role, adapter in (
                ("params", TypeAdapter(entry.params)),
                ("result", entry.result_adapter),
            )
        ],
        ref_template=_SCHEMAS + "{model}",
    )
    definitions: dict[str, Any] = generated.get("$defs", {})

    def schema_of(entry: Method[Any, Any], role: str) -> dict[str, Any]:
        """Return the schema of a method's params or result, with a top-level model inlined."""
        schema = roots[(entry.name, role), "validation"]
        return definitions[schema["$ref"].removeprefix(_SCHEMAS)] if "$ref" in schema else schema

    def describe(entry: Method[Any, Any]) -> dict[str, Any]:
        params = schema_of(entry, "params")
        described = [
            {"name": name, "required": name in params.get("required", ()), "schema": schema}
            for name, schema in params["properties"].items()
        ]
        return {
            "name": entry.name,
            "description": inspect.getdoc(entry.handler),
            "paramStructure": "by-name",
            "params": sorted(described, key=lambda param: not param["required"]),  # as OpenRPC asks
            "result": {"name": "result", "schema": schema_of(entry, "result")},
            "x-waits": entry.waits,
        }

    methods = [describe(entry) for entry in entries]
    return {
        "openrpc": "1.3.2",
        "info": {"title": "Rhizo", "version": version},
        "methods": methods,
        "components": {"schemas": _referenced_by(methods, definitions)},
    }


def _referenced_by(document: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the definitions that `document` refers to, directly or through other definitions."""
    found: dict[str, Any] = {}
    pending = [document]
    while pending:
        match pending.pop():
            case list(items):
                pending += items
            case dict(members):
                pending += members.values()
            case str(text) if text.startswith(_SCHEMAS):
                if (name := text.removeprefix(_SCHEMAS)) not in found:
                    found[name] = definitions[name]
                    pending.append(found[name])
    return dict(sorted(found.items()))
