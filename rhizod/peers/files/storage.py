"""Offered files on disk: the sender's copy, and the name and place that an accepted one gets."""

import hashlib
import itertools
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rhizoctl.common.text import first_bytes
from rhizod.base.rpc.errors import Refused
from rhizod.core.config.settings import MIB

MAX_FILE = 64 * MIB
LONGEST_NAME = 200
"""Bytes in a saved file's name. It leaves room for the number that `place` may add."""


def safe_name(given: str) -> str:
    """Reduce a file name to one plain word.

    The result is no path, dotfile or option, and has nothing that a shell would interpret.
    """
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", given))[-1]
    name = re.sub(r"^[.+-]|[^\w.+-]", "_", last) or "file"
    stem, dot, suffix = name.rpartition(".")
    stem, ending = (stem, dot + suffix) if dot and len(suffix) <= 10 else (name, "")
    return first_bytes(stem, LONGEST_NAME - len(ending.encode())) + ending


def stage(source: Path, copy: Path) -> tuple[int, str]:
    """Copy a file, so that later changes do not reach the peer. Returns its size and SHA-256."""
    digest, size = hashlib.sha256(), 0
    with os_errors_as_refusal("read", source):
        descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would block
    try:
        if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
            hint = "Pack a folder into an archive first."
            raise Refused("not_a_file", f"{source} is not a regular file.", hint)
        with os_errors_as_refusal("copy", source), copy.open("wb") as kept:
            while max(size, found.st_size) <= MAX_FILE and (piece := os.read(descriptor, MIB)):
                size += kept.write(piece)
                digest.update(piece)
    finally:
        os.close(descriptor)
    if max(size, found.st_size) > MAX_FILE:
        problem = f"{source} is larger than {MAX_FILE // MIB} MiB."
        raise Refused("too_large", problem, "Compress or split it.")
    return size, digest.hexdigest()


def read_piece(copy: Path, offset: int, length: int) -> bytes:
    with copy.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def place(draft: Path, name: str) -> Path:
    """Link a finished download to `name`, adding a number if that name is taken.

    No file is replaced, and no symbolic link is followed.
    """
    wanted = draft.with_name(name)
    numbered = (wanted.with_name(f"{wanted.stem}-{n}{wanted.suffix}") for n in itertools.count(2))
    for path in itertools.chain([wanted], numbered):
        with suppress(FileExistsError):
            path.hardlink_to(draft)
            break
    return path


@contextmanager
def os_errors_as_refusal(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Check the path, its permissions and the free space."
        raise Refused(f"cannot_{verb}", f"Cannot {verb} {path}: {error.strerror}.", hint) from None
