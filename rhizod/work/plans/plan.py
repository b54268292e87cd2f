"""A plan as every reader returns it, and the limits on its size."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Literal

from pydantic import BaseModel, ConfigDict

from rhizoctl.common.priorities import DEFAULT_PRIORITY
from rhizod.base.rpc.errors import Invalid

MOST_TASKS = 20_000
MOST_DEPENDENCIES = 200_000
MOST_LINES = 200_000
MOST_SPEC_CHARACTERS = 32_000_000
"""In all specs together, which may each repeat some text of the plan."""
UNLISTED = "Issues that are not in the list are waited for only if they are on the board: {}."

Format = Literal["markdown", "task-master", "beads", "issues"]
Status = Literal["open", "completed", "cancelled"]


class PlannedTask(BaseModel):
    """One task of a plan. `line` is where it begins, counted from 1."""

    model_config = ConfigDict(frozen=True)

    id: str
    title: str
    spec: str
    depends_on: tuple[str, ...] = ()
    depends_on_unlisted: tuple[str, ...] = ()
    """The ids of a tracker's issues that it depends on, but that are not in this selection."""
    priority: int = DEFAULT_PRIORITY
    status: Status = "open"
    line: int
    issue: str = ""
    """If the text is an issue's, the issue's URL, or else `#` and its number."""


class Plan(BaseModel):
    """The tasks of a plan in its own order, except that each comes after its dependencies."""

    model_config = ConfigDict(frozen=True)

    format: Format
    title: str
    tasks: list[PlannedTask]
    notes: list[str]
    """Sentences for the person, on what was left out or interpreted."""


class Notes:
    """A plan's notes while it is read. Each is one sentence that lists where it applies."""

    def __init__(self, earlier: "Notes | None" = None) -> None:
        self._places: dict[str, dict[str, None]] = deepcopy(earlier._places) if earlier else {}

    def add(self, sentence: str, place: str = "") -> None:
        """Record that `sentence` applies to `place`. Its `{}` stands for the list of places."""
        self._places.setdefault(sentence, {})[place] = None

    def sentences(self) -> list[str]:
        return [text.replace("{}", listed(places)) for text, places in self._places.items()]


def listed(items: Iterable[str], most: int = 4) -> str:
    """Join the first few items, and say how many more there are."""
    every = list(items)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Invalid(
            "too_large",
            f"The plan has more than {limit:,} {what}, which is the limit.",
            "Split it, and import each part by itself.",
        )
