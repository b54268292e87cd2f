"""Cutting a long task into the pieces that an evaluator is asked about."""

from typing import Literal

from pydantic import Field

from rhizod.base.rpc.errors import Invalid
from rhizod.bus.routing import answers
from rhizod.bus.routing.questions import Section

OMISSION = "\n[...]\n"


class Aggregates(Section):
    """How the answers for several chunks are combined by default, for each type of question."""

    choice: answers.ChoiceAggregate = "max_confidence"
    score: answers.ScoreAggregate = "max"
    noul: answers.NoulAggregate = "any"


class Limits(Section):
    """How a long task is cut into chunks. Sizes are in characters."""

    chunk_size: int = Field(default=8000, gt=0, le=100_000)
    chunk_overlap: int | None = Field(default=None, ge=0)
    max_chunks: int = Field(default=10, gt=0, le=100)
    split_delimiter: str = "\n"
    overflow_strategy: Literal["split_aggregate", "lead_tail", "truncate", "fail_fast"] = (
        "split_aggregate"
    )
    defaults: Aggregates = Field(default_factory=Aggregates)

    @property
    def overlap(self) -> int:
        return self.chunk_size // 10 if self.chunk_overlap is None else self.chunk_overlap


def cut(text: str, limits: Limits) -> list[str]:
    """Return the chunks to evaluate, or raise `too_large_to_route`."""
    size = limits.chunk_size
    if len(text) <= size:
        return [text]
    match limits.overflow_strategy:
        case "fail_fast":
            raise _too_large(text, size, "limits.chunk_size")
        case "truncate":
            return [text[:size]]
        case "lead_tail":
            share = max(size * 45 // 100, 1)
            return [text[:share] + OMISSION + text[-share:]]
    stride = size - limits.overlap
    if len(text) > (most := size + stride * (limits.max_chunks - 1)):
        raise _too_large(text, most, "limits.max_chunks")
    starts = range(0, len(text) - limits.overlap, stride)
    return [text[start : _end(text, start + size, limits)] for start in starts]


def _end(text: str, latest: int, limits: Limits) -> int:
    """Return where a chunk ends: just after a delimiter shortly before `latest`, else `latest`.

    The next chunk's overlap covers the text that an early end leaves out.
    """
    found = text.rfind(limits.split_delimiter, latest - limits.overlap // 2, latest)
    return found + len(limits.split_delimiter) if found >= 0 and latest < len(text) else latest


def _too_large(text: str, most: int, key: str) -> Invalid:
    return Invalid(
        "too_large_to_route",
        f"The task has {len(text)} characters, and routing takes at most {most}.",
        f"Shorten it. Or, in a routes file, raise {key} or set limits.overflow_strategy to "
        "lead_tail.",
    )
