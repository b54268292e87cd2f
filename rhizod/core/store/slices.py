"""Splitting large jobs into slices, because one event loop and one Redis serve every project."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

SLICE = 200
"""The most records that one script, or one step on the event loop, handles. Equals `db.SLICE`."""
SLICE_BYTES = 256 * 1024
"""A slice ends with the record that takes it past this size."""


def slices(items: Iterable[T], size_of: Callable[[T], int] = lambda item: 0) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == SLICE or size >= SLICE_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
