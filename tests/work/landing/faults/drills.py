"""Drills: a batch, a split and a red tip, each played until a fault has met every step of it.

A place is written `ACTION.STEP.COUNT`. So `half-of-4.saved-landed.1` is in the check of the older
half of four changes, just after the first of them was marked as landed. `queue_tripwire` names the
actions and the daemon's own steps. Reports are made beside the queue, and belong to no action.
"""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from tests.support.host import until
from tests.work.landing.faults import scripts
from tests.work.landing.faults.injector import Injector
from tests.work.landing.faults.world import World

KILL, CUT = "kill_the_daemon", "cut_the_power"
MOVE = ["after-stage", "mover-9", "ref-locked", "after-move-ref"]
STEPS = {
    KILL: ["after-commit-tree", "after-merge", "*-gate", *MOVE, "saved-*", "reported-*"],
    CUT: [*MOVE, "saved-passed", "saved-landed", "saved-failed", "saved-held", "saved-released"],
}


class Scene(NamedTuple):
    kinds: Sequence[str]
    """Of its changes, oldest first."""
    actions: Sequence[str]
    """What the queue does when there is no fault."""
    chief_faults: Sequence[tuple[str, str]]
    """Those of a short run. A full run has them too, so it fails if one of these steps is gone."""


SCENES = {
    "batch": Scene(
        ["own", "own", "own"],
        ["batch-of-3"],
        [
            (KILL, "batch-of-3.after-merge.1"),
            (KILL, "batch-of-3.after-gate.1"),
            (KILL, "batch-of-3.saved-passed.2"),
            (CUT, "batch-of-3.ref-locked.1"),
            (KILL, "batch-of-3.saved-landed.1"),
        ],
    ),
    "split": Scene(
        ["own", "own", "red", "own"],
        [
            *("batch-of-4", "tip-before-split", "half-of-4", "half-of-2"),
            *("rerun", "tip-before-blame", "blame", "batch-of-1"),
        ],
        [
            (KILL, "half-of-4.before-gate.1"),
            (CUT, "half-of-4.after-move-ref.1"),
            (KILL, "rerun.after-gate.1"),
            (KILL, "tip-before-blame.saved-gate_findings.1"),
            (KILL, "blame.saved-failed.1"),
        ],
    ),
    "red-tip": Scene(
        ["own", "own", "mend"],
        [
            *("batch-of-2", "tip-before-split", "tip-again"),
            *("try-on-red-tip", "rerun", "hold") * 2,
            *("try-on-red-tip", "batch-of-2"),
        ],
        [
            (KILL, "tip-again.saved-gate_findings.1"),
            (KILL, "hold.saved-held.1"),
            (KILL, "try-on-red-tip.saved-released.1"),
        ],
    ),
}


class Drill(World):
    """One playing of a scene, in a repository of its own. Its changes all wait before any runs."""

    SCRIPTS = scripts.BY_NAME | scripts.FOR_DRILLS

    def __init__(self, host, scene, init=()):
        super().__init__(host, 0, 1, scene.kinds, init)
        self.injector = StepInjector(self)

    def run(self, faults):
        """Meet as many of the faults as this playing reaches. One may lead it past others."""
        (author,) = self._authors
        mends = [change for change in self.changes if change.kind == "mend"]
        others = [change for change in self.changes if change not in mends]
        if mends:
            self.shop.commit({"person/lamp": "red\n"})
            self.held = others
        self.person.write(dirt := dict.fromkeys(("notes", "scratch"), "the person's work\n"))
        self.injector.stop_at_planning()
        for change in others:
            self._write(author, change)
            self._submit(author, change)
        for change in mends:
            self._write(author, change)

        with ThreadPoolExecutor(1) as pool:
            injecting = pool.submit(self.injector.run, faults)
            try:
                if mends:
                    for change in others:
                        self._outcome(author, change)  # it returns once the change is held
                    self._submit(author, *mends)
                for change in (*mends, *others):
                    self._await_end(author, change)
            finally:
                self.is_over.set()
                injecting.result()
        for change in self.changes:  # a power cut may have undone what was seen above
            change.landing = self._outcome(author, change)
        self.injector.inspect()
        self.expect(self.shop, dirt)
        self._collect()

    @property
    def actions(self):
        """What the queue has done, in order."""
        return [action for action in self.lines("traps/actions") if action != "wait"]

    def every_fault(self):
        """Each fault at each step of its kind that this playing went through."""
        return [
            (fault, place)
            for place in dict.fromkeys(self.lines("traps/steps"))
            for fault, steps in STEPS.items()
            if any(fnmatch(_step_of(place), step) for step in steps)
        ]

    def _await_end(self, author, change):
        until(lambda: self._outcome(author, change)["state"] != "queued", "the landing to end")


class StepInjector(Injector):
    """Sets a trap at every planned place at once, and strikes at whichever the queue comes to."""

    def stop_at_planning(self):
        (self._traps / "planning").touch()

    def run(self, faults):
        left = list(faults)
        for _, place in left:
            (self._traps / place).touch()
        self._find_processes()
        try:
            while sprung := self._await_sprung():
                pid, place = sprung
                if place == "planning":  # the queue has recovered, and holds its lock
                    self._record_damage()
                    self._release()
                    continue
                left.remove(planned := next(each for each in left if each[1] == place))
                # No trap but the next one is live until the new daemon has planned, so that
                # a child that outlives this daemon springs none.
                (self._traps / "action").unlink()
                self.stop_at_planning()
                if any(place == other for _, other in left):
                    (self._traps / place).touch()
                self._place = _step_of(place)
                getattr(self, planned[0])(pid)
                self._find_processes()
                self.done[planned] += 1
        finally:
            self._disarm("planning", *(place for _, place in left))

    def cut_the_power(self, pid):
        """This also loses what the action has written to local.db, which syncs only seldom."""
        self._cut(pid)
        data = Path(self._host.home.data)
        for each in data.glob("local.db*"):
            each.unlink()
        for each in (self._host.folder / "database").iterdir():
            shutil.copy(each, data)
        self._restart()


def _step_of(place):
    return place.split(".")[1] if "." in place else place
