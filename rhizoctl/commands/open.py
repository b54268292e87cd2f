import os
from pathlib import Path
from typing import Annotated, Any

from rhizoctl.cli import invocation, listener, output
from rhizoctl.cli.arguments import Listen, ListenTimeout, Quiet, csv
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call, say
from rhizoctl.common.errors import usage


def main(
    name: Annotated[
        str | None, Argument(help="The agent's name. Without it, Rhizo chooses one.")
    ] = None,
    tags: Annotated[
        str | None, Argument(help="Tags by which broadcasts find the agent, such as backend,qa.")
    ] = None,
    listen: Listen = False,
    listen_timeout: ListenTimeout = None,
    quiet: Quiet = False,
    rotary: Annotated[
        Path | None,
        Option(
            metavar="SOCKET",
            help="The socket of a rotary server, which gets the agent's mail as prompts.",
        ),
    ] = None,
) -> None:
    """Register as an agent. Later commands in this terminal use the name.

    Example:
      rhizoctl open worker-1 backend,qa --listen
    """
    if rotary and listen:
        raise usage("--rotary and --listen would compete for the mail.", "Give one of them.")
    agent = {"agent": name, "tags": csv(tags)}
    opened = _attach(rotary, agent) if rotary else call("agent.open", **agent)
    name = opened["agent"]
    opened["backlog"] = call("mail.count", agent=name)["count"]
    if opened["renamed_from"]:
        say(f"'{opened['renamed_from']}' is now '{name}', with its mail and all that it holds.")
    elif opened["reattached"]:
        say(f"'{name}' was active already; attached to it.")
    lines = [
        "[RHIZO BUS] Registered Successfully",
        f"- Agent Name : {name}",
        f"- Session ID : {opened['session_id'] or 'none'}",
        f"- Project    : {opened['project']}",
        f"- Tags       : {','.join(opened['tags'])}",
        f"- Redis URL  : {opened['redis_url']}",
    ]
    if opened["backlog"]:
        lines.append(f"[PENDING BACKLOG]: {opened['backlog']} waiting; `rhizoctl drain` reads it.")
    if listen:
        say("\n".join(lines))
        listener.listen_next(name, invocation.timeout(listen_timeout), quiet=quiet)
    else:
        output.result(opened, "\n".join(lines))


def _attach(socket: Path, agent: dict[str, Any]) -> Any:
    if not (token := os.environ.get("RX4_IPC_TOKEN")):
        hint = "Set it to the same secret here and for `rx4 serve`."
        raise usage("RX4_IPC_TOKEN is not set, and rotary takes no prompt without it.", hint)
    return call("rotary.attach", socket=str(socket.expanduser().absolute()), token=token, **agent)
