"""The size of the change between two commits, and the tests that it deleted."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import trio
from pydantic import Field

from rhizod.base.children import MIB
from rhizod.base.git import SUBMODULE_MODE, Git
from rhizod.base.rpc.registry import Model
from rhizod.work.landing.declared_tests import is_test_file, may_hold_tests
from rhizod.work.landing.deleted_tests import DeletedTests, FileVersions, deleted_in

MOST_READ = 8 * MIB
"""The limit on the list of changed files, and on the text of those that may hold tests."""

_DIFF = ("diff-tree", "-r", "--find-renames", "--ignore-submodules=none")
_COUNT = re.compile(r" (\d++) (file|insertion|deletion)")


class ChangeSize(Model):
    files: int = Field(description="A renamed file counts once.")
    added: int = Field(description="Lines.")
    removed: int
    deleted_tests: DeletedTests | None = None
    is_partly_searched: bool = Field(
        default=False, description="It was too large to search all of it for deleted tests."
    )


@dataclass(frozen=True)
class _ChangedFile:
    path: str
    old_blob: str | None
    blob: str | None


async def measure(git: Git, before: str, after: str) -> ChangeSize:
    summary = await git.text(*_DIFF, "--shortstat", before, after, "--")
    counts = {word: int(count) for count, word in _COUNT.findall(summary)}
    size = ChangeSize(
        files=counts.get("file", 0),
        added=counts.get("insertion", 0),
        removed=counts.get("deletion", 0),
    )
    if not size.removed:
        return size
    listing, size.is_partly_searched = await _read(git, *_DIFF, "--raw", "-z", before, after, "--")
    files = await trio.to_thread.run_sync(lambda: list(_test_files(listing)))
    if any(each.old_blob for each in files):
        blobs = dict.fromkeys(blob for each in files for blob in (each.old_blob, each.blob) if blob)
        texts = await _texts_of(git, blobs)
        size.is_partly_searched |= len(texts) < len(blobs)
        size.deleted_tests = await trio.to_thread.run_sync(
            lambda: deleted_in(list(_versions(files, texts)))
        )
    return size


async def _read(git: Git, *arguments: str, stdin: bytes = b"") -> tuple[bytes, bool]:
    """Return about `MOST_READ` bytes of a command's output at most, and whether it had more."""
    ran = await git.run(*arguments, stdin=stdin, limit=MOST_READ)
    is_cut = len(ran.stdout) > MOST_READ
    if not (ran.ok or is_cut):
        raise git.failure(arguments, ran)
    return ran.stdout, is_cut


def _test_files(listing: bytes) -> Iterator[_ChangedFile]:
    """Yield the files of a raw diff whose tests may have changed. The diff may be cut short."""
    fields = iter(os.fsdecode(listing).split("\0")[:-1])
    for header, path in zip(fields, fields, strict=False):
        old_mode, mode, old_blob, blob, status = header[1:].split()
        if status.startswith("R") and not next(fields, None):
            return
        if old_blob == blob or SUBMODULE_MODE in (old_mode, mode):
            continue
        if may_hold_tests(path) or is_test_file(path):
            yield _ChangedFile(
                path, None if status == "A" else old_blob, None if status == "D" else blob
            )


async def _texts_of(git: Git, blobs: Collection[str]) -> dict[str, str]:
    """Read blobs, as far as the limit allows."""
    request = "".join(f"{blob}\n" for blob in blobs).encode()
    output, _ = await _read(git, "cat-file", "--batch=%(objectsize)", stdin=request)
    texts, position = {}, 0
    for blob in blobs:
        start = output.find(b"\n", position) + 1
        length = output[position:start].strip()
        if not length.isdigit() or (position := start + int(length) + 1) > len(output):
            break
        texts[blob] = output[start : position - 1].decode(errors="replace")
    return texts


def _versions(files: list[_ChangedFile], texts: dict[str, str]) -> Iterator[FileVersions]:
    """Yield the files that can be compared. A removed one need not have been read."""
    for file in files:
        if not file.blob or file.blob in texts:
            before = texts.get(file.old_blob or "", "")
            yield FileVersions(file.path, before, texts[file.blob] if file.blob else None)
