"""Git's lock files during a move: taking them, and telling ours from anyone else's afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rhizod.work.landing.move.journal import Interference, Journal, duplicate, stamp_of

SECONDS_TO_LOCK = 2
"""How long after the request git is assumed to have taken its locks, if it never confirmed."""


class IndexLock:
    """Git's lock on the index. Our lock file has the journal's content, which identifies it."""

    def __init__(self, journal: Journal) -> None:
        self._file, self._journal = journal.git_dir / "index.lock", journal.folder / "journal"

    @property
    def is_ours(self) -> bool:
        try:
            return self._file.read_bytes() == self._journal.read_bytes()
        except FileNotFoundError:
            return False

    def acquire(self) -> None:
        """Take the lock, or raise `Interference` if another program holds it."""
        try:
            duplicate(self._journal, self._file)
        except FileExistsError:
            if not self.is_ours:
                raise Interference(index_is_locked(self._file)) from None

    def release(self) -> None:
        if self.is_ours:
            self._file.unlink()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lock for a block.

        After an error the lock stays, so that nothing is committed from a half-moved checkout.
        """
        self.acquire()
        yield
        self.release()


class RefLocks:
    """The locks of the mover's `git update-ref`, which stay behind if that is killed.

    Git does not sign a lock, so two marker files record the span in which ours were taken.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._asked, self._taken = journal.folder / "locks-asked", journal.folder / "locks-taken"

    def note_asked(self) -> None:
        self._asked.touch()

    def note_taken(self) -> None:
        self._taken.touch()

    def note_released(self) -> None:
        self._asked.unlink(missing_ok=True)

    @property
    def were_confirmed(self) -> bool:
        """Whether git confirmed its locks, in which case no lock from that span is another's."""
        return self._taken.exists()

    def left_behind(self) -> list[Path]:
        """Return the lock files whose time and content suggest that they are ours."""
        if not (asked := stamp_of(self._asked)):
            return []
        taken = stamp_of(self._taken)
        earliest, latest = asked[-1], taken[-1] if taken else asked[-1] + SECONDS_TO_LOCK * 10**9
        common, own = self._journal.folder.parent, self._journal.git_dir
        candidates = {common / f"{self._journal.ref}.lock", own / "HEAD.lock"}
        candidates |= {each / "reftable/tables.list.lock" for each in (common, own)}
        found = []
        for lock in candidates:
            with suppress(FileNotFoundError, NotADirectoryError):
                if earliest <= lock.stat().st_mtime_ns <= latest and self._has_our_content(lock):
                    found.append(lock)
        return found

    def _has_our_content(self, lock: Path) -> bool:
        """The lock on a branch holds its new commit, or a part of that after a power cut."""
        return self._journal.new.encode().startswith(lock.read_bytes().strip(b"\0\n"))


def index_is_locked(lock: Path) -> str:
    """Return the message for an index lock that is not ours."""
    return f"{lock} exists. If no git command is running there, remove it."
