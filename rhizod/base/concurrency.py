"""Running independent steps, such as several git commands, at the same time."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio


async def gather(*calls: Callable[[], Awaitable[Any]]) -> list[Any]:
    """Run calls concurrently, and return their results in order.

    All calls run to completion. If any fail, the error of the first in argument order is raised.
    """
    results: list[Any] = [None] * len(calls)

    async def run(number: int) -> None:
        try:
            results[number] = await calls[number]()
        except Exception as error:  # noqa: BLE001 - raised below, outside an exception group
            results[number] = error

    async with trio.open_nursery() as nursery:
        for number in range(len(calls)):
            nursery.start_soon(run, number)
    for each in results:
        if isinstance(each, Exception):
            raise each
    return results
