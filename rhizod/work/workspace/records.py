"""What Rhizo stores about each worktree that it has made or has run something in."""

import errno
import json
import secrets
import socket
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

import trio

from rhizoctl.common.files import write_atomically
from rhizod.base import private_repositories
from rhizod.base.conda import Fetcher
from rhizod.base.private_repositories import PrivateRepository
from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model
from rhizod.base.sandbox import Confinement
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import files

FIRST_PORT, PORTS_EACH = 21000, 10
MOST_SLOTS = 1000
"""The highest slot. It keeps every port below those that the system hands out by itself."""
SLOTS_BEFORE_PRUNING = 50

Owner = Literal["agent", "gate", "person"]
"""Whom a worktree is for. Rhizo did not make a `person` worktree, and never removes one."""


class WorktreeRecord(Model):
    """The stored facts about one worktree. Its `slot` selects its range of ports."""

    id: str
    repository: Path
    folder: Path
    owner: Owner
    slot: int
    git_dir: Path | None = None
    """The worktree's git folder, by which it is found again after the person has moved it."""
    is_private: bool = False
    """Whether it has a private repository, as opposed to being one of git's linked worktrees."""

    @property
    def port(self) -> int:
        return FIRST_PORT + PORTS_EACH * self.slot


class WorktreeRecords:
    """The records of all worktrees on this host."""

    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("worktrees", WorktreeRecord)
        self._scratch = Path(daemon.home.data, "worktrees")
        self._daemon = daemon
        for record in self._table.values():
            self._register_if_private(record)

    def at(self, folder: Path) -> WorktreeRecord | None:
        return next((each for each in self._table.values() if each.folder == folder), None)

    def within(self, repository: Path) -> list[WorktreeRecord]:
        return [each for each in self._table.values() if each.repository == repository]

    def scratch_of(self, record: WorktreeRecord) -> Path:
        """Rhizo's own folder for a worktree, outside that worktree."""
        return self._scratch / record.id

    def private_of(self, record: WorktreeRecord) -> PrivateRepository:
        """The private repository that a worktree has, or would get."""
        daemon, git_dir = self._daemon, record.repository / private_repositories.FOLDER / record.id
        sandbox = Confinement(
            writable=(self.scratch_of(record),),
            hidden=daemon.secret_files,
            socket_folders=(Path(daemon.home.run),),
            fetcher=Fetcher(Path(daemon.home.data), _may_fetch(daemon), daemon.progress),
        )
        return PrivateRepository(git_dir, record.folder, sandbox)

    async def register(self, repository: Path, folder: Path, owner: Owner) -> WorktreeRecord:
        """Return the folder's record. A new one gets a slot that no other worktree has."""
        if (known := self.at(folder)) and known.repository != repository:
            await self.forget(known)
        if not self.at(folder) and len(self._table) >= SLOTS_BEFORE_PRUNING:
            await self._forget_deleted_repositories()
        if known := self.at(folder):
            return known
        slot = self._free_slot()
        key = secrets.token_hex(6)
        return self.save(
            WorktreeRecord(id=key, repository=repository, folder=folder, owner=owner, slot=slot)
        )

    def save(self, record: WorktreeRecord) -> WorktreeRecord:
        self._table[record.id] = record
        self._register_if_private(record)
        return record

    async def forget(self, record: WorktreeRecord) -> None:
        self._table.pop(record.id, None)
        if record.git_dir:
            private_repositories.registered.pop(record.git_dir, None)
        await trio.to_thread.run_sync(files.delete, self.scratch_of(record))

    def _register_if_private(self, record: WorktreeRecord) -> None:
        if record.is_private:
            private = self.private_of(record)
            private_repositories.registered[private.git_dir] = private

    async def _forget_deleted_repositories(self) -> None:
        for record in list(self._table.values()):
            place = record.folder if record.owner == "person" else record.repository
            if not await trio.Path(place).exists():
                await self.forget(record)

    def _free_slot(self) -> int:
        taken = {each.slot for each in self._table.values()}
        slot = next(n for n in count(1) if n > MOST_SLOTS or (n not in taken and _has_ports(n)))
        if slot > MOST_SLOTS:
            hint = "Remove some with `rhizoctl clean`."
            raise Refused("too_many_worktrees", "No ports are left for another worktree.", hint)
        return slot


def _may_fetch(daemon: Daemon) -> bool:
    try:
        return daemon.settings().fetch_server
    except RhizoError:  # a broken config must not stop the daemon from starting
        return False


def _has_ports(slot: int) -> bool:
    """Whether no other program, such as another user's Rhizo, is using the slot's ports."""
    first = FIRST_PORT + PORTS_EACH * slot
    try:
        for port in range(first, first + PORTS_EACH):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True


@dataclass
class SetupResult:
    """What a successful run of `worktree.setup` read and left."""

    command: str
    commit: str
    inputs: str
    """A digest of everything that setup is assumed to have read."""
    folders: list[str]
    """The folders that it made."""
    files: dict[str, str]
    """The digest of each other file that it made, changed or deleted."""


@dataclass
class Preparation:
    """How far a worktree has been prepared. Stored as a file, since it grows with the worktree."""

    commit: str = ""
    """The commit that the gate's worktree was last reset to."""
    index: str = ""
    """Identifies the index file that this reset left."""
    settings: str = ""
    """A digest of the git settings under which that reset wrote the files."""
    moved_from: str = ""
    """The commit before a move that submodules and setup have yet to follow."""
    included: dict[str, str] = field(default_factory=dict)
    """The digest of each included file as it was copied."""
    setup: SetupResult | None = None

    @classmethod
    async def load(cls, scratch: Path) -> "Preparation":
        try:
            stored = json.loads(await trio.Path(scratch, "preparation.json").read_text())
        except FileNotFoundError:
            return cls()
        return cls(**stored | {"setup": stored["setup"] and SetupResult(**stored["setup"])})

    async def save(self, scratch: Path) -> None:
        def write() -> None:
            write_atomically(scratch / "preparation.json", json.dumps(asdict(self)))

        try:
            await trio.to_thread.run_sync(write)
        except OSError as error:
            message = f"Cannot write in {scratch}: {error.strerror}."
            hint = "Free space on that disk, and check the folder's permissions."
            raise Refused("cannot_write", message, hint) from None

    def is_untouched(self, name: str, digest: str) -> bool:
        """Whether a file is as Rhizo's copy, or setup, left it."""
        by_setup = self.setup.files.get(name) if self.setup else None
        return digest in (self.included.get(name), by_setup)
