"""The merge queue's fault run: `python -m tests.landing.faults`. It needs `flock`."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.conftest import assert_no_errors
from tests.landing.faults import checker
from tests.landing.faults.world import KINDS, World
from tests.support.host import Host
from tests.support.servers import CHECKOUT

# The checks that must fail, once a text in a file of `rhizod/landing` is replaced.
SABOTAGE = {
    "only_checked_trees_land": ("queue.py", "await workbench.check(merged)", "pass"),
    "the_branch_loses_nothing each_change_lands_once_or_not_at_all": (
        "queue.py",
        "landing = await self._merge_and_check(landing, team, lock, tip)",
        "landing = await self._merge_and_check(landing, team, lock, landing.submitted_on)",
    ),
    "each_failure_is_reported_once_and_has_a_cause": ("reporting.py", '== "conflict"', '== ""'),
    "no_worktree_loses_a_byte": ("moving.py", "if change.is_new and", "if False and"),
}


def run(seed, authors, changes, kills, **env):
    """Returns the breaches. The seed fixes the changes and the kills, not their timing."""
    began = time.monotonic()
    with Host(**env) as host:
        world = World(host, seed, authors, changes)
        world.run(kills)
        found = checker.breaches(world)
        assert_no_errors(host.log)
        outcomes = Counter(change.landing["state"] for change in world.changes)
        victims = Counter(victim for _, victim in world.kills.elements())
        print(f"Seed {seed}, {time.monotonic() - began:.0f} s: {dict(outcomes)}")
        print(f"Killed {dict(victims)}, at {len(world.kills)} of {len(world.traps)} traps")
        print(f"The person made {len(world.lines('commits'))} commits")
    return found


def sabotage(seed):
    """Each flaw by itself, or one might hide another."""
    unnoticed = []
    for checks, (name, good, bad) in SABOTAGE.items():
        with tempfile.TemporaryDirectory() as code:
            for package in ("rhizod", "rhizoctl"):
                shutil.copytree(CHECKOUT / package, Path(code, package))
            file = Path(code, "rhizod/landing", name)
            assert file.read_text().count(good) == 1, f"{name} no longer has: {good}"
            file.write_text(file.read_text().replace(good, bad))
            found = run(seed, 3, len(KINDS), 0, PYTHONPATH=code)
        print(f"Sabotaged {name}, and these failed: {', '.join(found) or 'none'}\n")
        unnoticed += [check for check in checks.split() if check not in found]
    return {check: ["it did not notice the sabotage"] for check in unnoticed}


parser = argparse.ArgumentParser(prog="python -m tests.landing.faults")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--authors", type=int, default=8)
parser.add_argument("--changes", type=int, default=300)
parser.add_argument("--kills", type=int, default=150, help="at most; one to a landing")
parser.add_argument("--sabotage", action="store_true", help="show that the checks can fail")
given = parser.parse_args()
if given.sabotage:
    breaches = sabotage(given.seed)
else:
    breaches = run(given.seed, given.authors, given.changes, given.kills)
for check, cases in breaches.items():
    print(f"FAILED {check}:", *cases[:5], sep="\n  ")
sys.exit(bool(breaches))
