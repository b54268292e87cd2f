"""Tool calls as they ended, and the loops among them. There is no I/O here."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

LOOP_FROM = 10
"""How many identical failing calls in a row are a loop."""


@dataclass(frozen=True)
class CallPart:
    """What one record says of a tool call: what was called, how that ended, or both."""

    id: str = ""
    tool: str = ""
    digest: str = ""
    failed: bool | None = None
    """None if the record does not say how the call ended."""
    at: float = 0


END_OF_TURN = CallPart(failed=False)
"""Like a call that succeeded, the end of a turn ends a run of failures."""


@dataclass(frozen=True)
class Repeats:
    """A run of identical calls that all failed."""

    tool: str = ""
    times: tuple[float, ...] = ()
    """When each call ended, oldest first."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def is_loop(self) -> bool:
        return len(self) >= LOOP_FROM

    def after(self, moment: float) -> "Repeats":
        return replace(self, times=tuple(at for at in self.times if at > moment))


def digest_of(arguments: Any) -> str:
    """Return a hash of a call's arguments. A description changes nothing that a call does."""
    if isinstance(arguments, dict):
        arguments = arguments | {"description": None}
    return hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).hexdigest()


def latest_repeats(newest_first: Iterable[CallPart], since: float) -> Repeats:
    """Return the run of identical failing calls that a history ends with, reading no further."""
    failed_at: dict[str, float] = {}
    repeated, times = ("", ""), list[float]()
    for part in newest_first:
        if part.failed is False or part.at < since:
            break
        if part.failed:
            failed_at[part.id] = part.at
        if part.digest and part.id in failed_at:
            if times and (part.tool, part.digest) != repeated:
                break
            repeated = (part.tool, part.digest)
            times.append(failed_at.pop(part.id))
    return Repeats(repeated[0], tuple(sorted(times)))
