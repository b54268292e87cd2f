"""Reading callers' folders, any of which may be gone, forbidden or on a mount that hangs."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import trio

from rhizoctl.common import platforms
from rhizod.base.rpc.errors import Refused

T = TypeVar("T")
Args = TypeVarTuple("Args")

DEADLINE = 5
THREADS_PER_FOLDER = 4
"""A hung thread cannot be stopped, so each folder has its own limit and cannot starve others."""

_limiters: WeakValueDictionary[str, trio.CapacityLimiter] = WeakValueDictionary()


class Unreadable(Refused):
    """A folder cannot be used: `folder_gone`, `folder_unreadable` or `folder_hangs`."""


async def read(folder: Path | str, function: Callable[[*Args], T], *args: *Args) -> T:
    """Call a function that reads in or around `folder`, in a thread and with a deadline."""
    limiter = _limiters.setdefault(str(folder), trio.CapacityLimiter(THREADS_PER_FOLDER))
    with trio.move_on_after(DEADLINE):
        try:
            return await trio.to_thread.run_sync(
                function, *args, limiter=limiter, abandon_on_cancel=True
            )
        except OSError as error:
            raise unreadable(error.filename or folder, error) from None
    message = f"Reading {folder} got no answer in {DEADLINE} seconds."
    raise Unreadable("folder_hangs", message, platforms.current.folder_access_hint())


def unreadable(path: Path | str, error: OSError) -> Unreadable:
    """Turn an `OSError` about `path` into an error for the caller."""
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        hint = "Change to a folder that exists. If this one was made anew, enter it again."
        return Unreadable("folder_gone", f"{path} no longer exists.", hint)
    message = f"{path} cannot be read: {error.strerror}."
    return Unreadable("folder_unreadable", message, platforms.current.folder_access_hint())
