"""Hold a vote whose votes stay secret until it closes.

Example:
  rhizoctl ballot open framework --options react,vue,svelte
"""

from typing import Annotated

import typer

from rhizoctl.cli import output, times
from rhizoctl.cli.arguments import Raw, csv
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, say

app = typer.Typer()


@app.command("open")
def open_ballot(
    ballot: str,
    options: Annotated[str, Option(help="The choices, with commas between.")],
    voters: Annotated[
        str | None, Option(help="The agents that may vote. By default, anyone may.")
    ] = None,
    ttl: Annotated[
        int | None,
        Option(
            parser=times.whole_seconds, help="Seconds that the ballot lasts. The default is 3600."
        ),
    ] = None,
) -> None:
    """Open a ballot. With --voters, it closes when all of them have voted.

    Example:
      rhizoctl ballot open framework --options react,vue,svelte --voters claude,gpt,gemini
    """
    opened = call("ballot.open", id=ballot, options=csv(options), voters=csv(voters), ttl=ttl)
    output.result(opened, "OPEN")


@app.command()
def cast(
    ballot: str,
    vote: Annotated[str, Option(help="Your choice.")],
    voter: Annotated[str | None, Option(help="The name to vote under.")] = None,
) -> None:
    """Vote. Until the ballot closes you may change your mind.

    Example:
      rhizoctl ballot cast framework --vote svelte
    """
    output.result(call("ballot.cast", id=ballot, vote=vote, agent=voter), "VOTED")


@app.command()
def status(ballot: str) -> None:
    """Print, as JSON, how many agents have voted. Their choices are not shown.

    Example:
      rhizoctl ballot status framework
    """
    output.json(call("ballot.status", id=ballot))


@app.command()
def tally(
    ballot: str,
    close: Annotated[bool, Option("--close", "-c", help="Close the ballot first.")] = False,
    raw: Raw = False,
) -> None:
    """Print the result of a closed ballot as JSON or, with --raw, its winner.

    Example:
      rhizoctl ballot tally framework --close
    """
    result = call("ballot.tally", id=ballot, close=close)
    output.json_or_raw(result, result["winner"] or "", raw)
    if not result["winner"]:
        say(f"There is no winner: {'it is a tie' if result['total_votes'] else 'nobody voted'}.")
