"""Land this worktree's commits through the merge queue.

The command waits for the outcome. It exits with 0 only if the commits have landed or, with pull
requests, are in a pull request.

It stops waiting if the landing branch fails the gate even without your commits. In a harness
session, it also stops waiting when a review begins, or after 90 seconds. The outcome then comes as
mail.

Example:
  rhizoctl land --task api
"""

import os
import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from rhizoctl.cli import history, invocation, output
from rhizoctl.cli.arguments import Result, text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.errors import REFUSED, usage
from rhizoctl.common.text import duration, one_line

app = typer.Typer()
Id = Annotated[
    str, Argument(metavar="ID", help="The landing's id, as `land` or `land list` shows it.")
]
NoWait = Annotated[bool, Option("--no-wait", help="Return at once, and get the outcome as mail.")]
COLUMNS = ("id", "agent", "state", "commit", "task", "subject", "note")


@app.callback(invoke_without_command=True)
def land(
    context: typer.Context,
    task: Annotated[str | None, Option(help="Complete this task when it lands.")] = None,
    result: Result = None,
    reviewer: Annotated[
        str | None, Option(help="Who is to review the change: NAME, @TAG or human.")
    ] = None,
    no_wait: NoWait = False,
) -> None:
    if context.invoked_subcommand:
        if task or result or reviewer or no_wait:
            hint = "--task, --result, --reviewer and --no-wait are for `land` by itself."
            raise usage(f"`land {context.invoked_subcommand}` does not take that option.", hint)
        return
    result = result and text_from(result, "--result")
    _await_outcome(call("land.submit", task=task, result=result, reviewer=reviewer), no_wait)


@app.command("list")
def landings() -> None:
    """List this repository's landings, oldest first.

    Example:
      rhizoctl land list --json
    """
    found = call("land.list", ended=None if invocation.wants_json() else 20)
    shown = [each | {"commit": each["commit"][:12], "note": _note(each)} for each in found]
    rows = [[each[column] or "" for column in COLUMNS] for each in shown]
    headings, cut, drop = [c.upper() for c in COLUMNS], ("SUBJECT", "NOTE"), ("COMMIT", "TASK")
    output.result(found, output.table(headings, rows, "No landings.", cut=cut, drop=drop))


