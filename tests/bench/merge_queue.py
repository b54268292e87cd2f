"""Thirty authors submit changes for ten minutes, each submitting again as soon as it hears a
result. The daemon and git are real. The gate sleeps for 3 seconds and fails if it finds a bad
change, and 5% of its runs fail for no reason, as a flaky test would. By default Rhizo checks
several changes in one run of the gate. The baseline, `land.batch = 1`, checks them one at a time.
"""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure, Headline, amount, sized
from tests.support.host import Host
from tests.work.landing.support import Shop

TITLE = "The merge queue"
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
        terms = f"when {bad_percent}% of changes are bad"
        yield Figure(f"Good changes landed in batches, {terms}", batched, "an hour")
        yield Figure(f"Good changes landed one at a time, {terms}", singly, "an hour")
        label = f"Rate of landing in batches, relative to one at a time, {terms}"
        yield Figure(label, batched / singly, "times", at_least=at_least)
        yield Figure(f"Good changes wrongly rejected in batches, {terms}", blamed, "changes")
        if bad_percent == 5:
            yield Headline(
                3,
                f"Changes landed by {AUTHORS} busy authors, with tests that take {GATE_SECONDS} s, "
                f"{bad_percent}% bad changes and {FLAKY_PERCENT}% flaky test runs",
                amount(batched, "an hour"),
                f"{amount(singly, 'an hour')} when changes are tested one at a time",
            )
