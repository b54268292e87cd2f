"""The one list of RPC methods. Dispatch, `rpc.discover` and the method reference all read it."""

import inspect
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rhizod.rpc.errors import Invalid, UnknownMethod, did_you_mean, explain

Handler = TypeVar("Handler", bound=Callable[[Any, Any], Awaitable[Any]])


class Model(BaseModel):
    """Base of everything that crosses the socket or rests in a store."""

    model_config = ConfigDict(
        defer_build=True,  # keeps the daemon's start quick
        serialize_by_alias=True,
        validate_by_name=True,
    )


class Params(Model):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    request_id: str = Field(
        default_factory=lambda: secrets.token_hex(12),
        pattern=r"^[A-Za-z0-9_.:-]+$",
        max_length=128,
        description="A call repeated with the same value takes effect once.",
    )


@dataclass(frozen=True)
class Method:
    name: str
    handler: Callable[[Any, Any], Awaitable[Any]]
    params: type[Params]
    result: Any
    waits: bool
    ordered: bool

    async def __call__(self, caller: Any, arguments: dict[str, Any] | list[Any]) -> Any:
        if isinstance(arguments, list) and arguments:
            raise Invalid("invalid_params", "Parameters go by name.", "Pass an object.")
        try:
            params = self.params.model_validate(arguments or {})
        except ValidationError as error:
            message = explain(error, self.params.model_fields)
            raise Invalid("invalid_params", message, "Correct it and try again.") from None
        return await self.handler(caller, params)


METHODS: dict[str, Method] = {}


def method(
    name: str, *, waits: bool = False, ordered: bool = False
) -> Callable[[Handler], Handler]:
    """Register `async def handler(caller, params)`. Its annotations and docstring are the contract.

    A call that `waits` may block, and is abandoned when its caller cancels it or leaves. Any other
    runs to its end, and may be `ordered`: it finishes before a later one on its connection starts.
    """

    def register(handler: Handler) -> Handler:
        if name in METHODS:
            raise ValueError(f"{name} is registered twice")
        if waits and ordered:
            raise ValueError(f"{name} would hold up its own cancellation")
        hints = get_type_hints(handler)
        METHODS[name] = Method(name, handler, hints["params"], hints["return"], waits, ordered)
        return handler

    return register


def find(name: str) -> Method:
    if found := METHODS.get(name):
        return found
    raise UnknownMethod(
        "method_not_found",
        f"Method not found: {name[:64]}",
        f"{did_you_mean(name[:64], METHODS)}rpc.discover lists them all.",
    )


def openrpc(version: str) -> dict[str, Any]:
    """Describe every method as an OpenRPC document."""
    schemas: dict[str, Any] = {}

    def schema_of(annotation: Any) -> dict[str, Any]:
        schema = TypeAdapter(annotation).json_schema(ref_template="#/components/schemas/{model}")
        schemas.update(schema.pop("$defs", {}))
        return schema

    def describe(entry: Method) -> dict[str, Any]:
        params = schema_of(entry.params)
        return {
            "name": entry.name,
            "description": inspect.getdoc(entry.handler),
            "paramStructure": "by-name",
            "params": [
                {"name": name, "required": name in params.get("required", ()), "schema": schema}
                for name, schema in params["properties"].items()
            ],
            "result": {"name": "result", "schema": schema_of(entry.result)},
            "x-waits": entry.waits,
        }

    return {
        "openrpc": "1.3.2",
        "info": {"title": "Rhizo", "version": version},
        "methods": [describe(METHODS[name]) for name in sorted(METHODS)],
        "components": {"schemas": schemas},
    }
