"""The process that carries out a move's journal, and updates the branch.

It is a process of its own so that it finishes even if the daemon dies. It holds the index's lock
while the files change, and the branch's only while it replaces the index: with reftable, that is
the lock on every branch. A commit is made from the index, so none can hold a part of the move.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rhizod.work.landing.move.journal import NEW_INDEX, Interference, Journal, stamp_of
from rhizod.work.landing.move.locks import IndexLock, RefLocks
from rhizod.work.landing.move.processes import INDEX_WRITERS, running_git

_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "core.fsync=reference")


class Transaction:
    """An update of the branch by `git update-ref --stdin`, which aborts if its input ends."""

    def __init__(self, journal: Journal, process: subprocess.Popen[bytes]) -> None:
        self._journal, self._process = journal, process

    @classmethod
    @contextmanager
    def start(cls, journal: Journal, reason: str) -> Iterator["Transaction"]:
        command = [*_git(journal), "update-ref", "-m", reason, "--stdin"]
        pipe, merged = subprocess.PIPE, subprocess.STDOUT
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=merged)
        try:
            yield cls(journal, process)
        finally:
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.close()
            if process.wait() in (0, 128):  # any other code may be from a signal
                RefLocks(journal).note_released()

    def prepare(self) -> None:
        """Lock the branch, provided that it is still at the old commit."""
        journal, locks = self._journal, RefLocks(self._journal)
        self._ask("start")
        locks.note_asked()
        self._ask(f"update {journal.ref} {journal.new} {journal.old}\nprepare")
        locks.note_taken()

    def commit(self) -> None:
        self._ask("commit")

    def _ask(self, lines: str) -> None:
        """Send commands to git, and wait for it to confirm the last one."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(os.fsencode(f"{lines}\n"))
            self._process.stdin.flush()
        said, answer = b"", f"{lines.split()[-1]}: ok\n".encode()
        while not (line := self._process.stdout.readline()).endswith(answer):
            if not line:
                raise Interference(said.decode(errors="replace") or "`git update-ref` was killed.")
            said += line


def move(journal: Journal, reason: str) -> None:
    """Carry out a journal: change the checkout, if there is one, and then update the branch."""
    with Transaction.start(journal, reason) as transaction:
        if journal.checkout:
            _move_checkout(journal, transaction)
        else:
            transaction.prepare()
        transaction.commit()  # if this fails, only recovery can tell whether the branch has moved
    journal.finish()


def _move_checkout(journal: Journal, transaction: Transaction) -> None:
    """Put the new files and index in place, and lock the branch. A failure undoes the changes."""
    lock = IndexLock(journal)
    try:
        lock.acquire()
        if stamp_of(journal.index_file) != journal.old_index:
            raise Interference(f"The index of {journal.checkout} has just been changed.")
        journal.apply()
        transaction.prepare()
        _require_still_on_branch(journal)
        (journal.folder / NEW_INDEX).rename(journal.index_file)
        # `git commit` reads the index before it locks it, and would write the old one back.
        # Any that starts from here on reads the new one.
        if running := running_git([Path.cwd()], INDEX_WRITERS):
            raise Interference(running)
    except (Interference, OSError):
        journal.restore_index()
        journal.undo()
        lock.release()
        raise
    lock.release()


def _require_still_on_branch(journal: Journal) -> None:
    head = (journal.git_dir / "HEAD").read_bytes().removeprefix(b"ref:").strip()
    if head != os.fsencode(journal.ref):  # with reftable, only git can tell
        command = [*_git(journal), "symbolic-ref", "--quiet", "HEAD"]
        if subprocess.run(command, capture_output=True).stdout.strip() != os.fsencode(journal.ref):
            raise Interference(f"{journal.checkout} has just changed to another branch.")
    if (journal.git_dir / "MERGE_HEAD").exists():
        raise Interference(f"A merge has just begun in {journal.checkout}.")


def _git(journal: Journal) -> list[str]:
    return ["git", *_SETTINGS, *([] if journal.checkout else [f"--git-dir={journal.git_dir}"])]


def _interrupt(*_: object) -> None:
    raise Interference("The move was interrupted.")


def main(folder: str, reason: str) -> None:
    """Wait for the line on stdin that says that the files are staged, and then make the move."""
    if not sys.stdin.buffer.readline() or not (journal := Journal.load(Path(folder))):
        sys.exit("Nothing was staged.")
    signal.signal(signal.SIGTERM, _interrupt)  # as at a logout, when no recovery may follow soon
    try:
        move(journal, reason)
    except (Interference, OSError) as error:
        sys.exit(str(error))
    os._exit(0)  # nothing is left to flush, and Python's own shutdown takes milliseconds
