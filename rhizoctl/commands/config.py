"""See the settings in force, and where each comes from.

Example:
  rhizoctl config show
"""

from typing import Annotated

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call

app = typer.Typer()


@app.command()
def show() -> None:
    """Show every setting with its source. Secrets and passwords are masked.

    Example:
      rhizoctl --profile staging config show --json
    """
    shown = call("config.show")
    settings = shown.pop("settings")
    if invocation.wants_json():
        output.json(settings | shown, indent=2)
    else:
        rows = [
            (key, each["value"], each["source"], each["detail"]) for key, each in settings.items()
        ]
        output.line(output.table(("SETTING", "VALUE", "SOURCE", "DETAIL"), rows))
        output.line(f"\nProfile: {shown['active_profile']}")


@app.command()
def get(key: str) -> None:
    """Print one setting's value.

    Example:
      rhizoctl config get project
    """
    setting = call("config.get", key=key)
    output.result(setting, setting["value"])


@app.command()
def path() -> None:
    """List the config files that Rhizo looks for.

    Example:
      rhizoctl config path
    """
    files = call("config.paths")
    lines = [
        f"{file['source'].capitalize():16}: {file['path']} "
        f"({'found' if file['exists'] else 'not found'})"
        for file in files
        if file["exists"] or not file["source"].startswith("local")
    ]
    output.result(files, "\n".join(lines))


@app.command()
def init(
    user: Annotated[
        bool, Option("--user", help="Write your user file, which applies to every project.")
    ] = False,
    project: Annotated[bool, Option("--project", help="Write .rhizo.toml (default).")] = False,
    force: Annotated[bool, Option("--force", "-f", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a starter file that lists the settings.

    Example:
      rhizoctl config init --user
    """
    written = call("config.init", user=user and not project, force=force)
    output.result({"path": written}, written)


@app.command()
def trust() -> None:
    """Accept the settings in this repository's files that need your consent.

    Those are settings such as a URL, a secret, a name or a command. Read the files first.

    Example:
      rhizoctl config trust
    """
    files, lines = call("config.trust"), []
    for file in files:
        lines.append(f"Trusted {file['path']}")
        lines += [f"  {key} = {value}" for key, value in file["settings"].items()]
    output.result(files, "\n".join(lines) or "There is no workspace config here to trust.")
