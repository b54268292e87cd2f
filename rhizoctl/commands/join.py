import sys
from typing import Annotated

from rhizoctl.cli import invocation, output, pairing
from rhizoctl.cli.arguments import required, words
from rhizoctl.cli.declarations import Option

LONGEST = 4096


def main(
    given: Annotated[list[str] | None, words("CODE")] = None,
    stdin: Annotated[
        bool, Option("--stdin", help="Read the code from stdin, so that `ps` cannot show it.")
    ] = False,
    projects: pairing.Projects = None,
    interrupt: pairing.Interrupt = False,
    name: pairing.HostName = None,
) -> None:
    """Pair with the host that made an invitation.

    Example:
      rhizoctl join rhz1_...
      pbpaste | rhizoctl join --stdin --name alice
    """
    code = " ".join(given or [])
    if (stdin or code == "-") and sys.stdin:
        code = sys.stdin.buffer.read(LONGEST).decode(errors="replace")
    peer = invocation.call(
        "peers.join",
        code=required(code, "CODE"),
        projects=pairing.projects(projects),
        may_interrupt=interrupt,
        name=name,
    )
    output.result(peer, f"Paired with {peer['name']} ({peer['host_id'][:16]}): {peer['state']}.")
    invocation.say(f"Its agents are NAME@{peer['name']}. It {pairing.describe(peer)}.")
