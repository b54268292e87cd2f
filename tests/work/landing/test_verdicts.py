"""The gate gives the verdict that a fresh clone would, whatever earlier runs have left behind."""

from pathlib import Path

import pytest

from tests.work.landing.support import (
    RunCounter,
    Shop,
    add_hook,
    config,
    is_held,
    require_git,
    states,
)

pytestmark = pytest.mark.slow


def test_build_output_does_not_stand_in_for_a_removed_source(rhizo):
    files = {".gitignore": "dist\n", "src/util.sh": "true", "src/other": ""}
    ann = Shop(rhizo, files, gate_command="mkdir -p dist; cp src/* dist; sh dist/util.sh").author(
        "ann"
    )
    assert states(ann, {"a": "1"}, {"src/util.sh": None}) == ["landed", "failed"]


def test_setup_runs_before_every_gate_so_that_it_tests_no_old_build(rhizo):
    shop = Shop(
        rhizo,
        {".gitignore": "built\n", "code": "true"},
        worktree_setup="mkdir -p built; cp code built; touch not-ignored",
        gate_command="sh built/code && test -e not-ignored",
    )
    changes = ({"a": "1"}, {"a": "2"}, {"code": "("}, {"code": ":"})
    assert states(shop.author("ann"), *changes) == ["landed", "landed", "failed", "landed"]


def test_setup_is_skipped_while_its_inputs_stay_and_what_it_left_is_put_back(rhizo):
    setups = RunCounter(rhizo)
    shop = Shop(
        rhizo,
        {".gitignore": ".env\ndeps\ndata\n", ".worktreeinclude": ".env\ndata\n", "needs": "x y"},
        worktree_setup=f"{setups.command}; mkdir deps; (cd deps; touch $(cat ../needs));"
        "echo scratch > .env; echo made > made; echo generated > b",
        worktree_setup_inputs=["needs"],
        gate_command="test -e deps/y -a ! -e data/litter -a ! -e litter && grep -qx generated b"
        " && grep -qx scratch .env && grep -qx made made && grep -qx rows data/db"
        " && touch litter data/litter && echo spoilt | tee .env made data/db",
    )
    shop.write({".env": "production\n", "data/db": "rows\n"})
    ann = shop.author("ann")
    assert (states(ann, {"a": "1"}, {"a": "2"}), setups.runs) == (["landed"] * 2, 1)
    # The failure's rerun needs no setup, and the check of the tip does.
    assert (states(ann, {"needs": "x"}, {"needs": "y"}), setups.runs) == (["failed", "landed"], 4)
    shop.write({".env": "another\n"})
    assert (states(ann, {"a": "3"}), setups.runs) == (["landed"], 5)
    assert (states(ann, {"b": "a file that setup overwrites"}), setups.runs) == (["landed"], 6)
    assert shop.read("data/db") == "rows\n"


def test_setup_runs_again_if_a_gate_has_deleted_its_folder(rhizo):
    shop = Shop(
        rhizo, worktree_setup="mkdir deps", worktree_setup_inputs=[], gate_command="rmdir deps"
    )
    assert states(shop.author("ann"), {"a": "1"}, {"a": "2"}) == ["landed"] * 2


def test_only_the_named_caches_survive_and_none_keeps_a_deleted_folder(rhizo):
    seen = rhizo.folder / "seen"
    shop = Shop(
        rhizo,
        {"pkg/code": ""},
        gate_keep=["./out/cache", "__pycache__"],
        worktree_setup="true",
        worktree_setup_inputs=["a"],
        gate_command=f"find out pkg -type f | sort > {seen}; mkdir -p out/cache;"
        "touch out/cache/x out/y; cd pkg && mkdir -p __pycache__ && touch __pycache__/z",
    )
    ann = shop.author("ann")
    assert states(ann, {"a": "1"}, {"a": "2"}, {"b": "1"}) == ["landed"] * 3
    assert seen.read_text().split() == ["out/cache/x", "pkg/__pycache__/z", "pkg/code"]
    assert states(ann, {"pkg/code": None}) == ["failed"]


@pytest.mark.parametrize(
    "hides", ["", "git add a", "git commit -qam Mend", "git update-index --skip-worktree a"]
)
def test_a_gate_that_changes_a_tracked_file_has_not_passed(rhizo, hides):
    gate = f"grep -q good a || {{ echo good > a; {hides or ':'}; }}; ! grep -q bad a"
    shop = Shop(rhizo, {"a": "good\n"}, gate_command=gate)
    ann, tip = shop.author("ann"), shop.tip
    assert "changed tracked files: a." in ann.land({"a": "ugly\n"})["detail"]
    assert shop.tip == tip
    assert states(ann, {"a": "good but bad\n"}, {"a": "good again\n"}) == ["failed", "landed"]


def test_new_attributes_apply_to_files_that_did_not_change(rhizo):
    ann = Shop(rhizo, {"run": "true\n"}, gate_command="sh run").author("ann")
    changes = ({"a": "1"}, {".gitattributes": "run eol=crlf\n"}, {".gitattributes": None})
    assert states(ann, *changes) == ["landed", "failed", "landed"]


