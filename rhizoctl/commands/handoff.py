from typing import Annotated

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.spawn_options import Mode, Model, describe


def main(
    name: Annotated[str, Argument(help="The agent.")],
    to: Annotated[str, Option(metavar="HARNESS", help="The harness to move it to, such as codex.")],
    model: Model = None,
    mode: Mode = None,
) -> None:
    """Move an agent to another harness, with its name, mail, task, locks and worktree.

    Its model and mode are not carried over. If the new harness fails to start, the old session is
    resumed.

    Example:
      rhizoctl handoff api --to codex
    """
    options = {"to": to, "model": model, "mode": mode, "timeout": invocation.timeout()}
    started = invocation.call("spawn.handoff", options, name=name)
    output.result(started, describe(started, "HANDED OFF"))
