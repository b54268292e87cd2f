"""Share values and lists with other agents. Keys are grouped in named rooms.

Example:
  rhizoctl blackboard set design database postgres
"""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from rhizoctl.cli import output, times
from rhizoctl.cli.arguments import text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call, wants_json
from rhizoctl.common import files
from rhizoctl.common.errors import usage
from rhizoctl.common.text import to_json

app = typer.Typer()
Text = Annotated[str, Argument(help="The text, @FILE to read a file, or - for stdin.")]
Ttl = Annotated[
    int | None,
    Option(parser=times.whole_seconds, help="Seconds that the whole room lasts; 0 is for ever."),
]


@app.command("set")
def set_value(
    room: str,
    key: str,
    value: Text,
    if_rev: Annotated[
        int | None,
        Option(help="Set it only if the key has this revision. 0 means that it has no value yet."),
    ] = None,
    ttl: Ttl = None,
) -> None:
    """Set a key's value, and add one to its revision number.

    Example:
      rhizoctl blackboard set design spec @spec.json --if-rev 3
    """
    params = {"room": room, "key": key, "if_rev": if_rev, "ttl": ttl}
    output.result(call("blackboard.set", params, value=text_from(value, "VALUE")), "OK")


@app.command()
def get(room: str, key: str) -> None:
    """Print a value, or a list as JSON. If there is neither, print nothing.

    Example:
      rhizoctl blackboard get design spec
    """
    found = call("blackboard.get", room=room, key=key)
    if wants_json():
        output.json(found)
    elif value := found["value"]:
        output.raw(value if isinstance(value, str) else to_json(value))


@app.command()
def append(room: str, key: str, entry: Text, ttl: Ttl = None) -> None:
    """Add an entry to a list, and print its new length.

    Example:
      rhizoctl blackboard append design ideas "Cache the index"
    """
    counts = call("blackboard.append", room=room, key=key, entry=text_from(entry, "ENTRY"), ttl=ttl)
    output.result(counts, counts["length"])


@app.command()
def rev(room: str, key: str) -> None:
    """Print a value's revision, or 0 if it is unset.

    Example:
      rhizoctl blackboard rev design spec
    """
    revision = call("blackboard.get", room=room, key=key)["rev"]
    output.result({"rev": revision}, revision)


@app.command()
@app.command("dump", hidden=True)
def snapshot(room: str, file: Annotated[Path | None, Argument()] = None) -> None:
    """Print everything in a room as JSON, or save it in a file.

    Example:
      rhizoctl blackboard snapshot design
    """
    found = call("blackboard.snapshot", room=room)
    if not file:
        return output.json(found)
    try:
        files.write_atomically(file, f"{to_json(found, 2)}\n")
    except OSError as error:
        raise usage(f"Cannot write {file}: {error.strerror}.", "Check the path.") from None
    return output.result({"file": str(file)}, "OK")


@app.command()
@app.command("restore", hidden=True)
def load(
    room: str,
    source: Annotated[str, Argument(help="A file, JSON itself, or - for stdin.")],
    ttl: Ttl = None,
) -> None:
    """Merge a snapshot into a room. Lists of the same names are replaced.

    Example:
      rhizoctl blackboard load design design.json
    """
    is_a_file = not source.lstrip().startswith(("{", "@")) and source != "-"
    hint = "Give what `blackboard snapshot` wrote."
    if is_a_file and not os.access(source, os.F_OK):
        raise usage(f"There is no file {source[:200]!r}.", hint)
    try:
        given = f"@{Path(source).absolute()}" if is_a_file else source
        found = json.loads(text_from(given, "SOURCE", limit="max_frame_bytes"))
    except (ValueError, RecursionError) as error:
        raise usage(f"The snapshot is not JSON: {error}.", hint) from None
    if not isinstance(found, dict) or not found.keys() & {"kv", "lists"}:
        raise usage("The snapshot has neither `kv` nor `lists`.", hint)
    call("blackboard.load", room=room, kv=found.get("kv"), lists=found.get("lists"), ttl=ttl)
    output.result({"room": room}, "OK")


@app.command()
def delete(room: str, key: str) -> None:
    """Remove a key's value, list and revision.

    Example:
      rhizoctl blackboard delete design ideas
    """
    call("blackboard.delete", room=room, key=key)
    output.result({"room": room, "key": key}, "OK")


@app.command()
def clear(room: str) -> None:
    """Empty a room.

    Example:
      rhizoctl blackboard clear design
    """
    call("blackboard.delete", room=room)
    output.result({"room": room}, "OK")
