"""The gate gives the verdict that a fresh clone would, whatever earlier runs have left behind."""

import shutil
from pathlib import Path

import pytest

from tests.harnesses.support import Window
from tests.landing.support import (
    FILE_PROTOCOL,
    Checkout,
    HeldGate,
    Shop,
    add_hook,
    add_submodule,
    config,
    require_git,
)
from tests.support.host import has_ended, until


def states(author, *changes):
    return [author.land(files)["state"] for files in changes]


class Counter:
    """A shell command that counts how often it is run."""

    def __init__(self, host):
        self._file = host.folder / "runs"
        self._file.touch()
        self.command = f"echo >> {self._file}"

    @property
    def runs(self):
        return self._file.read_text().count("\n")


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
    setups = Counter(rhizo)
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
    assert (states(ann, {"needs": "x"}, {"needs": "y"}), setups.runs) == (["failed", "landed"], 3)
    shop.write({".env": "another\n"})
    assert (states(ann, {"a": "3"}), setups.runs) == (["landed"], 4)
    assert (states(ann, {"b": "a file that setup overwrites"}), setups.runs) == (["landed"], 5)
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


def test_an_included_file_goes_when_the_person_deletes_it(rhizo):
    files = {".gitignore": ".env\nprivate\n", ".worktreeinclude": "\ufeff# Secrets\r\n.env\r\n"}
    shop = Shop(rhizo, files, gate_command="test ! -e private && cat .env", gate_keep=[".env"])
    shop.write({".env": "KEY=hunter2", "private": ""})
    ann = shop.author("ann")
    assert states(ann, {"a": "1"}) == ["landed"]
    shop.write({".env": None})
    failed = ann.land({"a": "2"})
    assert failed["state"] == "failed" and "hunter2" not in failed["detail"]


def test_an_included_clone_is_copied_and_no_link_leads_back_to_the_checkout(rhizo):
    files = {".gitignore": "vendor\n", ".worktreeinclude": "vendor\n"}
    gate = "git -C vendor/kit log -1 -- a | grep -q Change && grep -q new vendor/link"
    shop = Shop(rhizo, files, gate_command=gate)
    shop.git("clone", Shop(rhizo, name="kit").path, "vendor/kit")
    (shop.path / "vendor/link").symlink_to(shop.path / "a")
    assert states(shop.author("ann"), {"a": "new"}, {"b": "1"}) == ["landed"] * 2


def test_a_link_in_place_of_an_included_files_folder_deletes_nothing_behind_it(rhizo):
    shop = Shop(rhizo, {".gitignore": "db\n", ".worktreeinclude": "db\n"}, gate_command="sh b")
    shop.write({"data/db": "rows"})
    ann = shop.author("ann")
    assert states(ann, {"b": f"rm -r data; ln -s {shop.path}/data"}, {"b": ":"}) == ["landed"] * 2
    assert shop.read("data/db") == "rows"


@pytest.mark.parametrize(
    "hides", ["", "git add a", "git commit -qam Mend", "git update-index --skip-worktree a"]
)
def test_a_gate_that_changes_a_tracked_file_has_not_passed(rhizo, hides):
    gate = f"grep -q good a || {{ echo good > a; {hides or ':'}; }}; ! grep -q bad a"
    shop = Shop(rhizo, gate_command=gate)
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
    shop = Shop(rhizo, {".gitignore": "extra\n"}, gate_command="grep -q good a || test -e extra")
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


def test_setup_comes_before_a_hook_that_needs_it_and_runs_once(rhizo):
    setups = Counter(rhizo)
    shop = Shop(
        rhizo,
        {".gitignore": ".husky\n"},
        worktree_setup=f"{setups.command}; mkdir .husky; echo 'echo Linted >> $1' > .husky/run",
        gate_command="test -e .husky/run",
    )
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    shop.commit({"b": "moved on"})
    add_hook(shop, "commit-msg", ". .husky/run")
    assert (states(ann, None), setups.runs) == (["landed"], 1)
    assert "Linted" in shop.git("log", "-1", "--format=%B")


def test_what_a_hook_adds_to_setups_folder_does_not_reach_the_gate(rhizo):
    shop = Shop(rhizo, worktree_setup="mkdir built", gate_command="test -e built/extra")
    ann = shop.author("ann")
    shop.commit({"b": "moved on"})
    add_hook(shop, "post-merge", "touch built/extra")
    assert states(ann, {"a": "ann\n"}) == ["failed"]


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


class TestSubmodules:
    @pytest.fixture
    def library(self, rhizo):
        return Shop(rhizo, name="library")

    def test_one_inside_another_reaches_the_gate_and_keeps_nothing(self, rhizo, library):
        add_submodule(library, Shop(rhizo, name="inner"), "inner")
        gate = "test -e lib/inner/a -a ! -e lib/inner/litter && touch lib/inner/litter"
        shop = Shop(rhizo, gate_command=gate)
        add_submodule(shop, library, "lib")
        assert states(shop.author("ann"), {"a": "1"}, {"a": "2"}) == ["landed"] * 2

    def test_a_private_commit_is_refused_with_no_gate_and_the_checkout_follows(
        self, rhizo, library
    ):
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

    def test_a_repository_that_was_committed_by_accident_is_refused(self, rhizo, library):
        ann = Shop(rhizo).author("ann")
        shutil.copytree(library.path, ann.path / "copied")
        ann.git("add", "copied")
        ann.git("commit", "-m", "Add it all")
        assert ".gitmodules lacks: copied" in ann.land()["detail"]


