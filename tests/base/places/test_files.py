"""A file lock holds whatever folder a session is in, and however it spells the path."""

import json

import pytest

from tests.base.places.support import at, lock, sh
from tests.bus.coordination.support import in_background
from tests.harness.adapters.support import Window


def denial(window, path, **changes):
    return window("PreToolUse-Write", tool_input={"file_path": str(path)}, **changes).denial


def test_a_lock_of_another_project_names_its_holder_and_can_be_waited_for(rhizo, refused):
    sh(rhizo, "repo shop")
    ann, above = at(rhizo, "shop", "ann"), Window(rhizo).start()
    lock(ann, "src/")
    assert "rhizoctl send --to shop/ann" in denial(above, "shop/src/a.py")
    with refused("held") as refusal:
        lock(above.shell(), "**/*.py")
    assert "held by shop/ann" in refusal.value.message

    waiter = in_background(lambda: lock(above.shell(), "shop/src/a.py", wait=True))
    ann.call("lock.release", name="file:src/")
    assert waiter.result(60)["name"] == f"file:{rhizo.cwd}/shop/src/a.py"
    assert ann.call("lock.conflicts", paths=["src/a.py"])[0]["project"] == "default"


def test_of_racers_from_different_projects_one_wins(rhizo):
    sh(rhizo, "repo shop")
    racers = [at(rhizo, "shop", "ann", project=f"p{number}") for number in range(4)]
    tries = [in_background(lock, racer, "README.md", wait=True, timeout=2) for racer in racers]
    assert sum(each.exception(60) is None for each in tries) == 1


def test_a_session_that_wanders_locks_the_file_that_it_names(rhizo):
    sh(rhizo, "repo shop; repo blog")
    ann = Window(rhizo, cwd=rhizo.cwd / "shop").start()
    bob, cy = (Window(rhizo, cwd=rhizo.cwd / each).start() for each in ("shop", "blog"))
    wandered = at(rhizo, "blog", env={"CLAUDE_CODE_SESSION_ID": ann.session})
    assert lock(wandered, "README.md")["name"] == f"file:{rhizo.cwd}/blog/README.md"
    assert cy.edit("README.md").denial and not bob.edit("README.md").denial


def test_a_session_that_has_lost_its_worktree_is_still_guarded(rhizo):
    sh(rhizo, "repo shop; git -C shop worktree add -q ../side")
    bob = Window(rhizo, cwd=rhizo.cwd / "side").start()
    sh(rhizo, "git -C shop worktree remove ../side")
    lock(at(rhizo, "shop", "ann"), "src/a.py")
    assert denial(bob, "src/a.py", cwd=str(rhizo.cwd / "shop"))


@pytest.mark.parametrize(("folder", "name"), [("shop", "src/a.py"), ("", "shop/src/a.py")])
def test_a_lock_that_was_stored_with_only_its_name_holds(rhizo, folder, name):
    sh(rhizo, "repo shop")
    ann, project = at(rhizo, folder, "ann"), folder or "default"
    sh(rhizo, "mv shop/.git hidden" if not folder else "")
    resource = lock(ann, name)["resource"]
    sh(rhizo, "mv hidden shop/.git" if not folder else "")
    server = rhizo.redis()
    stored = json.loads(server.hget(rhizo.key("leases", project), resource))
    for place in stored["path"].pop("places"):
        assert server.zrem(rhizo.key("lease_paths", project), f"{place['stem']} {resource}")
    server.hset(rhizo.key("leases", project), resource, json.dumps(stored))

    assert Window(rhizo, cwd=rhizo.cwd / folder).start().edit(name).denial
    assert ann.call("lock.release", name=f"file:{name}")["resource"] == resource


def test_the_spellings_of_harnesses(own):
    sh(own, "repo .; mkdir @types types")
    ann, bob = own.agent("ann"), Window(own).start()
    for path in ("src/a.py", "my notes.md", "types/x.ts", "Shot 9.41\u202fAM.png"):
        lock(ann, path)
    for spelling in (
        "@src/a.py",
        f"@{own.cwd}/src/a.py",
        "~/work/src/a.py",
        f"file://{own.cwd}/my%20notes.md",
        "my\u00a0notes.md",
        "src/a.py\n",
        "Shot 9.41\u202fAM.png",
    ):
        assert denial(bob, spelling), spelling
    assert not denial(bob, "@types/x.ts") and not denial(bob, "a.py")

    gemini = Window(own, "gemini")
    for tool, is_denied in [("replace", True), ("write_file", False)]:
        heard = gemini("BeforeTool-write_file", tool_name=tool, tool_input={"file_path": "a.py"})
        assert ("src/a.py is locked" in heard.text) == is_denied
