from typing import Annotated, Literal

from rhizoctl.cli import listener, output
from rhizoctl.cli.arguments import name_and_number, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, wants_json
from rhizoctl.cli.listener import Message
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.text import frame_mail


def main(
    given: Annotated[list[str] | None, words("[COUNT] [NAME]")] = None,
    agent: Annotated[
        str | None,
        Option("--agent", "-a", help="The agent whose mail to take. The default is you."),
    ] = None,
    count: Annotated[
        int, Option("--count", "-c", min=1, help="The largest number of messages.")
    ] = 50,
    hook: Annotated[
        bool, Option("--hook", "-H", help="Print the mail as text for a model.")
    ] = False,
    raw: Annotated[bool, Option("--raw", help="Print only the messages' bodies.")] = False,
    form: Annotated[
        Literal["json", "hook", "raw"],
        Option("--format", help="Choose the output format by its name."),
    ] = "json",
    manual_ack: Annotated[
        bool,
        Option(
            "--manual-ack",
            help="Deliver a message again if you die before you `ack` it or `reply` to it.",
        ),
    ] = False,
) -> None:
    """Take the mail that is waiting, oldest first, without blocking.

    Example:
      rhizoctl drain 10 | jq -r '.[].subject'
    """
    name, number = name_and_number(given)
    if name and given and name == given[0] and not call("mail.count", agent=name)["known"]:
        raise RhizoError(
            "unknown_agent", f"{name!r} is no count and no agent.", "See `rhizoctl who`."
        )
    agent, count = name or agent, count if number is None else int(number)
    form = "json" if wants_json() else "hook" if hook else "raw" if raw else form
    output.require_stdout()
    messages: list[Message] = []
    while len(messages) < count and (
        batch := call("mail.drain", agent=agent, count=count - len(messages))
    ):
        # After a restart of the daemon, unconfirmed messages come again, so drop repeats.
        messages = list({message["id"]: message for message in messages + batch}.values())

    if messages and form == "json":
        listener.attach_reminders(messages[0], agent)

    def show() -> None:
        if form == "hook":
            if messages:
                output.line(frame_mail(call("agent.identify", agent=agent)["agent"], messages))
        elif form == "raw":
            for message in messages:
                output.raw(message["body"])
        elif count != 1:
            output.json(messages)
        elif messages:
            output.json(messages[0])
        else:
            output.line("")

    listener.deliver(messages, show, agent, settle=not manual_ack)
    if len(messages) >= count:
        listener.note_remaining_mail(agent)
