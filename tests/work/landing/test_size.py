"""The size that is stored with a landing."""

import pytest
import trio

from rhizod.base.git import Git
from rhizod.work.landing import size
from tests.work.landing.support import Checkout, HeldGate, Shop, queue_up

CART = "def test_adds():\n    assert add(1)\n\n\ndef test_pays():\n    assert pay(2)\n"


def sizes(host, shop):
    landed = host.client(cwd=str(shop.path)).call("overview.report")["landed"]
    return [(e["size"]["files"], e["size"]["added"], e["size"]["removed"]) for e in landed]


@pytest.mark.slow
def test_each_landing_has_its_own_size_in_a_batch_and_as_a_copy_and_after_gc(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    start = shop.tip
    changes = [{"c": "1\n"}, {"d": "1\n2\n", "a": None}, {"e": "1\n2\n3\n"}]
    author, landings = queue_up(shop, gate, *changes)
    gate.release()
    assert "batch of 2" in [author.outcome(each) for each in landings][-1]["detail"]
    assert sizes(rhizo, shop) == [(1, 1, 0), (2, 2, 1), (1, 3, 0)]

    author.git("checkout", "--quiet", "-B", "later", "main")
    shop.git("reset", "--quiet", "--hard", start)
    assert "Copies" in author.land({"f": "1\n2\n3\n4\n"})["detail"]
    expected = [(1, 1, 0), (2, 2, 1), (1, 3, 0), (1, 4, 0)]
    assert sizes(rhizo, shop) == expected

    shop.git("reset", "--quiet", "--hard", start)
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "--quiet", "--prune=now")
    assert sizes(rhizo, shop) == expected


@pytest.fixture
def measure(rhizo):
    """Commits two sets of files, and measures the second."""
    checkout = Checkout(rhizo, rhizo.cwd)
    checkout.git("init", "--quiet")
    (rhizo.folder / ".gitconfig").write_text("[user]\nname = Pat\nemail = pat@example.com\n")

    def between(before, after):
        commits = checkout.commit(before), checkout.commit(after)
        return trio.run(size.measure, Git(checkout.path, rhizo.env), *commits)

    return between


def test_renames_binary_files_and_odd_names(measure):
    odd, other = "tests/test_é \n\udcff.py", "def test_x():\n    other()\n"
    before = {"tests/test_cart.py": CART, odd: other, "a.png": b"\0a", "test_y.py": "y = 1\n"}
    moved = {"tests/test_cart.py": None, "tests/shop/test_cart.py": CART.replace("pays", "buys")}
    found = measure(before, moved | {odd: None, "a.png": b"\0b"})
    assert (found.files, found.added, found.removed) == (3, 1, 3)
    assert found.deleted_tests.names == ["tests/test_é \n\ufffd.py"]
    assert not found.is_partly_searched


def test_a_huge_change_has_its_true_size_and_says_that_it_was_not_all_searched(
    measure, monkeypatch
):
    monkeypatch.setattr(size, "MOST_READ", 2000)
    lines = 400_000
    before = {"test_a.py": CART, "test_b.py": "x = 1\n" * lines, "test_c.py": "def test_c(): c\n"}
    found = measure(before, {"test_a.py": CART[:35], "test_b.py": "", "test_c.py": None})
    assert (found.files, found.removed, found.is_partly_searched) == (3, lines + 5, True)
    assert found.deleted_tests.names == ["test_c.py", "test_a.py: test_pays"]
