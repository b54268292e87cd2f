"""How a harness declares the transcripts that it writes, for history and following to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rhizod.harnesses.interface import Payload

Deed = tuple[Literal["text", "tool", "turn"], str]
"""What the assistant said, the name of a tool that it used, or how its turn ended."""

TURN_ENDED: Deed = ("turn", "ended")
TURN_INTERRUPTED: Deed = ("turn", "interrupted")


@dataclass
class Record:
    """All that may be known of one line. Prompts, reasoning and tool bodies have no place here."""

    timestamp: str = ""
    """ISO 8601, with a zone."""
    deeds: Sequence[Deed] = ()
    cwd: str = ""
    branch: str = ""
    title: str = ""
    """The one that the user gave. It beats `automatic_title`."""
    automatic_title: str = ""
    subagent: bool = False
    """The line is a subagent's. If the first line to give a `cwd` is, so is the whole file."""


class Format:
    """JSON Lines, a file for each session, to which the harness only appends."""

    pattern: str
    """A glob under the harness's `folder`."""

    def session(self, path: Path) -> str:
        """The id of the session that a file belongs to."""
        return path.stem

    def read(self, line: "Payload") -> Record:
        raise NotImplementedError
