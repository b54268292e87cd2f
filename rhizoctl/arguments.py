"""Arguments that several commands share, and how they are read."""

import os
import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from rhizoctl import invocation
from rhizoctl.errors import RhizoError, usage

Name = Annotated[str | None, typer.Argument(help="The agent, if not your own.")]
Body = Annotated[str | None, typer.Option(help="The text, @FILE to read a file, or - for stdin.")]
Subject = Annotated[str | None, typer.Option(help="One line that says what it is about.")]
Sender = Annotated[str | None, typer.Option("--from", help="The name to send under.")]
Type = Annotated[str | None, typer.Option("--type", help="Such as task, query, reply or status.")]
Id = Annotated[str | None, typer.Option("--id", help="Your own id. A repeat is delivered once.")]
ReplyTo = Annotated[str | None, typer.Option(help="The id of the message that this answers.")]
Timestamp = Annotated[str | None, typer.Option(help="ISO 8601. The default is now.")]
Immediate = Annotated[
    bool, typer.Option("--immediate/--soon", "-i", help="Ask a harness to interrupt its turn.")
]
Urgency = Annotated[str | None, typer.Option(help="immediate (or now, urgent), or soon.")]
Force = Annotated[bool, typer.Option("--force", help="Queue it even for a name never seen.")]
SkipGate = Annotated[bool, typer.Option("--skip-gate", help="Skip the gate. That is recorded.")]
Raw = Annotated[bool, typer.Option("--raw", "-r", help="Print only the bare result.")]
Listen = Annotated[bool, typer.Option("--listen", "-l", help="Then wait for the next message.")]
ListenTimeout = Annotated[float | None, typer.Option(min=0, help="Seconds for --listen to wait.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Leave out the next-step notice.")]
Wait = Annotated[float | None, typer.Argument(min=0, help="Seconds to wait; 0 is for ever.")]


def words(metavar: str) -> object:
    """Positional words whose meaning the command works out."""
    return typer.Argument(metavar=metavar, show_default=False)


def fill(given: list[str] | None, **flags: str | None) -> list[str | None]:
    """The flags' values in order, with positional words standing in for those not given."""
    spare = list(given or [])
    values = [value if value is not None or not spare else spare.pop(0) for value in flags.values()]
    if spare:
        raise usage(
            f"Unexpected argument {spare[0][:60]!r}.", "Put quotes around text with spaces."
        )
    return values


def required(value: str | None, flag: str) -> str:
    if not value:
        raise usage(f"{flag} is required, and cannot be empty.", "--help shows an example.")
    return value


def name_and_number(given: list[str] | None) -> tuple[str | None, float | None]:
    """An optional name and an optional number, in either order."""
    numbers = [word for word in given or [] if word.replace(".", "", 1).isdecimal()]
    (name,) = fill([word for word in given or [] if word not in numbers], name=None)
    (number,) = fill(numbers, number=None)
    return name, float(number) if number else None


def csv(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def urgency(immediate: bool, word: str | None) -> str:
    return (
        "immediate"
        if immediate or (word or "").lower() in ("immediate", "now", "urgent")
        else "soon"
    )


def text_from(value: str | None, flag: str = "--body") -> str:
    """`-` is stdin, `@FILE` a file, `@@` a literal @, and anything else the text itself."""
    value = required(value, flag)
    if value == "-":
        return required(
            _read(sys.stdin.buffer, "stdin") if sys.stdin else "", f"{flag} (from stdin)"
        )
    if value.startswith("@@") or not value.startswith("@"):
        return value.removeprefix("@")
    name = value[1:]
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    looks_like_a_path = name.split() == [name] and ("/" in name or bool(path.suffix))
    if not (name and os.access(path, os.F_OK)) and not looks_like_a_path:
        return value  # such as "@alice, please look"
    try:
        with path.open("rb") as file:
            return required(_read(file, str(path)), f"{flag} (from {path})")
    except OSError as error:
        hint = f"Check the path, or write @{value} to send the text itself."
        raise usage(f"Cannot read {path}: {error.strerror}.", hint) from None


def _read(file: BinaryIO, name: str) -> str:
    # `hello` gives no limit when the settings are unreadable; asking for it then raises the cause.
    limit = invocation.client().welcome["max_body_bytes"] or int(
        invocation.call("config.get", key="max_body_bytes")["value"]
    )
    if len(data := file.read(limit + 1)) > limit:
        hint = "Send a path instead, or raise max_body_bytes."
        raise RhizoError("too_large", f"{name} has more than the limit of {limit} bytes.", hint)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        hint = "Save it as UTF-8, or encode it, as with base64."
        raise usage(f"{name} is not UTF-8 text (at byte {error.start}).", hint) from None
