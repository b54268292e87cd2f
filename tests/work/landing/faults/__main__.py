"""A fault run: `python -m tests.work.landing.faults`. It needs `flock` and `unshare`."""

import argparse
import itertools
import os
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
from tests.work.landing.faults.injector import every_fault
from tests.work.landing.faults.sabotage import FLAWS
from tests.work.landing.faults.world import KINDS, World
from tests.work.landing.moves import REFTABLE


@contextmanager
def altered_code(flaw):
    """A copy of the packages, whose mover can be stopped at each step."""
    with source_copy() as code:
        # The daemon imports every module too, but only the mover runs isolated.
        call = """if sys.flags.isolated: before_each_step('"$HOME"/spring mover-$1 $2')\n"""
        with Path(code, "rhizod/work/landing/move/mover.py").open("a") as mover:
            mover.write(Path(tripwire.__file__).read_text() + call)
        if flaw:
            sabotage(code, flaw.file, flaw.good, flaw.bad)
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
        if missed := {fault for fault, _ in faults} - done.keys():
            found["every_kind_of_fault_is_met"] = sorted(missed)
        print(f"Seed {seed}, {time.monotonic() - began:.0f} s: {dict(outcomes)}")
        print(f"{done.total()} of {len(faults)} faults: {dict(done)}")
        print(f"The person: {dict(own)}", flush=True)
    return found


def try_each_flaw(seed):
    """Each flaw by itself, or one might hide another."""
    unproven = {check.__name__ for check in checker.CHECKS} - {flaw.check for flaw in FLAWS}
    found = {check: ["no flaw is meant to make it fail"] for check in unproven}
    for flaw in FLAWS:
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
parser.add_argument("--changes", type=int, default=300)
parser.add_argument("--faults", type=int, default=len(every_fault(0)), help="at most")
parser.add_argument("--reftable", action="store_true", help="needs RHIZO_TEST_GIT, or a new git")
parser.add_argument("--sabotage", action="store_true", help="show that the checks can fail")
given = parser.parse_args()
if not os.environ.get("FAULTS_MAY_MOUNT"):
    command = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
    os.execvpe(command[0], command, os.environ | {"FAULTS_MAY_MOUNT": "1"})
if given.sabotage:
    breaches = try_each_flaw(given.seed)
else:
    plan = first(given.changes, KINDS), first(given.faults, every_fault(given.seed))
    breaches = run(given.seed, given.authors, *plan, REFTABLE if given.reftable else ())
for check, cases in breaches.items():
    print(f"FAILED {check}:", *cases[:5], sep="\n  ")
sys.exit(bool(breaches))
