"""What real repositories hold, and what real gates do."""

import os

import pytest

from tests.work.landing.support import Checkout, Shop, add_hook, is_held

pytestmark = pytest.mark.slow
TEXT = "".join(f"line {number}\n" for number in range(30))


def test_renames_binary_files_odd_names_and_merge_commits_keep_their_history(rhizo):
    shop = Shop(rhizo, {"old": TEXT, "logo": b"\0one"})
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    odd = {"new\nline": "", "-rf *": "", os.fsdecode(b"latin-\xe9"): ""}
    ann.land({"old": None, "new": TEXT, "logo": b"\0two\xff"} | odd)
    cy.commit({"c": ""})
    bob.write({"old": TEXT + "more\n"})
    bob.git("commit", "-am", "Add a line\n\nAnd say why.", "--author", "Bob <bob@example.com>")
    bob.git("merge", "--no-edit", "cy")
    assert bob.land()["state"] == "landed"
    assert (shop.read("new"), (shop.path / "logo").read_bytes()) == (TEXT + "more\n", b"\0two\xff")
    assert shop.git("log", "--author=bob@", "--format=%B") == "Add a line\n\nAnd say why."
    assert shop.git("status", "-s") == ""
    assert cy.land({"logo": b"\0three"})["files"] == ["logo"]


def test_the_gate_sees_submodules_and_one_that_nobody_can_fetch_does_not_land(rhizo):
    library = Shop(rhizo, name="library")
    shop = Shop(rhizo, gate_command="grep -q two lib/a")
    allow = ("-c", "protocol.file.allow=always")
    shop.git(*allow, "submodule", "add", library.path, "lib")
    shop.git("commit", "-m", "Add the library")
    ann = shop.author("ann")
    library.commit({"a": "two\n"})
    ann.git(*allow, "submodule", "update")
    ann.git("commit", "--allow-empty", "-m", "Nothing")
    assert is_held(ann.land())
    inner = Checkout(rhizo, ann.path / "lib")
    inner.git("checkout", "--detach", library.head)
    ann.git("commit", "-am", "Update the library")
    assert ann.land()["tip"] == shop.head
    inner.commit({"b": "only here\n"})
    ann.git("commit", "-am", "Point at a private commit")
    assert inner.head in ann.land()["detail"]


def test_hooks_and_signing_apply_to_the_merge_commit(rhizo):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.land({"a": "ann\n"})
    bob.commit({"b": "bob\n"})
    add_hook(shop, "pre-merge-commit", "echo not on a Friday; exit 1")
    assert "not on a Friday" in bob.land()["detail"]
    add_hook(shop, "pre-merge-commit", "true")
    add_hook(shop, "commit-msg", 'echo "Change-Id: 1" >> "$1"')
    signer = rhizo.folder / "sign"
    signer.write_text("#!/bin/sh\necho the key is locked >&2; exit 1")
    signer.chmod(0o755)
    shop.git("config", "commit.gpgsign", "true")
    shop.git("config", "gpg.program", signer)
    assert "failed to sign" in bob.land()["detail"]
    signer.write_text(
        "#!/bin/sh\ncat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature"
    )
    assert bob.land()["state"] == "landed"
    assert {"gpgsig signature", "Change-Id: 1"} <= {
        *shop.git("cat-file", "-p", "main").splitlines()
    }


def test_no_identity_and_settings_that_change_what_merge_does(rhizo):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.commit({"a": "ann\n"})
    bob.commit({"b": "bob\n"})
    (rhizo.folder / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n[merge]\nff = only\n")
    assert ann.land()["state"] == bob.land()["state"] == "landed"
    assert shop.git("log", "-1", "--format=%an", "main") == "Rhizo"


def test_an_author_in_a_rebase_or_with_unrelated_history_is_told(rhizo, refused):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    ann.git("rebase", "--exec", "false", "HEAD~", check=False)
    with refused("operation_in_progress"):
        ann.submit()
    ann.git("rebase", "--abort")
    ann.git("checkout", "--orphan", "unrelated")
    assert "unrelated histories" in ann.land({"c": ""})["detail"]


def test_a_separate_git_folder(rhizo):
    shop = Shop(rhizo, init=["--separate-git-dir", rhizo.folder / "elsewhere"])
    assert shop.author("ann").land({"a": "ann\n"})["state"] == "landed"
    assert shop.read("a") == "ann\n"


def test_a_gate_that_hangs_floods_or_wrecks_its_worktree_harms_no_later_landing(rhizo):
    shop = Shop(rhizo, {"gate": ""}, gate_command="sh gate", land_timeout=1)
    ann = shop.author("ann")
    assert "took more than 1 seconds" in ann.land({"gate": "sleep 600"})["detail"]
    flooded = ann.land({"gate": "yes"})
    assert (flooded["state"], len(flooded["detail"]) < 10_000) == ("failed", True)
    shop.git("switch", "--detach")
    for wreck in ("git checkout main", 'touch "$(git rev-parse --git-dir)/index.lock"', "rm .git"):
        tip = shop.tip
        assert ann.land({"gate": f"{wreck}; exit 1"})["state"] == "failed"
        assert shop.tip == tip
        assert ann.land({"gate": "true"})["tip"] == shop.tip
    assert len(shop.git("worktree", "list").splitlines()) == 3


def test_the_merge_drivers_of_the_branchs_tip_apply(rhizo):
    shop = Shop(rhizo)
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    shop.commit({"a": "a\nperson\n"})
    assert cy.land({"a": "a\ncy\n"})["files"] == ["a"]
    assert bob.land({".gitattributes": "a merge=union\n"})["state"] == "landed"
    assert ann.land({"a": "a\nann\n"})["state"] == "landed"
    assert shop.read("a") == "a\nperson\nann\n"
