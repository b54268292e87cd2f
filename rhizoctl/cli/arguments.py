"""Arguments that several commands share, and how they are read."""

import os
import sys
from typing import Annotated, BinaryIO

from rhizoctl.cli import invocation, times
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.common import preapproval
from rhizoctl.common.errors import RhizoError, usage

Name = Annotated[str | None, Argument(help="The agent to act for. The default is you.")]
Body = Annotated[str | None, Option(help="The text, @FILE to read a file, or - for stdin.")]
Subject = Annotated[str | None, Option(help="One line that says what the message is about.")]
Sender = Annotated[str | None, Option("--from", help="The name to send under.")]
Type = Annotated[
    str | None, Option("--type", help="The message's type, such as task, query, reply or status.")
]
Id = Annotated[
    str | None,
    Option("--id", help="An id of your choice. A message sent twice with it is delivered once."),
]
ReplyTo = Annotated[str | None, Option(help="The id of the message that this answers.")]
Timestamp = Annotated[
    str | None, Option(help="The message's time, in ISO 8601. The default is now.")
]
Immediate = Annotated[
    bool,
    Option(
        "--immediate/--soon",
        "-i",
        help="Ask the recipient's harness to interrupt its turn for this message.",
    ),
]
Urgency = Annotated[
    str | None,
    Option(help="`soon`, or `immediate` (also `now` or `urgent`), which acts as --immediate."),
]
Force = Annotated[
    bool, Option("--force", help="Queue the message even if no agent has ever had that name.")
]
SkipGate = Annotated[
    bool,
    Option("--skip-gate", help="Do not run the gate (the test command). The skip is recorded."),
]
Result = Annotated[str | None, Option(help="The task's outcome in words: TEXT, @FILE, or -.")]
Raw = Annotated[bool, Option("--raw", "-r", help="Print only the bare result.")]
Listen = Annotated[
    bool, Option("--listen", "-l", help="Afterwards, wait for your next message, as `listen` does.")
]
ListenTimeout = Annotated[
    float | None, Option(parser=times.seconds, help="Seconds for --listen to wait.")
]
Quiet = Annotated[
    bool, Option("--quiet", "-q", help="Do not print the hint about what to do next.")
]
Wait = Annotated[
    float | None, Argument(parser=times.seconds, help="Seconds to wait; 0 is for ever.")
]


def words(metavar: str) -> object:
    """Declare a list of positional arguments, which the command itself interprets."""
    return Argument(metavar=metavar, show_default=False)


def fill(given: list[str] | None, **flags: str | None) -> list[str | None]:
    """Return the flags' values in order, taking a positional word for each that is None."""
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
    """Pick an optional name and an optional number, in either order, from positional words."""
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


def text_from(value: str | None, flag: str = "--body", limit: str = "max_body_bytes") -> str:
    """Return the text that an argument stands for.

    `-` is stdin, `@FILE` a file, `@@` a literal @, and anything else the text itself. `limit` names
    the setting that bounds how much is read.
    """
    value = required(value, flag)
    if value == "-":
        return required(
            _read(sys.stdin.buffer, "stdin", limit) if sys.stdin else "", f"{flag} (from stdin)"
        )
    if value.startswith("@@") or not value.startswith("@"):
        return value.removeprefix("@")
    from pathlib import Path  # slow to import, and most calls do not need it

    name = value[1:]
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    looks_like_a_path = name.split() == [name] and ("/" in name or bool(path.suffix))
    if not (name and os.access(path, os.F_OK)) and not looks_like_a_path:
        return value  # such as "@alice, please look"
    preapproval.check_file(path)
    try:
        with path.open("rb") as file:
            return required(_read(file, str(path), limit), f"{flag} (from {path})")
    except OSError as error:
        hint = f"Check the path, or write @{value} to send the text itself."
        raise usage(f"Cannot read {path}: {error.strerror}.", hint) from None


def file_text(name: str, what: str) -> str:
    """Return the text of a file or, for `-`, of stdin."""
    if name == "-":
        return text_from("-", what)
    try:
        with open(name, "rb") as file:  # noqa: PTH123 - pathlib is slow to import
            return required(_read(file, name, "max_body_bytes"), f"{what} (from {name})")
    except OSError as error:
        raise usage(f"Cannot read {name}: {error.strerror}.", "Check the path.") from None


def _read(file: BinaryIO, name: str, setting: str) -> str:
    # `hello` gives no limit when the settings are unreadable; asking for it then raises the cause.
    limit = invocation.client().welcome.get(setting) or int(
        invocation.call("config.get", key=setting)["value"]
    )
    if len(data := file.read(limit + 1)) > limit:
        hint = f"Send a path instead, or raise {setting}."
        raise RhizoError("too_large", f"{name} has more than the limit of {limit} bytes.", hint)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        hint = "Save it as UTF-8, or encode it, as with base64."
        raise usage(f"{name} is not UTF-8 text (at byte {error.start}).", hint) from None
