"""Pass files between paired hosts. Nothing is written until its recipient accepts.

Example:
  rhizoctl files send --to reviewer@alice trace.zip
"""

from typing import Annotated

import typer

from rhizoctl.cli import output
from rhizoctl.cli.arguments import Sender, fill, required, words
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call

app = typer.Typer()
Id = Annotated[
    str, Argument(metavar="ID", help="The offer's id, as the offer or `files list` shows it.")
]
COLUMNS = ("id", "direction", "state", "from", "to", "size", "name", "path")


@app.command()
def send(
    given: Annotated[list[str] | None, words("[TO] PATH")] = None,
    to: Annotated[str | None, Option(help="[PROJECT/]NAME@HOST")] = None,
    note: Annotated[str | None, Option(help="Text to show with the offer.")] = None,
    sender: Sender = None,
) -> None:
    """Offer a copy of a file of up to 64 MiB. The offer lasts for a day.

    Example:
      rhizoctl files send --to reviewer@alice trace.zip --note "From the failing run"
    """
    to, path = fill(given, to=to, path=None)
    path, to = required(path, "PATH"), required(to, "--to")
    offer = call("files.send", agent=sender, to=to, path=path, note=note)
    output.result(offer, "OFFERED {id} -> {to}: {name} ({size} bytes)".format_map(offer))


@app.command("list")
def offers() -> None:
    """List the offers that this host has made and received.

    Example:
      rhizoctl files list --json
    """
    found = call("files.list")
    rows = [["" if each[key] is None else each[key] for key in COLUMNS] for each in found]
    output.result(found, output.table([key.upper() for key in COLUMNS], rows, "No offers."))


@app.command()
def accept(
    offer: Id,
    into: Annotated[
        str | None,
        Option(
            metavar="FOLDER",
            help="The folder to save the file in. The default is a private folder of Rhizo's.",
        ),
    ] = None,
) -> None:
    """Fetch an offered file, check it, and print where it is. It never replaces a file.

    Example:
      rhizoctl files accept file_5c0f3a91d27be468 --into .
    """
    accepted = call("files.accept", id=offer, into=into)
    output.result(accepted, accepted["path"])


@app.command()
def cancel(offer: Id) -> None:
    """Withdraw an offer, or decline one.

    Example:
      rhizoctl files cancel file_5c0f3a91d27be468
    """
    output.result(call("files.cancel", id=offer), f"Cancelled {offer}.")
