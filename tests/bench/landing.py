"""A change to five files lands in a repository of 20,000. The gate is `true` and there is no setup
command, so all of the time is git's and Rhizo's. The baseline is a script of what a careful person
would type: merge in a clean spare worktree, run the gate there, and fast-forward the checkout.
Rhizo adds a roughly fixed time, so in a smaller repository the ratio is larger.
"""

import itertools
import statistics
import subprocess

from tests.bench import Figure, Headline, amount, sized, timed
from tests.support.host import Host
from tests.work.landing.support import Checkout, Shop

TITLE = "Landing one change"


def repository(host, name, files):
    shop = Shop(host, name=name, gate_command="true")
    shop.write({f"src/{n // 100}/{n}.txt": f"file {n}\n" * 20 for n in range(files)})
    shop.git("add", "--all")
    shop.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "Add the files")
    shop.git("gc", "--quiet")
    return shop, shop.author(f"{name}-author")


def by_hand(shop, author, spare):
    """What a careful person types: merge and test elsewhere, then fast-forward the checkout."""
    assert not author.git("status", "--porcelain")
    spare.git("checkout", "--quiet", "--force", "--detach", "main")
    spare.git("clean", "-ffdxq")
    spare.git("merge", "--quiet", "--no-edit", author.name)
    subprocess.run(["sh", "-c", "true"], cwd=spare.path, check=True)
    spare.git("diff", "--quiet")
    shop.git("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", spare.head)


def through_rhizo(author):
    assert author.land()["state"] == "landed"


def run():
    files, rounds, numbers = sized(20_000), 15, itertools.count()
    with Host() as host:
        ours, theirs = repository(host, "queue", files), repository(host, "hand", files)
        spare = Checkout(host, host.cwd / "spare")
        theirs[0].git("worktree", "add", "--quiet", "--detach", spare.path)
        for kind in ("a fast-forward", "a merge"):
            samples = []
            for number in itertools.islice(numbers, rounds + 1):
                for shop, author in (ours, theirs):
                    author.git("merge", "--quiet", "--ff-only", "main")
                    author.commit({f"src/{n}/{n * 100}.txt": f"{number}\n" for n in range(5)})
                    if kind == "a merge":
                        shop.commit({"a": f"{number}\n"})
                pair = (lambda: through_rhizo(ours[1]), lambda: by_hand(*theirs, spare))
                samples.append(list(map(timed, pair)))
            # The first makes the landing worktree, which by hand was there already.
            landing, hand = map(statistics.median, zip(*samples[1:], strict=True))
            label = f"Landing {kind} among {files:,} files"
            yield Figure(f"{label} with Rhizo, median", landing, "ms")
            yield Figure(f"{label} with plain git commands, median", hand, "ms")
            label = f"Time to land {kind} with Rhizo, relative to plain git commands"
            yield Figure(label, landing / hand, "times", at_most=1.5)
    yield Headline(
        4,
        f"Time to land {kind} in a repository of {files:,} files, not counting your tests",
        amount(landing, "ms"),
        f"{amount(hand, 'ms')} with a script of plain git commands",
    )
