from typing import Annotated

from rhizoctl.cli import invocation, listener
from rhizoctl.cli.arguments import Quiet, fill, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, say
from rhizoctl.common import durations
from rhizoctl.common.errors import RhizoError


def main(
    given: Annotated[list[str] | None, words("[NAME] [SECONDS]")] = None,
    continuous: Annotated[
        bool,
        Option(
            "--continuous",
            "--daemon",
            "-c",
            help="Keep listening, and print one message on each line.",
        ),
    ] = False,
    manual_ack: Annotated[
        bool,
        Option(
            "--manual-ack",
            help="Deliver a message again if you die before you `ack` it or `reply` to it.",
        ),
    ] = False,
    notify: Annotated[bool, Option("--notify", "-n", help="Show a desktop banner.")] = False,
    force: Annotated[
        bool, Option("--force", "-f", help="Take over from another `listen` for the same agent.")
    ] = False,
    quiet: Quiet = False,
) -> None:
    """Wait for the next message, and print it as JSON.

    Example:
      rhizoctl listen
      rhizoctl listen worker-1 --continuous | jq -r .subject
    """
    name, seconds = _name_and_seconds(given or [])
    timeout = invocation.timeout(seconds)
    try:
        listener.listen(
            name,
            timeout,
            quiet=quiet,
            force=force,
            continuous=continuous,
            manual_ack=manual_ack,
            notify=notify,
        )
    except RhizoError as error:
        if not (notify and error.code == "session_bound"):
            raise
        say(f"{error.message} Its mail is announced here, and left for it.")
        cursor = None
        while arrival := call("mail.observe", agent=name, timeout=timeout, after=cursor):
            listener.show_banner(arrival["message"])
            cursor = arrival["cursor"]
            if not continuous:
                break


def _name_and_seconds(given: list[str]) -> tuple[str | None, float | None]:
    """Pick a name and a duration, both optional, in either order, from positional words."""
    spans = [word for word in given if _is_time(word)]
    (name,) = fill([word for word in given if word not in spans], name=None)
    (span,) = fill(spans, seconds=None)
    return name, durations.parse(span) if span else None


def _is_time(word: str) -> bool:
    if durations.parse(word) is None:
        return False
    could_be_a_name = word.isalnum() and not word.isdecimal()  # an agent may be called `3d`
    return not (could_be_a_name and call("mail.count", agent=word)["known"])
