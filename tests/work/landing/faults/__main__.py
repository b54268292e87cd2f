"""A fault run: `python -m tests.work.landing.faults`. It needs `flock` and `unshare`."""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import assert_no_errors
from tests.support.host import Host
from tests.support.sabotage import sabotage, source_copy
from tests.work.landing.faults import checker, tripwire
from tests.work.landing.faults.drills import SCENES, Drill
from tests.work.landing.faults.injector import every_fault
from tests.work.landing.faults.sabotage import FLAWS
from tests.work.landing.faults.world import KINDS, World
from tests.work.landing.moves import REFTABLE


@contextmanager
def altered_code(flaw, is_for_drills=False):
    """A copy of the packages, whose mover can be stopped at each step. In drills the queue can."""
    with source_copy() as code:
        # The daemon imports every module too, but only the mover runs isolated.
        call = """if sys.flags.isolated: before_each_step('"$HOME"/spring mover-$1 $2')\n"""
        with Path(code, "rhizod/work/landing/move/mover.py").open("a") as mover:
            mover.write(Path(tripwire.__file__).read_text() + call)
        if flaw:
            sabotage(code, flaw.file, flaw.good, flaw.bad)
        if is_for_drills:
            shutil.copy(Path(__file__).with_name("queue_tripwire.py"), code)
            with Path(code, "rhizod/work/landing/queue.py").open("a") as queue:
                queue.write("import queue_tripwire\n")
        yield code


@contextmanager
def small_disk(folder):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "t", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def run(seed, authors, kinds, faults, init=(), flaw=None):
    """Returns the breaches. The seed fixes the changes and the faults, not their timing."""
    began = time.monotonic()
    with altered_code(flaw) as code, Host(PYTHONPATH=code) as host, small_disk(host.cwd):
        world = World(host, seed, authors, kinds, init)
        world.run(faults)
        found = checker.breaches(world)
        assert_no_errors(host.log)
        outcomes = Counter(change.landing["state"] for change in world.changes)
        done = Counter(fault for fault, _ in world.injector.done.elements())
        own = Counter(why.split(":")[0] for *_, why in checker.moves(world) if "rhizo" not in why)
        if missed := Counter(faults) - world.injector.done:
            found["every_planned_fault_is_met"] = sorted(missed)
        print(f"Seed {seed}, {time.monotonic() - began:.0f} s: {dict(outcomes)}")
        print(f"{done.total()} of {len(faults)} faults: {dict(done)}")
        print(f"{len(checker.batches(world))} batches landed, {len(checker.splits(world))} split")
        print(f"The person: {dict(own)}", flush=True)
    return found


def drill(name, faults=None, init=(), flaw=None):
    """Play a scene until each fault is met, and return the breaches.

    Without `faults`, a first playing finds every step, and the faults are planned from that.
    """
    began, scene = time.monotonic(), SCENES[name]
    found, met, seen = {}, Counter(), Counter()

    def play(code, faults):
        with Host(PYTHONPATH=code) as host:
            world = Drill(host, scene, init)
            world.run(faults)
            story = f"in the drill '{name}', after {list(world.injector.done)}"
            for check, cases in checker.breaches(world).items():
                found.setdefault(check, []).extend(f"{case}, {story}" for case in cases)
            assert_no_errors(host.log)
            met.update(world.injector.done)
            seen.update(playings=1, batches=len(checker.batches(world)))
            seen.update(splits=len(checker.splits(world)))
            return world.actions, world.every_fault()

    with altered_code(flaw, is_for_drills=True) as code:
        actions, every = play(code, last := list(faults or ()))
        if faults is None:
            if actions != scene.actions:
                found["each_scene_goes_as_written"] = [f"'{name}' went: {actions}"]
            faults = list(dict.fromkeys([*every, *scene.chief_faults]))
        # The first fault that is left is always within reach, so each playing meets at least one.
        while (left := [each for each in faults if each not in met]) and left != last:
            play(code, last := left)
    if left:
        found["every_planned_fault_is_met"] = [f"{each} in the drill '{name}'" for each in left]
    done = Counter(fault for fault, _ in met)
    print(f"Drill '{name}', {time.monotonic() - began:.0f} s: {dict(seen)}")
    print(f"{done.total()} of {len(faults)} faults: {dict(done)}", flush=True)
    return found


def try_each_flaw(seed):
    """Each flaw by itself, or one might hide another."""
    unproven = {check.__name__ for check in checker.CHECKS} - {flaw.check for flaw in FLAWS}
    found = {check: ["no flaw is meant to make it fail"] for check in unproven}
    for flaw in FLAWS:
        if flaw.scene:
            failed = drill(flaw.scene, flaw.faults, flaw=flaw)
        else:
            failed = run(seed, 1, flaw.kinds, flaw.faults, flaw=flaw)
        print(f"Sabotaged {flaw.file}, and these failed: {', '.join(failed) or 'none'}\n")
        if flaw.check not in failed:
            found[flaw.check] = [f"it did not notice the flaw in {flaw.file}"]
    return found


def first(count, items):
    return list(itertools.islice(itertools.cycle(items), count))


parser = argparse.ArgumentParser(prog="python -m tests.work.landing.faults")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--authors", type=int, default=8)
parser.add_argument("--changes", type=int, default=300, help="with 0, only the drills run")
parser.add_argument("--faults", type=int, default=len(every_fault(0)))
parser.add_argument("--drills", nargs="*", choices=SCENES, default=list(SCENES))
parser.add_argument("--short-drills", action="store_true", help="only the chief steps of each")
parser.add_argument("--reftable", action="store_true", help="needs RHIZO_TEST_GIT, or a new git")
parser.add_argument("--sabotage", action="store_true", help="show that the checks can fail")
given = parser.parse_args()
if not os.environ.get("FAULTS_MAY_MOUNT"):
    command = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
    os.execvpe(command[0], command, os.environ | {"FAULTS_MAY_MOUNT": "1"})
init = REFTABLE if given.reftable else ()


def parts():
    """Run each part that was asked for, and yield its breaches."""
    if given.sabotage:
        yield try_each_flaw(given.seed)
        return
    if given.changes:
        plan = first(given.changes, KINDS), first(given.faults, every_fault(given.seed))
        yield run(given.seed, given.authors, *plan, init)
    for name in given.drills:
        yield drill(name, SCENES[name].chief_faults if given.short_drills else None, init)


has_failed = False
for breaches in parts():
    for check, cases in breaches.items():
        print(f"FAILED {check}:", *cases[:5], sep="\n  ", flush=True)
        has_failed = True
sys.exit(has_failed)
