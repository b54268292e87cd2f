"""Submodules in the gate, and landings that change them."""

import shutil

import pytest

from tests.work.landing.support import FILE_PROTOCOL, Checkout, Shop, add_submodule, states

pytestmark = pytest.mark.slow


@pytest.fixture
def library(rhizo):
    return Shop(rhizo, name="library")


def test_one_inside_another_reaches_the_gate_and_keeps_nothing(rhizo, library):
    add_submodule(library, Shop(rhizo, name="inner"), "inner")
    gate = "test -e lib/inner/a -a ! -e lib/inner/litter && touch lib/inner/litter"
    shop = Shop(rhizo, gate_command=gate)
    add_submodule(shop, library, "lib")
    assert states(shop.author("ann"), {"a": "1"}, {"a": "2"}) == ["landed"] * 2


def test_a_private_commit_is_refused_with_no_gate_and_the_checkout_follows(rhizo, library):
    shop = Shop(rhizo)
    add_submodule(shop, library, "lib")
    ann, tip = shop.author("ann"), shop.tip
    ann.git(*FILE_PROTOCOL, "submodule", "update")
    inner = Checkout(rhizo, ann.path / "lib")
    inner.commit({"a": "private\n"})
    ann.git("commit", "-am", "Update the library")
    assert "Push the submodule's commit" in ann.land()["detail"] and shop.tip == tip
    inner.git("push", "origin", "HEAD:refs/heads/shared")
    assert states(ann, None) == ["landed"]
    assert (shop.read("lib/a"), shop.git("status", "-s")) == ("private\n", "")

    ann.git("rm", "lib")
    ann.git("commit", "-m", "Drop the library")
    assert states(ann, None) == ["landed"] and shop.git("status", "-s") == ""


def test_a_repository_that_was_committed_by_accident_is_refused(rhizo, library):
    ann = Shop(rhizo).author("ann")
    shutil.copytree(library.path, ann.path / "copied")
    ann.git("add", "copied")
    ann.git("commit", "-m", "Add it all")
    assert ".gitmodules lacks: copied" in ann.land()["detail"]


def test_what_setup_changes_in_one_is_put_back_and_a_gate_may_change_no_more(rhizo, library):
    setup = {"worktree_setup": "echo patched > lib/a", "worktree_setup_inputs": []}
    shop = Shop(rhizo, {"run": ""}, gate_command="grep -q patched lib/a && sh run", **setup)
    add_submodule(shop, library, "lib")
    ann = shop.author("ann")
    assert states(ann, {"a": "1"}, {"a": "2"}) == ["landed"] * 2
    assert "changed tracked files: lib/b." in ann.land({"run": "echo x > lib/b"})["detail"]


def test_nothing_survives_in_one_that_is_not_initialised(rhizo, library):
    files = {"src/util.sh": "true", "src/other": ""}
    shop = Shop(rhizo, files, gate_command="cp src/* lib; sh lib/util.sh")
    add_submodule(shop, library, "lib")
    shop.git("submodule", "deinit", "lib")
    assert states(shop.author("ann"), {"a": "1"}, {"src/util.sh": None}) == ["landed", "failed"]


def test_a_new_address_lands_only_once_it_has_been_fetched_from(rhizo, library):
    shop = Shop(rhizo)
    add_submodule(shop, library, "lib")
    ann = shop.author("ann")
    ann.git(*FILE_PROTOCOL, "submodule", "update")
    moved = {".gitmodules": ann.read(".gitmodules").replace("work/library", "work/fork")}
    assert "git submodule sync" in ann.land(moved)["detail"]
    ann.git("submodule", "sync")
    assert states(ann, None) == ["failed"]
    shop.git("clone", library.path, library.path.with_name("fork"))
    assert states(ann, None) == ["landed"]


def test_one_goes_back_only_in_a_commit_of_its_own(rhizo, library):
    shop = Shop(rhizo)
    add_submodule(shop, library, "lib")
    ann, old = shop.author("ann"), library.head
    ann.git(*FILE_PROTOCOL, "submodule", "update")
    library.commit({"a": "two\n"})
    Checkout(rhizo, shop.path / "lib").git(*FILE_PROTOCOL, "pull", "origin", "main")
    shop.git("commit", "-am", "Update the library")
    ann.git("merge", "main")
    ann.write({"a": "ann\n"})
    ann.git("commit", "-am", "Work")
    refusal = ann.land()["detail"]
    assert "takes the submodule lib back" in refusal
    rhizo.shell(f"{refusal.split('`')[1]} && git commit -am Mend", cwd=ann.path)
    assert (states(ann, None), shop.read("lib/a")) == (["landed"], "two\n")
    Checkout(rhizo, ann.path / "lib").git("checkout", old)
    ann.git("commit", "-am", "Go back")
    assert (states(ann, None), shop.read("lib/a")) == (["landed"], "a\n")
