"""Keep a short guide to Rhizo in a file that agents read, such as AGENTS.md.

Example:
  rhizoctl guide install
"""

from pathlib import Path
from typing import Annotated

import typer

from rhizoctl.cli import installation, output
from rhizoctl.cli.declarations import Argument
from rhizoctl.common.errors import RhizoError

app = typer.Typer()

File = Annotated[Path, Argument(help="The file, or a folder for its AGENTS.md.")]
DEFAULT = Path("AGENTS.md")


@app.command()
def install(file: File = DEFAULT) -> None:
    """Add the guide, or bring it up to date. The rest of the file is kept.

    Example:
      rhizoctl guide install CLAUDE.md
    """
    installation.finish(installation.call("setup.install", harnesses=[], guide=_path(file)))


@app.command()
def uninstall(file: File = DEFAULT) -> None:
    """Remove the guide from the file.

    Example:
      rhizoctl guide uninstall
    """
    installation.finish(installation.call("setup.uninstall", harnesses=[], guide=_path(file)))


@app.command()
def check(file: File = DEFAULT) -> None:
    """Say whether the guide is INSTALLED, OUTDATED or NOT FOUND, or the file is MISSING.

    Example:
      rhizoctl guide check --json
    """
    (found,) = installation.call("setup.check", harnesses=[], guide=(path := _path(file)))
    if found["problem"]:
        message = f"Cannot use {path}: {found['problem']}."
        raise RhizoError("files_skipped", message, "Correct that and run the command again.")
    absent = "NOT FOUND" if Path(path).exists() else "MISSING"
    status = absent if found["state"] == "absent" else found["state"].upper()
    output.result({"status": status, "file": path}, f"[{status}] {path}")


def _path(file: Path) -> str:
    return str((file / DEFAULT if file.is_dir() else file).absolute())