@app.command()
def check(
    landing_id: Annotated[
        str | None,
        Argument(metavar="[ID]", help="Check the branch with this landing merged into it."),
    ] = None,
) -> None:
    """Run `worktree.setup` and the gate on the landing branch, without landing anything.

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
def sync() -> None:
    """Fetch land.upstream now, and wait until what is new there has been acted on.

    With pull requests, their checks, reviews and merges are read too.

    Example:
      rhizoctl land sync
    """
    synced = call("land.sync", timeout=invocation.timeout())
    text = f"SYNCED: {synced['upstream']} is at {synced['commit'][:12]}."
    if synced["branch"] != synced["upstream"]:
        text += f" {synced['branch']} is at {synced['tip'][:12]}."
    output.result(synced, text)


@app.command()
def cancel(landing_id: Id) -> None:
    """Withdraw a landing, and stop its gate.

    Example:
      rhizoctl land cancel land_5c0f3a91d2
    """
    landing = call("land.cancel", id=landing_id)
    output.result(landing, f"CANCELLED {landing['id']}")


@app.command()
def revert(
    landing_id: Id,
    note: Annotated[
        str | None,
        Option(help="Instructions for the agent that takes the task next: the text, or @FILE."),
    ] = None,
    no_wait: NoWait = False,
) -> None:
    """Undo a landing through the queue, and reopen its task.

    Without --note, the task stays stalled until you give instructions with `task reopen`.

    Example:
      rhizoctl land revert land_5c0f3a91d2 --note "Keep the old route working"
    """
    _await_outcome(
        call("land.revert", id=landing_id, note=note and text_from(note, "--note")), no_wait
    )


@app.command()
def log(
    wanted: Annotated[
        str | None,
        Argument(
            metavar="[ID]", help="The id of a run of the gate, or of a landing to see its last run."
        ),
    ] = None,
) -> None:
    """Print the full output of a run of the gate, by default this repository's last.

    Example:
      rhizoctl land log land_5c0f3a91d2
    """
    page = call("land.log", id=wanted)
    run, parts = page["run"], [page["text"]]
    while page["next_offset"]:
        page = call("land.log", id=run["id"], offset=page["next_offset"])
        parts.append(page["text"])
    if invocation.wants_json():
        return output.json(page | {"text": "".join(parts)})
    took = duration((run["ended_at"] or time.time()) - run["started_at"])
    checked = ", ".join(run["landings"]) or "the tip alone"
    invocation.say(f"{run['id']} ({run['outcome']}, {took}) at {run['commit'][:12]}: {checked}")
    return output.raw("".join(parts))


@app.command()
def diff(landing_id: Id) -> None:
    """Show a landing's task, the gate's verdict, its commits, and what they change.

    Example:
      rhizoctl land diff land_5c0f3a91d2
    """
    found = call("land.diff", id=landing_id)
    if invocation.wants_json():
        output.json(found)
    else:
        output.line("\n".join(_for_reviewer(found)))
        output.raw(found["diff"])


@app.command()
def approve(landing_id: Id) -> None:
    """Approve someone else's landing that is in review. The approval covers only its commit.

    Example:
      rhizoctl land approve land_5c0f3a91d2
    """
    landing = call("land.approve", id=landing_id)
    output.result(
        landing,
        f"APPROVED {landing['id']} (commit {landing['commit'][:12]}). Rhizo now takes it to "
        f"{landing['branch']}, through the gate, and tells {landing['agent']}.",
    )


@app.command()
def reject(
    landing_id: Id,
    body: Annotated[
        str, Option("--body", "-b", help="Your reason: the text, @FILE, or - for stdin.")
    ],
) -> None:
    """Reject someone else's landing that is in review, and send it back to its author.

    Example:
      rhizoctl land reject land_5c0f3a91d2 --body "The migration has no way back"
    """
    landing = call("land.reject", id=landing_id, body=text_from(body, "--body"))
    output.result(landing, f"REJECTED {landing['id']}")


def _await_outcome(landing: dict[str, Any], no_wait: bool) -> None:
    if not no_wait:
        try:
            options = {"timeout": invocation.timeout(), "progress": os.isatty(2)}
            landing = call("land.wait", options, id=landing["id"], until_pushed=True)
        except KeyboardInterrupt:
            invocation.say(f"It goes on. To withdraw it: rhizoctl land cancel {landing['id']}")
            raise
    output.verdict(landing, _outcome(landing))
    if not (no_wait or landing["state"] == "landed" or _is_in_pull_request(landing)):
        sys.exit(REFUSED)


def _is_in_pull_request(landing: dict[str, Any]) -> bool:
    return landing["state"] == "in_review" and bool(landing["url"])


def _for_reviewer(found: dict[str, Any]) -> Iterator[str]:
    """Yield the lines above a diff. Others' text is indented, so it cannot pass for the patch."""
    if task := found["task"]:
        yield f"Task: {task['id']}"
        for name in ("title", "deliverable", "note", "spec"):
            if task[name]:
                yield f"  {name}: " + "\n    ".join(task[name].splitlines())
        yield from ("History:", *map(history.line, task["history"]))
    if found["protected"]:
        yield one_line(f"Protected files: {', '.join(found['protected'])}")
    yield from (one_line(f"Gate: {found['verdict']}"), "")


def _outcome(landing: dict[str, Any]) -> str:
    """Return the text that `land` prints for the landing's state."""
    heading, branch = f"{landing['state'].upper()} {landing['id']}", landing["branch"]
    match landing["state"]:
        case "landed":
            checked = (
                f"It passed `{landing['gate']}`." if landing["gate"] else "Nothing was checked."
            )
            is_reviewed = landing["decided_by"] not in (None, landing["agent"])
            approved = f" {landing['decided_by']} approved it." if is_reviewed else ""
            tip, detail = landing["tip"][:12], landing["detail"] or checked
            return f"{heading}: {branch} is at {tip}. {detail}{approved}"
        case "conflict":
            lines = [f"{heading}: nothing was moved. {landing['detail']}", *landing["files"]]
            return "\n  ".join(lines)
        case "failed":
            return f"{heading}: nothing was moved.\n{landing['detail']}"
        case "rejected" | "cancelled":
            by = f" by {landing['decided_by']}" if landing["decided_by"] else ""
            return f"{heading}{by}\n{landing['detail']}".strip()
        case "in_review" if landing["url"]:
            return f"{heading}: {landing['url']}\nIt lands when that is merged."
        case "queued" if landing["held_since"]:
            return f"{heading}: {landing['detail']}"
    note = f" ({_note(landing)})" if _note(landing) else ""
    return f"{heading}{note}: it has not landed yet. The outcome comes as mail."


def _note(landing: dict[str, Any]) -> str:
    """Return one line on why the landing waits, or on how it ended."""
    if landing["state"] == "in_review":
        return str(landing["url"] or f"waits for {landing['reviewer']}")
    if since := landing.get("checking_since"):
        size = len(landing["runs"][-1]["landings"])
        return f"checking for {duration(time.time() - since)}" + (
            f", in a batch of {size}" if size > 1 else ""
        )
    text: str = landing["blocked"] or ", ".join(landing["files"]) or landing["detail"]
    if not text and (position := landing.get("position")):
        return f"number {position}, queued for {duration(time.time() - landing['created_at'])}"
    return text.partition("\n")[0]
