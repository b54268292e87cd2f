"""Land this worktree's commits through the merge queue.

It waits, and exits with 0 only if they landed. In a session it stops waiting on entering review, or
after 90 seconds, and the outcome comes as mail.

Example:
  rhizoctl land --task api
"""

import sys
from typing import Annotated, Any

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.arguments import text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.errors import REFUSED, usage

app = typer.Typer()
Id = Annotated[str, Argument(metavar="ID", help="From `land`, or from `land list`.")]
COLUMNS = ("id", "agent", "state", "commit", "task", "subject", "note")


@app.callback(invoke_without_command=True)
def land(
    context: typer.Context,
    task: Annotated[str | None, Option(help="Complete this task when it lands.")] = None,
    reviewer: Annotated[str | None, Option(help="NAME, @TAG or human.")] = None,
    no_wait: Annotated[bool, Option("--no-wait", help="Get the outcome as mail.")] = False,
) -> None:
    if context.invoked_subcommand:
        if task or reviewer or no_wait:
            hint = "--task, --reviewer and --no-wait are for `land` by itself."
            raise usage(f"`land {context.invoked_subcommand}` does not take that option.", hint)
        return
    landing = call("land.submit", task=task, reviewer=reviewer)
    if not no_wait:
        try:
            landing = call("land.wait", id=landing["id"], timeout=invocation.timeout())
        except KeyboardInterrupt:
            invocation.say(f"It goes on. To withdraw it: rhizoctl land cancel {landing['id']}")
            raise
    output.verdict(landing, _outcome(landing))
    if not no_wait and landing["state"] != "landed":
        sys.exit(REFUSED)


@app.command("list")
def landings() -> None:
    """List this repository's landings, oldest first.

    Example:
      rhizoctl land list --json
    """
    found = call("land.list", ended=None if invocation.wants_json() else 20)
    shown = [each | {"commit": each["commit"][:12], "note": _note(each)} for each in found]
    rows = [[each[column] or "" for column in COLUMNS] for each in shown]
    output.result(found, output.table([c.upper() for c in COLUMNS], rows, "No landings."))


@app.command()
def check(
    landing_id: Annotated[
        str | None, Argument(metavar="[ID]", help="Check this landing, merged into the branch.")
    ] = None,
) -> None:
    """Run setup and the gate on the branch's tip, and move nothing.

    It exits with 0 only if they pass.

    Example:
      rhizoctl land check
    """
    checked = call("land.check", id=landing_id, timeout=invocation.timeout())
    heading = f"{checked['commit'][:12]} in {checked['seconds']:.1f} s"
    if checked["passed"]:
        output.result(checked, f"PASSED {heading}: `{checked['gate']}`")
    else:
        output.verdict(checked, f"FAILED {heading}\n{checked['detail']}")
        sys.exit(REFUSED)


@app.command()
def cancel(landing_id: Id) -> None:
    """Withdraw a landing, and stop its gate.

    Example:
      rhizoctl land cancel land_5c0f3a91d2
    """
    landing = call("land.cancel", id=landing_id)
    output.result(landing, f"CANCELLED {landing['id']}")


@app.command()
def diff(landing_id: Id) -> None:
    """Show a landing's commits, and what they change.

    Example:
      rhizoctl land diff land_5c0f3a91d2
    """
    found = call("land.diff", id=landing_id)
    if invocation.wants_json():
        output.json(found)
    else:
        output.raw(found["diff"])


@app.command()
def approve(landing_id: Id) -> None:
    """Let another's landing go on from review. The approval is of its commit.

    Example:
      rhizoctl land approve land_5c0f3a91d2
    """
    landing = call("land.approve", id=landing_id)
    output.result(landing, f"APPROVED {landing['id']} (commit {landing['commit'][:12]})")


@app.command()
def reject(
    landing_id: Id,
    body: Annotated[str, Option("--body", "-b", help="Why: the text, @FILE, or - for stdin.")],
) -> None:
    """Send another's landing back from review.

    Example:
      rhizoctl land reject land_5c0f3a91d2 --body "The migration has no way back"
    """
    landing = call("land.reject", id=landing_id, body=text_from(body, "--body"))
    output.result(landing, f"REJECTED {landing['id']}")


def _outcome(landing: dict[str, Any]) -> str:
    """Return the text that `land` prints for the landing's state."""
    heading, branch = f"{landing['state'].upper()} {landing['id']}", landing["branch"]
    match landing["state"]:
        case "landed":
            checked = (
                f"It passed `{landing['gate']}`." if landing["gate"] else "Nothing was checked."
            )
            approved = f" {landing['decided_by']} approved it." if landing["decided_by"] else ""
            tip, detail = landing["tip"][:12], landing["detail"] or checked
            return f"{heading}: {branch} is at {tip}. {detail}{approved}"
        case "conflict":
            lines = [f"{heading}: nothing was moved. {landing['detail']}", *landing["files"]]
            return "\n  ".join(lines)
        case "failed":
            return f"{heading}: nothing was moved.\n{landing['detail']}"
        case "rejected" | "cancelled":
            return f"{heading} by {landing['decided_by']}\n{landing['detail']}".strip()
    note = f" ({_note(landing)})" if _note(landing) else ""
    return f"{heading}{note}: it has not landed yet. The outcome comes as mail."


def _note(landing: dict[str, Any]) -> str:
    """Return one line on why the landing waits, or on how it ended."""
    if landing["state"] == "in_review":
        return f"waits for {landing['reviewer']}"
    text: str = landing["blocked"] or ", ".join(landing["files"]) or landing["detail"]
    return text.partition("\n")[0]
