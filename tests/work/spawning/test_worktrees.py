"""A spawned agent's worktree is its own, and nothing in it is lost."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.host import kill, until
from tests.work.landing.support import FILE_PROTOCOL, Checkout, Shop, add_hook, add_submodule
from tests.work.spawning.conftest import SETTINGS


def spawned(crew, name="ann", **params):
    """The worktree, and a client in the agent's session."""
    started = crew.spawn(name, **params)
    return Checkout(crew.host, started["worktree"]), crew.shell_of(started)


def trust(crew, *lines):
    crew.shop.commit({".rhizo.toml": "\n".join([SETTINGS, *lines])})
    crew.shop.trust()


def set_up_with(crew, command):
    crew.shop.commit({".rhizo.toml": SETTINGS.replace("echo ready > prepared", command)})
    crew.shop.trust()


def test_it_lies_outside_the_checkout_and_has_ports_of_its_own(crew, own):
    ann, _ = spawned(crew)
    trust(crew, 'worktree.folder = "~/trees"')
    bob, _ = spawned(crew, "bob")
    assert (ann.path.parent, bob.path) == (
        own.cwd.with_name("shop.worktrees"),
        own.folder / "trees/bob",
    )
    own("stop", "ann")
    own("spawn", "ann")
    first, second, again = (
        (s["cwd"], s["env"]["RHIZO_SLOT"], int(s["env"]["RHIZO_PORT"])) for s in crew.starts
    )
    assert first == again and first[1] != second[1] and abs(first[2] - second[2]) >= 10

    trust(crew, 'worktree.folder = "inside"')
    assert spawned(crew, "cy")[0].path == own.cwd / "inside/cy"
    assert crew.shop.git("status", "--porcelain") == ""


def test_a_folder_or_a_branch_that_is_in_the_way_is_named_and_left_alone(crew, own):
    crew.shop.git("worktree", "add", "-b", "mine", crew.worktree("ann"))
    Checkout(own, crew.worktree("bob")).write({"notes": "mine"})
    assert "Rhizo did not make" in own("spawn", "pi", "ann", code=1).err
    assert "is no worktree" in own("spawn", "pi", "bob", code=1).err
    crew.shop.git("branch", "rhizo")
    assert "git branch -m rhizo" in own("spawn", "pi", "cy", code=1).err
    assert own("clean").text == "Nothing to clean."
    assert (crew.worktree("ann") / "a").exists() and (crew.worktree("bob") / "notes").exists()


def test_an_included_file_follows_the_persons_until_it_is_changed_there(crew, own):
    crew.shop.commit({".gitignore": ".env\nprepared\ndata\n", ".worktreeinclude": ".env\ndata\n"})
    crew.shop.write({"data/shop.db": "rows", "data/old": ""})
    ann, _ = spawned(crew)
    ann.write({"data/shop.db": "ann's rows"})
    own("stop", "ann")
    crew.shop.write({".env": "PORT=2", "data/shop.db": "later rows", "data/old": None})
    own("spawn", "ann")
    assert (ann.read(".env"), ann.read("data/shop.db")) == ("PORT=2", "ann's rows")
    assert not (ann.path / "data/old").exists()


def test_an_included_file_that_the_agent_commits_is_no_longer_a_copy(crew, own):
    ann, _ = spawned(crew)
    ann.commit({".gitignore": "prepared\n", ".env": "PORT=1"})
    own("stop", "ann")
    own("spawn", "ann")
    assert ann.git("status", "--short") == ""


def test_what_setup_makes_of_an_included_file_stays_until_the_original_changes(crew, own):
    set_up_with(crew, "sed s/1/2/ .env > prepared; rm .env")
    ann, _ = spawned(crew)
    for original, expected in (("PORT=1", "PORT=2"), ("PORT=1 KEY=new", "PORT=2 KEY=new")):
        own("stop", "ann")
        crew.shop.write({".env": original})
        own("spawn", "ann")
        assert ann.read("prepared") == expected and not (ann.path / ".env").exists()


