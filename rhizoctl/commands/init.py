import os
import sys
from typing import Annotated, Any

import typer

from rhizoctl.cli import init_screen, installation, invocation, output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.installation import DryRun, Yes
from rhizoctl.cli.invocation import call
from rhizoctl.common.errors import REFUSED, RhizoError
from rhizoctl.common.text import printable

_GIVE_A_GATE = (
    "Nothing was changed. Correct that, or give the commands yourself:\n"
    "  rhizoctl init --gate 'TEST COMMAND' --setup 'INSTALL COMMAND'"
)


def main(
    yes: Yes = False,
    dry_run: DryRun = False,
    gate: Annotated[
        str | None, Option(metavar="COMMAND", help="The command that runs the project's tests.")
    ] = None,
    setup: Annotated[
        str | None,
        Option(metavar="COMMAND", help="The command that installs its dependencies. '' for none."),
    ] = None,
    pull_requests: Annotated[
        bool, Option("--pull-requests", help="Push each change, and open a pull request on GitHub.")
    ] = False,
) -> None:
    """Set this repository up for a team of agents.

    It finds the install and test commands, the branch to land on and your coding agents. It shows
    the settings, and asks. Then it writes and trusts them, connects the agents, and runs the tests
    as a landing would. Settings that exist are kept, so it is safe to run again.

    Example:
      rhizoctl init
      rhizoctl init --yes --gate 'make check'
    """
    choices = {"gate": gate, "setup": setup, "pull_requests": pull_requests}
    proposal = _agree(choices, may_ask=not (yes or dry_run) and os.isatty(0))
    _move_to(proposal["checkout"])
    planned = installation.call("setup.install", dry_run=True)
    if dry_run:
        output.result(proposal | {"setup": planned}, init_screen.proposal(proposal, planned))
        return
    _show(init_screen.proposal(proposal, planned))
    if not yes:
        if not installation.confirm("Go ahead?", default=True):
            raise typer.Abort
        _require_unchanged(proposal, call("init.propose", choices))

    changes = {each["key"]: each["value"] for each in proposal["settings"] if not each["is_kept"]}
    call("init.write", changes=changes)
    call("config.trust")
    installed = installation.call("setup.install")
    _show(init_screen.applied(proposal, installed))
    try:
        check = call("land.check", timeout=invocation.timeout())
    except KeyboardInterrupt:
        invocation.say("\nThe settings are in force, but unproved. Run this again to check them.")
        raise
    dialogs = installation.call("init.dialogs") if check["passed"] else []
    outcome = proposal | {"setup": installed, "check": check, "dialogs": dialogs}
    output.verdict(outcome, init_screen.ending(outcome))
    installation.require_none_skipped(installed)
    if not check["passed"]:
        sys.exit(REFUSED)


def _agree(choices: dict[str, Any], *, may_ask: bool) -> dict[str, Any]:
    """Return a proposal with a gate, adding the person's answers to `choices`."""
    proposal: dict[str, Any] = call("init.propose", choices)
    if proposal["missing"]:
        if not may_ask:
            message = "\n".join([*proposal["missing"], *proposal["notes"]])
            raise RhizoError("no_gate", message, _GIVE_A_GATE)
        proposal = _ask_for_commands(choices, proposal)
    if may_ask and proposal["can_use_pull_requests"]:
        branch = init_screen.value_of(proposal, "land.branch")
        question = (
            "This repository is on GitHub. Push each finished task and open a pull request, "
            f"instead of merging it into your local {branch}?"
        )
        if installation.confirm(printable(question), default=False):
            choices["pull_requests"] = True
            proposal = call("init.propose", choices)
    return proposal


def _require_unchanged(shown: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to overwrite, or to trust unseen, what was edited while the question waited."""
    if any(shown[part] != now[part] for part in ("file", "settings", "also_trusted")):
        message = "The repository's settings have changed since they were shown."
        raise RhizoError("settings_changed", message, "Nothing was changed. Run this again.")


def _ask_for_commands(choices: dict[str, Any], proposal: dict[str, Any]) -> dict[str, Any]:
    """Add the person's commands to `choices`, and return the proposal that they lead to."""
    invocation.say("\n".join(proposal["missing"]))
    if choices["setup"] is None:
        found = init_screen.value_of(proposal, "worktree.setup") or ""
        question = f"Which command installs the dependencies? Enter means {found or 'none'}"
        answer = typer.prompt(printable(question), default="", show_default=False, err=True)
        choices["setup"] = answer.strip() or None
    while True:
        choices["gate"] = typer.prompt("Which command runs the tests?", err=True)
        try:
            return dict(call("init.propose", choices))
        except RhizoError as error:
            if error.code != "gate_cannot_fail":
                raise
            invocation.say(f"{error.message}\n{error.hint}")


def _move_to(checkout: str) -> None:
    """Make later calls from the checkout's root, where the team's settings are trusted."""
    invocation.client().close()
    invocation.client.cache_clear()
    os.chdir(checkout)


def _show(text: str) -> None:
    """Print a step for a person to read. With --json, stdout is kept for the result."""
    (invocation.say if invocation.wants_json() else output.line)(text)
