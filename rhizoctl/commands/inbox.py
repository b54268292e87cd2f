from typing import Annotated

from rhizoctl.cli import output, overview, tables
from rhizoctl.cli.arguments import name_and_number, words
from rhizoctl.cli.colour import Span, StyledText, tone_of
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, say, wants_json
from rhizoctl.common.text import one_line

LINES_SHOWN = 12
CHARACTERS_SHOWN = 2000


def main(
    given: Annotated[list[str] | None, words("[NAME] [COUNT]")] = None,
    limit: Annotated[int, Option(min=1, help="The largest number of messages.")] = 50,
    everything: Annotated[
        bool,
        Option(
            "--all", "-a", help="Show the newest mail, including mail that was already delivered."
        ),
    ] = False,
    peek: Annotated[bool, Option("--peek", hidden=True)] = True,
) -> None:
    """Look at mail: as text at a terminal, and otherwise as JSON. Nothing is consumed.

    Example:
      rhizoctl inbox human
      rhizoctl inbox --all | jq -r '.[] | "\\(.state) \\(.subject)"'
    """
    name, count = name_and_number(given)
    messages = call("mail.peek", agent=name, count=int(count or limit), all=everything)
    if wants_json() or not (width := tables.terminal_width()):
        output.json(messages)
        return
    lines = [line for message in messages for line in _lines(message, width)]
    output.line(StyledText.of_lines(lines[:-1]) or "No mail.")
    theirs = call("mail.count", agent="human")["count"]
    if theirs and call("agent.identify", agent=name)["agent"] != "human":
        say(f"Mail waits for 'human' ({theirs}): `rhizoctl inbox human`.")


def _lines(message: overview.Fields, width: int) -> list[list[Span]]:
    about = "  {age_human} ago  {type}  {id}  ".format_map(message)
    body = overview.quoted(message["body"][:CHARACTERS_SHOWN], width)
    lines: list[list[Span]] = [
        [(message["from"], "bold"), (about, "dim"), (message["state"], tone_of(message["state"]))],
        [f"  {one_line(message['subject'])}"],
        *body[:LINES_SHOWN],
    ]
    if len(body) > LINES_SHOWN or len(message["body"]) > CHARACTERS_SHOWN:
        lines.append([(f"  Cut. `rhizoctl read {message['id']}` shows it all.", "dim")])
    return [*lines, []]
