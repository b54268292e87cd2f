"""The faults: kills, failing filters, a full disk and power cuts, each at a chosen place."""

import fcntl
import itertools
import os
import random
import signal
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from rhizod.work.landing.move.journal import FOLDER, Journal
from tests.support.host import has_ended, until

# Every move has at least this many steps: see `tripwire`.
MOVER = [f"mover-{number}" for number in range(1, 18)]
STAGING = ["before-stage", "filter", "after-stage"]
GATE = ["before-gate", "after-gate"]
UPDATE = ["before-move-ref", "ref-locked", "after-move-ref"]
# The daemon's other git commands.
COMMANDS = ["status", "rev-parse", "merge-base", "rev-list", "checkout", "clean", "merge"]
COMMANDS += ["worktree", "diff-tree", "update-ref"]
OTHERS = [f"{when}-{command}" for command in COMMANDS for when in ("before", "after")]

PLACES = {
    "fail_the_filter": ["filter"],
    "cut_the_power": [*MOVER, *STAGING, "ref-locked", "after-move-ref"],
    "fill_the_disk": [*STAGING, *MOVER[::4]],
    "kill_the_daemon": [*STAGING, *UPDATE, *GATE, *MOVER[::4], *OTHERS],
    "cut_the_power_and_edit": [*MOVER, "ref-locked"],
    "kill_the_server": [*STAGING, *UPDATE, *GATE, *OTHERS],
    "kill_the_mover": [*MOVER, "ref-locked"],
    "kill_the_script": [*GATE, "before-stage", "after-stage"],
    "kill_the_daemon_and_reset": ["after-move-ref"],
}


def every_fault(seed):
    """Each fault at each of its places. The kinds take turns, so that a short run has them all."""
    dice = random.Random(seed)
    kinds = [
        [(fault, place) for place in dice.sample(places, len(places))]
        for fault, places in PLACES.items()
    ]
    return list(filter(None, itertools.chain(*itertools.zip_longest(*kinds))))


class Injector:
    """Each fault is a method, called with the process that waits at its place."""

    def __init__(self, world):
        self._world, self._host, self._shop = world, world.host, world.shop
        self._traps, self._move = world.traps, world.shop.path / ".git" / FOLDER
        self.done = Counter()

    def run(self, faults):
        world, changes = self._world, len(self._world.changes)
        for number, (fault, place) in enumerate(faults):
            # They are spread over the first half, so that few changes must be added to meet them.
            world.await_ended(number * changes // (2 * len(faults)))
            self._find_processes()
            self._place = place
            (self._traps / place).touch()
            if not (sprung := self._await_sprung()):
                self._disarm(place)
                return
            getattr(self, fault)(sprung[0])
            self.done[fault, place] += 1

    def kill_the_script(self, pid):
        self._kill(pid)
        self.inspect()

    fail_the_filter = kill_the_script

    def kill_the_daemon(self, _):
        self._kill(self._daemon)
        self._restart()

    def kill_the_server(self, _):
        self._kill(self._server)
        self._restart()

    def kill_the_mover(self, pid):
        self._kill(*self._group_of(pid))
        self.inspect()

    def kill_the_daemon_and_reset(self, _):
        """The person takes the last change off the branch before the daemon knows it is on."""
        entries = self._shop.git("reflog", "-1", "--format=%H %gs", "main")
        self._kill(self._daemon)
        if " rhizo: " in entries:
            commit = entries.split()[0]
            self._world.person.take_off(commit)
        self._restart()

    def fill_the_disk(self, _):
        with self._world.turn:
            with suppress(OSError), (filler := self._host.cwd / "filler").open("wb", 0) as file:
                while file.write(bytes(1 << 16)):
                    pass
            self._release()
            with self._queue_at_rest():  # so the move was undone with no space to do it in
                filler.unlink()
        self.inspect()

    def cut_the_power(self, pid):
        self._cut(pid)
        self._restart()
        self.inspect()

    def cut_the_power_and_edit(self, pid):
        """The person edits a file of the move before the daemon is back."""
        self._cut(pid)
        name = next(each for each in Journal.load(self._move).paths if each.startswith("edit/"))
        mine = {name: "edited after a power cut\n"}
        with self._world.turn:
            self._world.person.write(mine)
        self._restart()
        self.inspect()
        with self._world.turn:
            self._world.expect(self._shop, mine)
            self._world.person.discard(name)

    def _find_processes(self):
        status = self._host.status
        self._daemon, self._server = status["pid"], status["store"]["pid"]

    def _await_sprung(self):
        """Return the process that waits at a trap, and its place. None once the run is over."""
        while not (sprung := self._traps / "sprung").exists():
            if self._world.is_over.wait(0.01):
                return None
        pid, place = sprung.read_text().split()
        sprung.unlink()
        return int(pid), place

    def _disarm(self, *places):
        for name in (*places, "held"):
            (self._traps / name).unlink(missing_ok=True)

    def _cut(self, pid):
        """Kill everything at once, and lose what was written but not synced."""
        self._kill(self._daemon, self._server, *self._group_of(pid))
        is_staging = not (self._move / "journal").exists()
        unsynced = self._move.rglob("files/**/*") if is_staging else ()
        if not is_staging and self._place == "ref-locked":
            unsynced = [self._shop.path / ".git/refs/heads/main.lock"]
        for each in filter(Path.is_file, unsynced):
            os.truncate(each, 0)

    def _group_of(self, pid):
        """The processes of one child of the daemon, which gives each a group of its own."""
        group, found = os.getpgid(pid), []
        assert group != os.getpgrp()
        for each in psutil.pids():
            with suppress(ProcessLookupError):
                found += [each] if os.getpgid(each) == group else []
        return found

    def _kill(self, *pids):
        for how in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another's end
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, how)
        until(lambda: all(map(has_ended, pids)), "the processes to die")
        self._release()

    def _release(self):
        (self._traps / "held").unlink()

    def _restart(self):
        until(lambda: self._host("ping", code=None).code == 0, "everything to come back")

    def inspect(self):
        with self._queue_at_rest():
            self._record_damage()

    def _record_damage(self):
        """Record what a move has left half done, and mend that so that the run can go on."""
        world, shop = self._world, self._shop
        with world.turn:
            for name in ("index.lock", "HEAD.lock", "refs/heads/main.lock"):
                with suppress(FileNotFoundError, NotADirectoryError):
                    (shop.path / ".git" / name).unlink()
                    world.locks_left.append(name)
            for name in world.strange_files():
                world.half_moved.append(name)
                world.person.discard(name)

    @contextmanager
    def _queue_at_rest(self):
        """Hold the queue's lock, at a time when no move is under way or waits for recovery."""
        (path,) = Path(self._host.home.data).glob("landing/*/lock")
        with path.open("a") as lock:

            def is_at_rest():
                fcntl.flock(lock, fcntl.LOCK_EX)
                if self._move.exists():
                    fcntl.flock(lock, fcntl.LOCK_UN)
                    return False
                return True

            until(is_at_rest, "the move to be finished or undone")
            yield
