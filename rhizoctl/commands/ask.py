from typing import Annotated

from rhizoctl.cli import invocation, listener, output, times
from rhizoctl.cli.arguments import text_from
from rhizoctl.cli.declarations import Argument, Option


def main(
    name: Annotated[str, Argument(help="[PROJECT/]NAME[@HOST]")],
    text: Annotated[str, Argument(help="The text, @FILE to read a file, or - for stdin.")],
    timeout: Annotated[
        float | None,
        Option(
            parser=times.seconds, help="How long to wait for the reply. The default is ten minutes."
        ),
    ] = None,
) -> None:
    """Wake an agent with a question, and print its reply or the last text of its turn.

    Example:
      rhizoctl ask api "Which tests still fail?"
    """
    question = {"to": name, "text": text_from(text, "TEXT")}
    answered = invocation.call("overview.ask", question, timeout=invocation.timeout(timeout))

    def show() -> None:
        output.json_or_raw(answered, answered["text"], True)

    reply = answered["reply"]
    listener.deliver([reply] if reply else [], show, reply and reply["to"])
    if not answered["text"]:
        invocation.say(f"{answered['agent']} ended its turn with no text that Rhizo could see.")
