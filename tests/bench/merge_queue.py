"""Landings an hour from 30 authors, in batches and one at a time, with bad changes and flaky runs.

The daemon and git are real, and the gate sleeps. Each author submits again as soon as it hears.
"""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure, sized
from tests.support.host import Host
from tests.work.landing.support import Shop

AUTHORS = 30
GATE_SECONDS = 3
FLAKY_PERCENT = 5
GATE = """
echo >> {folder}/runs; sleep {seconds}
! ls bad-* 2> /dev/null && ! grep -qx $(wc -l < {folder}/runs) {folder}/flaky-runs
"""


def chosen(percent, seed):
    """Yield true that many times in each hundred, at random places."""
    dice = random.Random(seed)
    while True:
        yield from (number < percent for number in dice.sample(range(100), 100))


def measure(batch, bad_percent, seconds):
    """Return the landings an hour, and the number of good changes that were blamed."""
    is_bad, turn, ended = chosen(bad_percent, "changes"), threading.Lock(), []
    with Host() as host:
        flakes = zip(range(1, 10_000), chosen(FLAKY_PERCENT, "runs"), strict=False)
        (host.folder / "flaky-runs").write_text(
            "".join(f"{n}\n" for n, is_flaky in flakes if is_flaky)
        )
        gate = GATE.format(folder=host.folder, seconds=GATE_SECONDS)
        shop = Shop(host, {"gate": gate}, gate_command="sh gate", land_batch=batch)
        authors = [shop.author(f"author-{number}") for number in range(AUTHORS)]
        began = time.monotonic()

        def work(author):
            for number in itertools.count():
                with turn:
                    kind = "bad" if next(is_bad) else "good"
                author.git("reset", "--quiet", "--hard", shop.tip)
                landing = author.submit({f"{kind}-{author.name}-{number}": ""})
                while landing["state"] == "queued":
                    if (left := began + seconds - time.monotonic()) <= 0:
                        return
                    time.sleep(1 if landing["held_since"] else 0)
                    landing = author.call("land.wait", id=landing["id"], timeout=left)
                ended.append((kind, landing["state"]))

        with ThreadPoolExecutor(AUTHORS) as pool:
            list(pool.map(work, authors))
    assert ("bad", "landed") not in ended
    return ended.count(("good", "landed")) * 3600 / seconds, ended.count(("good", "failed"))


def run():
    targets = {5: 2.5, 30: 0.8}
    with ThreadPoolExecutor() as pool:  # side by side, so that noise falls on all alike
        runs = {
            bad: [pool.submit(measure, batch, bad, sized(600)) for batch in (None, 1)]
            for bad in targets
        }
    for bad_percent, at_least in targets.items():
        (batched, blamed), (singly, _) = (each.result() for each in runs[bad_percent])
        terms = f"{bad_percent}% bad changes"
        title = f"Landings by {AUTHORS} authors: a {GATE_SECONDS} s gate, 5% flaky runs, {terms}"
        yield Figure(title, batched, "an hour")
        yield Figure(f"Landings with `land.batch = 1` and {terms}", singly, "an hour")
        title = f"Landings in batches, relative to one at a time, with {terms}"
        yield Figure(title, batched / singly, "times", at_least=at_least)
        yield Figure(f"Good changes that were blamed in batches, with {terms}", blamed, "changes")
