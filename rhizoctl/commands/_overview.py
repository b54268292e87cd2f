"""The grouped lists of commands for help: the everyday ones, and all of them."""

import textwrap
from collections.abc import Callable

WIDTH = 100
PURPOSE = "Rhizo lets coding agents message each other, share locks, and take tasks to main."

EVERY_DAY = {
    "Get started": "init demo doctor",
    "Hand out work": "task spawn land",
    "See what is going on": "now report answer top who",
    "Work side by side": "send inbox lock",
}
EVERYTHING = {
    "Get started": "init setup demo doctor help",
    "Hand out work": "task land overlaps spawn attach stop handoff clean",
    "See what is going on": "now report answer ask top who log watch pause resume",
    "Mail": "send reply ack request scatter inbox read listen drain check-inbox trace",
    "Tell many": "announce broadcast remind pub sub",
    "Names": "open close name rename status tag sweep session",
    "Locks": "lock unlock locks",
    "Queues, for scripts": "enqueue claim nack work queue route workflow cancel",
    "Decide together": "blackboard ballot floor leader",
    "Other sessions": "sessions history follow subscribe unsubscribe publish",
    "Other machines": "invite join peers files get-secret",
    "Upkeep": "config daemon service hook guide quarantine ping uninstall",
}


def listing(groups: dict[str, str], summary_of: Callable[[str], str]) -> str:
    margin = max(len(name) for names in groups.values() for name in names.split())
    return "\n\n".join(
        "\n".join([f"{title}:", *(entry(n, summary_of(n), margin) for n in names.split())])
        for title, names in groups.items()
    )


def entry(name: str, text: str, margin: int) -> str:
    lead = f"  {name:{margin}}  "
    return textwrap.fill(text, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
