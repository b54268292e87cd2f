"""What hosts send each other: a line of JSON-RPC, then any bytes that go with it. No I/O here.

The bytes are a message's body or a piece of a file. A model carries them as its field `attachment`.
"""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError
from pydantic_core import to_json

from rhizoctl.common.text import escape_for_prompt, one_line
from rhizod.base.rpc import framing
from rhizod.base.rpc.errors import Invalid, Malformed, Refused, RhizoError, Unavailable, explain
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import MIB

T = TypeVar("T")

MAX_LINE = 2 * MIB
MAX_ATTACHMENT = 16 * MIB
MAX_FRAME = MAX_LINE + 1 + MAX_ATTACHMENT
MAX_DEPTH = 16
LONGEST_QUOTE = 400

CallId = Annotated[int, Field(strict=True, ge=0, lt=2**53)]


@dataclass(frozen=True)
class Call:
    id: int
    method: str
    params: dict[str, Any]


class Details(Model):
    code: Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,40}$")]
    hint: str = ""
    retry_after: float = Field(1, ge=0, le=60)


class Failure(Model):
    """The JSON-RPC error in a peer's answer."""

    code: int
    message: str
    data: Details

    def to_error(self, host: str) -> RhizoError:
        """Return the error to raise here.

        The peer's text is shortened, made inert and attributed.
        """
        message, hint = (
            escape_for_prompt(one_line(t[:LONGEST_QUOTE])) for t in (self.message, self.data.hint)
        )
        kind = Unavailable if self.code == Unavailable.number else Refused
        error = kind(self.data.code, f"{host} says: {message}", hint)
        if "retry_after" in self.data.model_fields_set:
            error.details["retry_after"] = self.data.retry_after
        return error


@dataclass(frozen=True)
class Answer:
    id: int
    result: Any = None
    failure: Failure | None = None

    def read(self, expected: TypeAdapter[T], host: str) -> T:
        """Return the validated result, or raise the error that `host` sent."""
        if self.failure:
            raise self.failure.to_error(host)
        try:
            return expected.validate_python(self.result)
        except ValidationError:
            hint = "Run the same version of Rhizo on both hosts."
            raise Refused("bad_answer", f"{host} gave an unreadable answer.", hint) from None


class _Line(Model):
    """The JSON line of a frame, which is either a call or an answer."""

    id: CallId
    method: Annotated[str, StringConstraints(pattern=r"^[\w.]{1,64}$")] | None = None
    params: dict[str, Any] = {}
    result: Any = None
    error: Failure | None = None


def call(call_id: int, method: str, params: Any) -> bytes:
    return _encode({"id": call_id, "method": method}, "params", params)


def success(call_id: int, result: Any) -> bytes:
    return _encode({"id": call_id}, "result", result)


def failure(call_id: int, error: RhizoError) -> bytes:
    return framing.failure(call_id, error)


def _encode(line: dict[str, Any], key: str, value: Any) -> bytes:
    if attachment := getattr(value, "attachment", b""):
        value = value.model_dump(exclude={"attachment"})
        attachment = attachment.encode() if isinstance(attachment, str) else attachment
    text = to_json({"jsonrpc": "2.0", **line, key: value})
    if len(text) > MAX_LINE or len(attachment) > MAX_ATTACHMENT:
        raise Refused("too_large", "That is too large to go between hosts.", "Ask for less.")
    return b"%b\n%b" % (text, attachment)


def decode(frame: bytes) -> Call | Answer:
    text, _, attachment = frame.partition(b"\n")
    if len(text) > MAX_LINE:
        raise Malformed("frame_too_large", f"A frame's line may take {MAX_LINE} bytes at most.")
    try:
        line = _Line.model_validate(framing.decode(text, MAX_DEPTH))
    except ValidationError:
        raise Malformed("invalid_request", "A frame is a call or an answer.") from None
    content = line.params if line.method else line.result
    if attachment and isinstance(content, dict):
        content["attachment"] = attachment
    if line.method:
        return Call(line.id, line.method, line.params)
    return Answer(line.id, line.result, line.error)


def params_of(call: Call, expected: TypeAdapter[T]) -> T:
    try:
        return expected.validate_python(call.params)
    except ValidationError as error:
        hint = "Run the same version of Rhizo on both hosts."
        raise Invalid("invalid_params", explain(error), hint) from None
