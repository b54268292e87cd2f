"""What Rhizo needs of a forge. Another forge is one module that implements `Forge`.

Nothing here merges, closes or comments. Every method raises `Refused` with the fix as its hint, and
one of the codes `offline`, `logged_out`, `rate_limited` and `forge_failed`. A rate limit has the
detail `retry_after`, in seconds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Description:
    """What a new pull request says. All of it is plain text, which the forge must show as such."""

    title: str
    sections: Sequence[tuple[str, str]]
    """Each section's heading, which is Rhizo's own words, and its text, which may be anyone's."""
    closes: str = ""
    """The issue that merging it is to close: a URL, or `#NUMBER` in the same repository."""


@dataclass(frozen=True)
class Link:
    """The number and address of a pull request."""

    number: int
    url: str


@dataclass(frozen=True)
class Check:
    """The latest run of one check on one commit."""

    id: str
    """No other run has it, not even the same check's next run on the same commit."""
    name: str
    outcome: Literal["pending", "passed", "failed", "stopped"]
    """`stopped` is an end that says nothing of the code, such as a cancelled run."""
    url: str = ""


@dataclass(frozen=True)
class Status:
    """Where one pull request stands."""

    state: Literal["open", "merged", "closed"]
    head: str
    merge_commit: str = ""
    has_conflict: bool = False
    """False too while the forge does not know yet."""
    checks: Sequence[Check] = ()
    """Those of `head`."""
    activity: str = ""
    """A text that changes with each new comment or review. Empty if there are none."""


@dataclass(frozen=True)
class Statuses:
    """One poll's findings."""

    pull_requests: Mapping[int, Status]
    """By number. One that the forge no longer has is left out."""
    base_checks: Sequence[Check] = ()
    """The checks of the tip of the branch that they are to be merged into."""


@dataclass(frozen=True)
class Comment:
    """A review or comment that still stands: it is not a draft, hidden, resolved or dismissed."""

    id: str
    author: str
    text: str | None
    """What a reader sees, with no hidden markup. None unless its author is a person with write
    access."""
    asks_for_changes: bool
    """It is a request for changes, or a comment on a line that did not come with an approval."""
    place: str = ""
    """The file and line that it is about, if any."""


class Forge(Protocol):
    """One repository on a forge, as the person's login sees it."""

    async def find(self, branch: str) -> Link | None:
        """Return the newest pull request, in any state, from a branch that is not a fork's."""

    async def open(self, branch: str, base: str, description: Description) -> Link:
        """Open a pull request from a branch that has been pushed."""

    async def statuses(self, numbers: Sequence[int], base: str) -> Statuses:
        """Poll some pull requests. This is cheap enough to call once a minute."""

    async def comments(self, number: int) -> list[Comment]:
        """Return a pull request's comments, oldest first. Call it when `activity` has changed."""

    async def log_end(self, check: Check) -> str:
        """Return the end of a check's log as plain text, or nothing if it has none to be had."""
