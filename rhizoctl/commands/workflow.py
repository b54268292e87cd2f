"""Run steps in the order of their dependencies.

Its steps are fixed when it is defined, and workers ask for them. For work that wakes an agent and
can be edited, use `task`. For jobs that do not depend on each other, use `queue`.

Example:
  rhizoctl workflow define release --steps lint,test,deploy --deps "test:lint;deploy:test"
"""

from typing import Annotated

import typer

from rhizoctl.cli import diagrams, output, tables, times
from rhizoctl.cli.arguments import Raw, csv, text_from
from rhizoctl.cli.colour import StyledText
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Keep, Lease, RunId, Token
from rhizoctl.commands._command_classes import WaitCommand
from rhizoctl.common.errors import usage

app = typer.Typer()
STATES = ("ready", "claimed", "pending", "completed")


@app.command()
@app.command("dag", hidden=True)
def define(
    flow: str,
    steps: Annotated[str, Option(help="The steps' names, with commas between.")],
    deps: Annotated[
        str | None, Option(help='What each step waits for, as in "test:lint;deploy:test,build".')
    ] = None,
    ttl: Annotated[
        int | None,
        Option(
            parser=times.whole_seconds,
            help="Seconds that the workflow is kept after its last change.",
        ),
    ] = None,
) -> None:
    """Define a workflow.

    Example:
      rhizoctl workflow define release --steps lint,test,deploy --deps "test:lint;deploy:test"
    """
    output.result(call("workflow.define", id=flow, steps=csv(steps), deps=deps, ttl=ttl), "DEFINED")


@app.command("next", cls=WaitCommand)
def ready(
    flow: str,
    claim: Annotated[bool, Option("--claim", help="Lease the first ready step.")] = False,
    lease: Lease = None,
    keep: Keep = False,
    run_id: RunId = None,
    raw: Raw = False,
) -> None:
    """Print the steps that are ready, as JSON. With --raw, print one step on each line.

    With --claim, the field `step` names the step that you now hold, for 300 seconds by default.

    Example:
      rhizoctl workflow next release --claim --raw
    """
    if not claim and (lease or keep or run_id):
        raise usage("--lease, --keep and --run-id are for --claim.", "Add it, or leave them out.")
    found = call("workflow.next", id=flow, claim=claim, lease=lease, keep=keep, run_id=run_id)
    output.json_or_raw(found, (found["step"] or "") if claim else "\n".join(found["ready"]), raw)


@app.command(cls=WaitCommand)
def renew(flow: str, step: str, lease: Lease = None, token: Token = None) -> None:
    """Keep a claimed step for longer.

    Example:
      rhizoctl workflow renew release test --lease 600
    """
    output.result(call("workflow.renew", id=flow, step=step, lease=lease, token=token), "RENEWED")


@app.command()
def resolve(
    flow: str,
    step: str,
    text: Annotated[
        str | None, Option("--output", help="The step's output: the text, @FILE, or - for stdin.")
    ] = None,
    token: Token = None,
    raw: Raw = False,
) -> None:
    """Complete a step, and print the steps that became ready as a result.

    Example:
      rhizoctl workflow resolve release lint --output "lint passed"
    """
    params = {"id": flow, "step": step, "token": token}
    ended = call("workflow.resolve", params, output=text and text_from(text, "--output"))
    output.json_or_raw(ended, "\n".join(ended["unlocked"]), raw)


@app.command()
def fail(
    flow: str,
    step: str,
    reason: Annotated[str | None, Option(help="What went wrong.")] = None,
    token: Token = None,
) -> None:
    """Mark a step as failed, which fails the whole workflow.

    Example:
      rhizoctl workflow fail release test --reason "3 tests fail"
    """
    output.json(call("workflow.fail", id=flow, step=step, reason=reason, token=token))


@app.command()
def status(flow: str, raw: Raw = False) -> None:
    """Print every step with its state and output, as JSON.

    Example:
      rhizoctl workflow status release --raw
    """
    found = call("workflow.status", id=flow)
    output.json_or_raw(found, found["status"], raw)


@app.command()
def show(
    flow: str,
    mermaid: Annotated[bool, Option("--mermaid", help="Print Mermaid source.")] = False,
) -> None:
    """Draw the steps, what each waits for, and its state.

    Example:
      rhizoctl workflow show release --mermaid > release.mmd
    """
    found = call("workflow.status", id=flow)
    if mermaid:
        source = diagrams.mermaid(found)
        output.result(found | {"mermaid": source}, source)
    else:
        output.result(found, StyledText.of_lines(diagrams.draw(found, tables.terminal_width())))


@app.command("list")
def flows() -> None:
    """List the workflows, with how many steps are in each state.

    Example:
      rhizoctl workflow list
    """
    found = call("workflow.list")
    rows = [[f["flow_id"], f["status"], *(len(f[state]) for state in STATES)] for f in found]
    headings = [heading.upper() for heading in ("workflow", "status", *STATES)]
    output.result(found, output.table(headings, rows, "No workflows found."))