def test_setup_neither_overwrites_uncommitted_work_nor_is_credited_with_it(crew, own):
    set_up_with(crew, "echo one > generated")
    ann, _ = spawned(crew)
    own("stop", "ann")
    ann.write({"generated": "edited", ".env": None})
    ann.write({".env/now-a-folder": ""})
    set_up_with(crew, "echo two > generated; touch written-meanwhile")
    assert "undone: generated" in own("spawn", "ann").err and ann.read("generated") == "edited"
    assert "changes: generated, written-meanwhile." in own("stop", "ann", "--clean").out


def test_edits_survive_a_crash_of_the_daemon_during_setup(crew, own):
    crash = own.folder / "crash"
    overwrite = "echo ready > .env; rm -f deleted; date +%N > changing"
    set_up_with(crew, overwrite)
    ann, _ = spawned(crew)
    own("stop", "ann")
    ann.write({".env": "PORT=ann", "deleted": "notes", "changing": "edited"})
    set_up_with(crew, f"{overwrite}; if [ -e {crash} ]; then rm {crash}; sleep 600; fi")
    crash.touch()
    spawning = own.start("spawn", "pi", "ann")
    until(lambda: not crash.exists(), "setup to overwrite the files")
    kill(own.status["pid"])

    warning = spawning.finish().err  # the command tries again by itself
    assert (ann.read(".env"), ann.read("deleted")) == ("PORT=ann", "notes")
    # This one's content is new to Rhizo, so it could be a later edit.
    copy = Path(re.search(r"(/\S+/changing)\.", warning)[1])
    assert copy.read_text() == "edited" and ann.read("changing") != "edited"

    ann.write({".env": "PORT=1", "deleted": None, "changing": None})
    assert str(copy) in own("stop", "ann", "--clean").out
    copy.unlink()
    assert f"REMOVED {ann.path}" in own("clean").text


def test_a_failing_checkout_hook_is_a_warning_and_comes_after_setup(crew, own):
    add_hook(crew.shop, "post-checkout", "cat prepared; [ $3 = 0 ]")
    said = own("spawn", "pi", "ann").err
    assert "post-checkout hook failed" in said and "ready" in said


def test_clean_keeps_whatever_exists_nowhere_else(crew, own):
    add_submodule(crew.shop, Shop(own, name="library"), "lib")
    crew.shop.commit({".gitignore": ".env\nprepared\nignored\n"})
    crew.shop.trust()
    ann, _ = spawned(crew)
    lib, nested = Checkout(own, ann.path / "lib"), Checkout(own, ann.path / "ignored/nested")

    def kept():
        (outcome,) = own("stop", "ann", "--clean", "--json").json
        assert not outcome["removed"] and ann.path.exists()
        return outcome["kept"]

    ann.write({".env": "PORT=9"})
    assert kept().endswith("changed there: .env")
    ann.write({".env": "PORT=1", "a": "hidden\n"})
    ann.git("update-index", "--assume-unchanged", "a")
    assert kept().endswith("uncommitted changes: a")
    ann.write({"a": "a\n"})

    pinned = lib.head
    lib.git("switch", "--create", "side")
    lib.commit({"a": "only here\n"})
    lib.git("checkout", pinned)
    assert kept().endswith("nested repository: lib")
    ann.git("submodule", "deinit", "lib")
    assert kept().endswith("nested repository: lib")
    ann.git(*FILE_PROTOCOL, "submodule", "update", "--init")
    lib.git("push", "origin", "side")
    ann.git("submodule", "deinit", "lib")
    lib.write({"unseen-by-git": ""})
    assert kept().endswith("nested repository: lib")
    lib.write({"unseen-by-git": None})
    ann.git(*FILE_PROTOCOL, "submodule", "update", "--init")

    ann.git("worktree", "add", "--detach", nested.path)
    nested.write({"draft": ""})
    assert kept().endswith("nested repository: ignored/nested")
    nested.commit({"draft": ""})
    assert kept().endswith("nested repository: ignored/nested")
    nested.git("checkout", "--detach", "main")
    ann.git("clone", ".", "ignored/clone")
    (clone := Checkout(own, ann.path / "ignored/clone")).git("tag", "v1", clone.commit({"x": ""}))
    clone.git("reset", "--hard", "HEAD~")
    assert kept().endswith("nested repository: ignored/clone")
    shutil.rmtree(ann.path / "ignored/clone")

    assert "is removed" in own("stop", "ann", "--clean").out and not ann.path.parent.exists()
    assert len(crew.shop.git("worktree", "list").splitlines()) == 1
    assert crew.shop.read("lib/a") == "a\n"


