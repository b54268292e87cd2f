"""The fault run: `python -m tests.faults`. It needs Linux, `cc`, `unshare` and `ip`."""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from tests.faults import checker
from tests.faults.guests import Guests
from tests.faults.world import World
from tests.support.host import until
from tests.support.sabotage import sabotage, source_copy
from tests.support.servers import CHECKOUT

# The check that must fail, once a text in a file is replaced.
SABOTAGE = [
    (
        "nothing_is_lost",
        "rhizod/bus/mail/lua/storing.lua",
        '"queued")',
        'incoming.agent == "c1" and "settled" or "queued")',
    ),
    ("nothing_is_lost", "rhizod/bus/leases/lua/ending.lua", "if not job then", "if true then"),
    ("duplicates_are_marked", "rhizod/bus/mail/message.py", "attempt > 1", "False"),
    (
        "order_is_kept",
        "rhizod/bus/mail/lua/storing.lua",
        "db.next_position()",
        'string.format("%014d", 1e13 - db.next_position())',
    ),
    ("tokens_rise", "rhizod/bus/leases/lua/leases.lua", "= next_token(bid.least_token)", '= "7"'),
    (
        "one_holder_at_a_time",
        "rhizod/bus/leases/lua/acquire.lua",
        "not holder and not ahead",
        'not holder or bid.scope == "db"',
    ),
    ("the_board_is_kept", "rhizod/bus/leases/lua/transact.lua", "pairs(commit.put)", "pairs({})"),
]
GUEST_SABOTAGE = [
    (
        "one_holder_at_a_time",
        "rhizod/peers/coordination/deadlines.py",
        "DRIFT = 0.02",
        "DRIFT = -0.9",
    ),
]


@contextmanager
def scratch():
    """A folder, and in it a file system that is small enough to fill."""
    with tempfile.TemporaryDirectory(prefix="rz-faults-", dir="/tmp") as name:
        (disk := Path(name, "disk")).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "tmpfs", disk], check=True)
        try:
            yield Path(name), disk
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


def run(kind_of_world, seed, operations, faults, code=CHECKOUT, only=None):
    """Returns the breaches. The seed fixes the faults and the clients' choices, not timing."""
    chance, injected, began = random.Random(seed), Counter(), time.monotonic()
    known = only or kind_of_world.faults()
    kinds = itertools.chain.from_iterable(
        chance.sample(known, len(known)) for _ in itertools.count()
    )
    with scratch() as (folder, disk), kind_of_world(folder, disk, chance, code) as world:
        try:
            while injected.total() < faults:
                due = world.operations() + operations // faults
                until(lambda due=due: time.sleep(0.2) or world.operations() >= due, "progress")
                injected[kind := next(kinds)] += 1
                getattr(world, kind)()
            until(lambda: time.sleep(0.2) or world.operations() >= operations, "progress")
            history = world.finish()
        finally:
            for host in world.hosts:
                if "Traceback" in host.log:
                    print(host.log[host.log.index("Traceback") - 200 :][:4000])
    errors = Counter(call.refusal for call in history.calls if call.refusal)
    again = sum(c.result["redelivered"] for c in history.answered("mail.receive", "queue.claim"))
    print(f"Seed {seed}: {len(history.calls):,} operations in {time.monotonic() - began:.0f} s")
    for method in ("mail.send", "queue.add", "lock.acquire", "task.complete", "agent.open"):
        print(f"  {method} accepted: {len(history.answered(method)):,}")
    print(f"  marked as redelivered: {again}\n  errors: {dict(errors)}")
    print(f"  {injected.total()} faults: {dict(injected)}")
    return checker.breaches(history)


def unnoticed_flaws(kind_of_world, seed):
    """Break the code on purpose, in one way after another. Returns what went unnoticed."""
    for check, name, text, replacement in GUEST_SABOTAGE if kind_of_world is Guests else SABOTAGE:
        with source_copy() as code:
            sabotage(code, name, text, replacement)
            faults, only = (3, ["cut_off_guests"]) if kind_of_world is Guests else (0, None)
            # A flaw that takes a race to show may need a run as long as CI's.
            for operations in (3000, 12_000):
                if found := run(kind_of_world, seed, operations, faults, code, only).get(check):
                    break
        print(f"{name} with {replacement!r}: {found[0] if found else 'NOT NOTICED'}\n")
        if not found:
            yield name


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=204)
    parser.add_argument("--sabotage", action="store_true", help="show that the checker can fail")
    parser.add_argument("--guests", action="store_true", help="on three paired hosts")
    options = parser.parse_args()
    if not os.environ.get("FAULTS_MAY_MOUNT"):
        command = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        os.execvpe(command[0], command, os.environ | {"FAULTS_MAY_MOUNT": "1"})
    kind_of_world = Guests if options.guests else World
    if options.sabotage:
        sys.exit(", ".join(unnoticed_flaws(kind_of_world, options.seed)) or None)
    found = run(kind_of_world, options.seed, options.operations, options.faults)
    for check, lines in found.items():
        print(f"{check}: {len(lines)} breaches, such as", *lines[:5], sep="\n  ")
    sys.exit("Promises were broken." if found else print("Every promise held."))


if __name__ == "__main__":
    main()