def test_commits_that_change_nothing_complete_no_task(rhizo, refused):
    ann = Shop(rhizo).author("ann")
    ann.call("task.create", id="t")
    ann.git("commit", "--allow-empty", "-m", "Done")
    ann.commit({"a": "tried\n"})
    ann.git("revert", "--no-edit", "HEAD")
    with refused("nothing_to_land"):
        ann.submit(task="t")
    assert ann.call("task.get", id="t")["state"] == "QUEUED"


class TestCompletion:
    def test_a_session_cannot_choose_the_gate_or_claim_its_verdict(self, rhizo, refused):
        shop = Shop(rhizo, gate_command="check")
        for folder, code in (("trusted", 1), ("own", 0)):
            (program := rhizo.folder / folder / "check").parent.mkdir()
            program.write_text(f"#!/bin/sh\nexit {code}")
            program.chmod(0o755)
        shop.trust(PATH=f"{rhizo.folder}/trusted:{rhizo.env['PATH']}")
        ann = shop.author("ann")
        window = Window(rhizo, name="coder", cwd=ann.path).start()
        window.shell().call("task.create", id="t")
        own = {"RHIZO_GATE_COMMAND": "true", "PATH": f"{rhizo.folder}/own:{rhizo.env['PATH']}"}
        env = {"CLAUDE_CODE_SESSION_ID": window.session} | own
        assert "`check`" in rhizo("task", "complete", "t", cwd=ann.path, env=env, code=1).err
        ann.write({".rhizo.toml": config(gate_command="true")})
        window.shell().call("config.trust")
        with refused("gate_failed"):
            window.shell().call("task.complete", id="t", gate="passed")

    def test_with_no_trusted_gate_a_sessions_own_is_not_a_pass(self, rhizo):
        window = Window(rhizo, name="coder").start()
        env = {"CLAUDE_CODE_SESSION_ID": window.session, "RHIZO_GATE_COMMAND": "true"}
        (session := rhizo.client(env=env)).call("task.create", id="t")
        assert session.call("task.complete", id="t")["gate"] == ""

    def test_a_gate_may_meet_uncommitted_changes_but_make_none(self, rhizo, refused):
        ann = Shop(rhizo, gate_command="echo tidy > a").author("ann")
        ann.call("task.create", id="t")
        ann.write({"a": "untidy\n", "b": "draft\n"})
        with refused("gate_changed_files") as caught:
            ann.call("task.complete", id="t")
        assert caught.value.message.endswith(": a.")
        assert ann.call("task.complete", id="t")["gate"] == "passed"

    def test_it_stops_with_the_command_that_asked(self, rhizo):
        gate = HeldGate(rhizo)
        ann = Shop(rhizo, gate_command=gate.command).author("ann")
        ann.call("task.create", id="t")
        command = rhizo.start("task", "complete", "t", cwd=ann.path)
        gate.await_run()
        command.terminate()
        until(lambda: has_ended(gate.pids[0]), "the gate to be stopped")
        assert ann.call("task.get", id="t")["state"] == "QUEUED"


class TestCheck:
    def test_it_runs_setup_and_the_gate_and_moves_nothing(self, rhizo):
        shop = Shop(rhizo, worktree_setup="touch ready", gate_command="ls ready && ! ls red")
        ann, tip = shop.author("ann"), shop.tip
        passed = rhizo("land", "check", cwd=shop.path)
        assert passed.text.startswith(f"PASSED {tip[:12]} in ")
        assert "touch ready" in passed.err and "Running the gate" in passed.err
        landing = ann.submit({"red": ""}, reviewer="human")
        tip = shop.commit({"b": "moved on"})
        failed = rhizo("land", "check", landing["id"], "--json", cwd=shop.path, code=1).json
        assert not failed["passed"] and failed["detail"].endswith("red") and failed["seconds"] > 0
        assert shop.git("rev-parse", f"{failed['commit']}^@").split() == [tip, ann.head]
        assert (shop.tip, ann.now(landing)["state"]) == (tip, "in_review")

    def test_a_session_cannot_check_what_the_person_has_not_approved(self, rhizo, refused):
        runs = Counter(rhizo)
        ann = Shop(rhizo, gate_command=runs.command, land_review="human").author("ann")
        ann.commit({"a": "ann\n"})
        session = Window(rhizo, name="coder", cwd=ann.path).start().shell()
        landing = session.call("land.submit")
        with refused("in_session"):
            session.call("land.check", id=landing["id"])
        session.call("land.cancel", id=landing["id"])
        with refused("in_session"):
            session.call("land.check", id=landing["id"])
        assert runs.runs == 0 and session.call("land.check")["passed"]

    def test_it_waits_for_a_landings_gate_and_names_what_is_missing(self, rhizo):
        gate = HeldGate(rhizo)
        shop = Shop(rhizo, gate_command=gate.command)
        shop.author("ann").submit({"a": "ann\n"})
        gate.await_run()
        said = rhizo("land", "check", "--timeout", "0.2", cwd=shop.path, code=1).err
        assert "Waiting for the gate" in said and len(gate.pids) == 1
        gate.release()
        assert "gate.command" in rhizo("land", "check", cwd=Shop(rhizo, name="b").path, code=1).err
        missing = Shop(rhizo, name="c", gate_command="no-such-program")
        assert "worktree.setup" in rhizo("land", "check", cwd=missing.path, code=1).out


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