@pytest.mark.parametrize("by_git", [True, False])
def test_one_that_was_moved_is_resumed_and_removed_where_it_is(crew, own, by_git):
    ann, _ = spawned(crew)
    first, second = own.cwd.with_name("first"), own.cwd.with_name("second")

    def move(old, new):
        own("stop", "ann")
        crew.shop.git("worktree", "move", old, new) if by_git else old.rename(new)

    move(ann.path, first)
    assert own("spawn", "ann", "--json").json["worktree"] == str(first)
    move(first, second)
    assert "is removed" in own("stop", "ann", "--clean").out and not second.exists()
    assert crew.shop.git("branch", "--list", "rhizo/*") == ""


def test_one_that_cannot_be_found_keeps_its_git_folder(crew, own):
    add_submodule(crew.shop, Shop(own, name="library"), "lib")
    ann, _ = spawned(crew)
    Checkout(own, ann.path / "lib").commit({"a": "only here\n"})
    own("stop", "ann")
    (far := own.folder / "archive/ann").parent.mkdir()
    ann.path.rename(far)
    assert "git worktree repair" in own("stop", "ann", "--clean").out
    assert "git worktree repair" in own("spawn", "ann", code=1).err
    far.rename(ann.path)
    assert Checkout(own, ann.path / "lib").git("show", "HEAD:a") == "only here"


def test_a_branch_keeps_commits_that_the_person_took_off_main(crew, own):
    ann, _ = spawned(crew)
    first = ann.commit({"feature": "a day's work\n"})
    crew.shop.git("merge", "rhizo/ann")
    crew.shop.git("reset", "--hard", "HEAD~")
    ann.commit({"notes": "docs\n"})
    own("land", cwd=ann.path)
    assert "is removed" in own("stop", "ann", "--clean").out
    assert crew.shop.git("for-each-ref", "--contains", first)


def test_work_in_a_submodule_goes_with_its_task_and_with_no_other(crew, own):
    add_submodule(crew.shop, Shop(own, name="library"), "lib")
    set_up_with(crew, "touch lib/built")
    for task in "tu":
        own.call("task.create", id=task, target="nobody")
    ann, shell = spawned(crew, task="t")
    (lib := Checkout(own, ann.path / "lib")).commit({"a": "not pushed\n"})
    ann.git("commit", "-am", "Update the library")
    lib.write({"b": "draft\n"})
    assert "committed: lib/b." in own("land", cwd=ann.path, code=1).err
    shell.call("task.yield", id="t")
    bob, _ = spawned(crew, "bob", task="t")
    assert bob.read("lib/a") == "not pushed\n"

    assert "git stash" in " ".join(shell.call("task.claim", id="u")["notes"])
    assert (lib.read("a"), lib.read("b")) == ("a\n", "b\n")
    assert lib.git("show", "stash:b") == "draft"


def test_clean_removes_idle_worktrees_finished_branches_and_the_gates(crew, own, refused):
    trust(crew, 'gate.command = "head -c 2000000 /dev/urandom > litter"')
    (ann, shell), (bob, _), (cy, _) = (spawned(crew, name) for name in ("ann", "bob", "cy"))
    ann.commit({"a": "ann\n"})
    bob.commit({"b": "bob\n"})
    own("land", cwd=ann.path)
    crew.shop.git("branch", "rhizo/unlanded", bob.head)
    with refused("in_session"):
        shell.call("worktree.clean")
    own("stop", "ann")
    own("stop", "bob")

    planned = own("clean", "--dry-run", "--json").json
    assert ann.path.exists() and planned["branches"] == ["rhizo/ann"]
    assert planned["freed_bytes"] > 2_000_000
    lines = own("clean").text.splitlines()
    assert lines[0].startswith(f"REMOVED {ann.path}") and lines[-1].startswith("Freed 2.")
    assert f"KEPT {bob.path}, since it has commits that have not landed." in lines
    assert f"KEPT {cy.path}, since 'cy' is at work there." in lines
    branches = crew.shop.git("branch", "--format=%(refname:short)").split()
    assert branches == ["main", "rhizo/bob", "rhizo/cy", "rhizo/unlanded"]
    assert len(crew.shop.git("worktree", "list").splitlines()) == 3
    own("land", cwd=bob.path)