@pytest.mark.parametrize("in_config", [False, True])
def test_no_hook_changes_what_is_tested(rhizo, in_config):
    files = {".gitignore": "extra\n", "a": "good\n"}
    shop = Shop(rhizo, files, gate_command="grep -q good a || test -e extra")
    ann, bob = shop.author("ann"), shop.author("bob")
    for event in ("post-checkout", "post-merge"):
        if in_config:
            require_git(rhizo, 2, 54)
            shop.git("config", f"hook.mend-{event}.event", event)
            shop.git("config", f"hook.mend-{event}.command", "echo good > a; touch extra; :")
        else:
            add_hook(shop, event, "echo good > a; touch extra")
    assert "exit code 1" in ann.land({"a": "bad\n"})["detail"]
    shop.commit({"b": "moved on"})
    assert "exit code 1" in bob.land({"a": "bad\n"})["detail"]


def test_setup_comes_before_a_hook_that_needs_it(rhizo):
    setup = "mkdir .husky; echo 'echo Linted >> $1' > .husky/run; git rev-parse HEAD > version"
    gate = "test $(cat version) = $(git rev-parse HEAD)"
    shop = Shop(rhizo, {".gitignore": ".husky\n"}, worktree_setup=setup, gate_command=gate)
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    shop.commit({"b": "moved on"})
    add_hook(shop, "commit-msg", ". .husky/run")
    assert states(ann, None) == ["landed"]
    assert "Linted" in shop.git("log", "-1", "--format=%B")


@pytest.mark.parametrize("has_hook", [False, True])
def test_setup_runs_once_for_a_merge_that_no_hook_changes(rhizo, has_hook):
    setups = RunCounter(rhizo)
    shop = Shop(rhizo, worktree_setup=f"{setups.command}; mkdir built", gate_command="ls built")
    ann = shop.author("ann")
    shop.commit({"b": "moved on"})
    if has_hook:
        add_hook(shop, "pre-merge-commit", "ls built")
    assert (states(ann, {"a": "ann\n"}), setups.runs) == (["landed"], 1)


@pytest.mark.parametrize("inputs", [None, ["b"]])
def test_what_a_hook_adds_to_setups_folder_does_not_reach_the_gate(rhizo, inputs):
    setup = {"worktree_setup": "mkdir built", "worktree_setup_inputs": inputs}
    shop = Shop(rhizo, gate_command="test -e built/extra || grep -qx a a", **setup)
    ann = shop.author("ann")
    shop.commit({"b": "moved on"})
    add_hook(shop, "post-merge", "touch built/extra")
    assert states(ann, {"a": "ann\n"}) == ["failed"]


def test_a_folder_that_was_tracked_and_is_now_setups(rhizo):
    setup = {"worktree_setup": "mkdir -p deps; touch deps/x deps/y", "worktree_setup_inputs": []}
    shop = Shop(rhizo, {"deps/x": ""}, gate_command="ls deps/x deps/y", **setup)
    ann = shop.author("ann")
    shop.commit({"b": "moved on"})
    add_hook(shop, "pre-merge-commit", "true")
    assert states(ann, {"deps/x": None}) == ["landed"]


def test_a_pass_does_not_outlast_the_settings_that_it_was_given_under(rhizo):
    shop = Shop(rhizo, worktree_setup="true", gate_command="true")
    ann = shop.author("ann")
    shop.write({"a": "in the way"})
    ann.blocked(landing := ann.submit({"a": "ann\n"}))
    shop.write({".rhizo.toml": config(worktree_setup="false", gate_command="true")})
    shop.trust()
    shop.git("checkout", "a")
    assert is_held(ann.outcome(landing))


def test_the_gate_has_ci_set_and_ports_that_no_other_worktree_has(rhizo):
    seen = rhizo.folder / "seen"
    shop = Shop(rhizo, gate_command=f"echo $CI $RHIZO_SLOT $RHIZO_PORT >> {seen}")
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.land({"a": "1"})
    for author in (ann, bob):
        author.call("task.create", id=author.name)
        author.call("task.complete", id=author.name)
    ci, slots, ports = zip(*map(str.split, seen.read_text().splitlines()), strict=True)
    first, second, third = sorted(map(int, ports))
    assert (ci, len(set(slots))) == (("true",) * 3, 3)
    assert second - first >= 10 and third - second >= 10


def test_commits_that_change_nothing_complete_no_task(rhizo, refused):
    ann = Shop(rhizo).author("ann")
    ann.call("task.create", id="t")
    ann.git("commit", "--allow-empty", "-m", "Done")
    ann.commit({"a": "tried\n"})
    ann.git("revert", "--no-edit", "HEAD")
    with refused("nothing_to_land"):
        ann.submit(task="t")
    assert ann.call("task.get", id="t")["state"] == "QUEUED"


def test_the_queue_goes_on_once_its_lock_can_be_opened_again(rhizo):
    seen = rhizo.folder / "seen"
    ann = Shop(rhizo, gate_command=f"pwd > {seen}").author("ann")
    ann.land({"a": "1"})
    (lock := Path(seen.read_text().strip()).with_name("lock")).unlink()
    lock.mkdir()
    landing = ann.submit({"a": "2"})
    assert str(lock) in ann.blocked(landing)
    lock.rmdir()
    assert ann.outcome(landing)["state"] == "landed"
