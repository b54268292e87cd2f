"""A landing in a repository of 20,000 files, against the same work with git by hand.

The gate is `true`, and there is no setup, so all of the time is git's and Rhizo's.
"""

import itertools
import statistics
import subprocess

from tests.bench import Figure, sized, timed
from tests.support.host import Host
from tests.work.landing.support import Checkout, Shop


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
            title = f"Landing {kind} among {files:,} files, with the gate `true`, median"
            yield Figure(title, landing, "ms")
            yield Figure("Doing that with git by hand", hand, "ms")
            yield Figure("Landing, relative to git by hand", landing / hand, "times", at_most=1.5)