def test_submodules_and_setup_follow_a_move_and_setups_files_are_not_work(crew, own):
    library = Shop(own, name="library")
    add_submodule(crew.shop, library, "lib")
    set_up_with(crew, "cp lib/a built")
    ann, shell = spawned(crew, prompt="Wait")
    library.commit({"a": "two\n"})
    Checkout(own, own.cwd / "lib").git(*FILE_PROTOCOL, "pull", "origin", "main")
    crew.shop.git("commit", "-am", "Update the library")
    shell.call("task.create", id="t", target="nobody")
    (note,) = shell.call("task.claim", id="t")["notes"]
    assert note == "Your worktree is now on the branch rhizo/ann-t, with the landed code."
    assert (ann.read("built"), ann.git("status", "--short")) == ("two\n", "?? built")
    ann.commit({"a": "ann\n"})
    assert shell.call("land.wait", id=shell.call("land.submit")["id"])["state"] == "landed"
    assert "is removed" in own("stop", "ann", "--clean").out


def test_setup_does_not_overwrite_an_included_file_that_the_agent_has_changed(crew, own):
    set_up_with(crew, "echo ready > .env")
    ann, shell = spawned(crew, prompt="Wait")
    assert ann.read(".env") == "ready\n"
    ann.write({".env": "PORT=ann"})
    crew.shop.commit({"a": "new\n"})
    shell.call("task.create", id="t", target="nobody")
    assert shell.call("task.claim", id="t")["notes"][-1].endswith("undone: .env.")
    assert (ann.read("a"), ann.read(".env")) == ("new\n", "PORT=ann")


def test_a_task_does_not_begin_on_commits_that_were_taken_off_the_branch(crew, own):
    crew.shop.commit({"secret": ""})
    ann, shell = spawned(crew, prompt="Wait")
    crew.shop.git("reset", "--hard", "HEAD~")
    shell.call("task.create", id="t", target="nobody")
    shell.call("task.claim", id="t")
    assert ann.head == crew.shop.tip and not (ann.path / "secret").exists()


def test_a_move_that_a_filter_stops_is_undone(crew, own):
    crew.shop.commit({".gitattributes": "z filter=flaky\n"})
    ann, shell = spawned(crew, prompt="Wait")
    head = ann.head
    crew.shop.commit({"a": "new\n", "added": "", "z": ""})
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        crew.shop.git("config", f"filter.flaky.{key}", value)
    shell.call("task.create", id="t", target="nobody")
    assert "was not made ready" in shell.call("task.claim", id="t")["notes"][0]
    assert (ann.head, ann.git("status", "--short")) == (head, "")


@pytest.mark.parametrize("where", ["main checkout", "second worktree"])
def test_nothing_of_the_persons_is_passed_on_with_a_task(crew, own, where):
    person = crew.shop if where == "main checkout" else crew.shop.author("pat")
    person.git("switch", "--create", "private")
    person.commit({"diary": ""})
    person.write({"credentials.json": "{}"})
    own.call("task.create", id="t", target="nobody")
    for action in ("claim", "yield"):
        own("task", action, "t", cwd=person.path)
    api, _ = spawned(crew, "api", task="t")
    assert api.head == crew.shop.tip and not (api.path / "credentials.json").exists()


def test_work_is_passed_on_where_the_git_folder_lies_apart(crew, own):
    crew.shop.git("init", "--separate-git-dir", own.folder / "apart.git")
    crew.shop.trust()
    own.call("task.create", id="t", target="nobody")
    spawned(crew, task="t")[0].write({"draft": "unfinished"})
    own("stop", "ann")
    assert spawned(crew, "bob", task="t")[0].read("draft") == "unfinished"


def test_a_brief_has_new_files_whatever_git_status_is_set_to_hide(crew, own):
    crew.shop.git("config", "status.showUntrackedFiles", "no")
    api, _ = spawned(crew, "api", prompt="Begin")
    api.write({"new/module.py": ""})
    own("handoff", "api", "--to", "opencode")
    assert "new/module.py" in crew.starts[-1]["prompt"]
