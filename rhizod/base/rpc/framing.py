"""Decoding and encoding newline-delimited JSON-RPC frames. No I/O happens here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from rhizod.base.rpc.errors import Malformed, RhizoError, Unparsable

RequestId = str | int | float | None

MAX_VALUES = 250_000
"""The most JSON values in one request. Parsed, the three bytes `{},` take 20 times their size."""
BYTES_PER_VALUE = 100
"""About how many bytes one parsed value takes."""


@dataclass(slots=True)
class Request:
    method: str
    params: dict[str, Any] | list[Any]
    id: RequestId
    wants_reply: bool


class LineSplitter:
    """Cuts a byte stream into lines of bounded length."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._partial = bytearray()

    def __len__(self) -> int:
        return len(self._partial)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield each non-blank line that `data` completes."""
        *endings, rest = data.split(b"\n")
        for line in endings:
            if self._partial or len(line) > self._max_bytes:
                self._hold(line)
                line = bytes(self._partial)
                self.clear()
            if line and not line.isspace():
                yield line
        if rest:
            self._hold(rest)

    def clear(self) -> None:
        self._partial.clear()

    def _hold(self, data: bytes) -> None:
        if len(self._partial) + len(data) > self._max_bytes:
            raise Malformed(
                "frame_too_large",
                f"A request may take {self._max_bytes} bytes at most.",
                "Send less, or raise max_frame_bytes in the user config and restart the daemon.",
            )
        self._partial += data


def parsed_size(line: bytes) -> int:
    """Estimate the bytes that a line takes once parsed. Raises if it holds too many values."""
    structure = line
    if len(line) > 1000:  # only on a long line is it worth skipping the punctuation in strings
        pieces = line.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES)
        structure = b"".join(pieces[::2])
    values = len(structure) - len(structure.translate(None, b",[{"))
    if values > MAX_VALUES:
        message = f"A request may hold {MAX_VALUES} values at most."
        raise Malformed("frame_too_large", message, "Send it in several parts.")
    return len(line) + values * BYTES_PER_VALUE


def decode(line: bytes, max_depth: int) -> Any:
    try:
        value = from_json(line, allow_inf_nan=False)
    except ValueError as error:
        raise Unparsable(
            "parse_error", f"Parse error: {error}", "Send one JSON text a line."
        ) from None
    if line.count(b"[") + line.count(b"{") > max_depth and _deeper_than(value, max_depth):
        raise Malformed(
            "frame_too_deep",
            f"A request may nest {max_depth} levels at most.",
            "Flatten it, or raise max_json_depth in the user config and restart the daemon.",
        )
    return value


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [each for each in level if isinstance(each, (dict, list))]
        if not containers:
            return False
        level = [
            child
            for each in containers
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    return True


def as_request(value: Any) -> Request:
    if not isinstance(value, dict):
        raise invalid_request("a request is an object")
    if value.get("jsonrpc") != "2.0":
        raise invalid_request('"jsonrpc" must be "2.0"')
    if not isinstance(method := value.get("method"), str):
        raise invalid_request('"method" must be a string')
    if not isinstance(params := value.get("params", {}), (dict, list)):
        raise invalid_request('"params" must be an object or an array')
    if (request_id := id_of(value)) is None and value.get("id") is not None:
        raise invalid_request('"id" must be a string, a number or null')
    return Request(method, params, request_id, "id" in value)


def id_of(value: Any) -> RequestId:
    """The id to answer with, even when the rest of the request is unusable."""
    found = value.get("id") if isinstance(value, dict) else None
    if type(found) in (str, int) or (type(found) is float and math.isfinite(found)):
        return found
    return None


def invalid_request(reason: str) -> Malformed:
    return Malformed(
        "invalid_request", f"Invalid Request: {reason}.", "See docs/reference/protocol.md."
    )


def success(request_id: RequestId, result: Any) -> bytes:
    return to_json({"jsonrpc": "2.0", "id": request_id, "result": result})


def failure(request_id: RequestId, error: RhizoError) -> bytes:
    return to_json({"jsonrpc": "2.0", "id": request_id, "error": error.as_json()})


def notification(method: str, params: Any) -> bytes:
    return to_json({"jsonrpc": "2.0", "method": method, "params": params})
