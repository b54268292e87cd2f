"""Setup, the gate and git's hooks in the real sandbox, where an unattended agent's code may run."""

import subprocess
import sys

import pytest

from tests.support.attention import await_item
from tests.work.landing.support import Shop, add_submodule, config, is_held

pytestmark = pytest.mark.slow

TEAM = 'team.night = { harness = "pi", fallback = { harness = "codex", mode = "unattended" } }\n'
CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"


def confined_shop(host, files=None, **settings):
    return Shop(host, {".rhizo.toml": config(**settings) + TEAM} | (files or {}))


def trespass(shop, other):
    """A script that tries each way out of its worktree, and prints those that were open."""
    ways = {
        "branch": "git update-ref refs/heads/side HEAD",
        "checkout": f"touch {shop.path}/left",
        "home": f"touch {shop.host.folder}/left",
        "worktree": f"touch {other.path}/left",
        "hooks": f"touch {shop.path}/.git/hooks/left",
        "config": "git config left.behind 1",
        "git-folder": 'touch "$(git rev-parse --git-dir)/left"',
        "pointer": "touch .git",
        "socket": f"{sys.executable} -c '{CONNECT}' {shop.host.home.socket}",
    }
    tries = (
        f"if {{ {way}; }} 2> /dev/null; then echo open: {name}; fi" for name, way in ways.items()
    )
    return "\n".join([*tries, 'echo "tried in $1"\n']), set(ways)


def open_in(output):
    return {line.removeprefix("open: ") for line in output.splitlines() if "open: " in line}


def test_no_run_can_leave_its_worktree_unless_the_person_turns_the_sandbox_off(rhizo):
    gate = "git describe --always --dirty && git status && mktemp && sh try gate && test ! -e bad"
    settings = {"gate_command": gate, "worktree_setup": "sh try setup > prepared; cat prepared"}
    shop = confined_shop(rhizo, {".gitignore": "prepared\n", "try": ""}, **settings)
    ann, bob = shop.author("ann"), shop.author("bob")
    script, ways = trespass(shop, bob)
    landed = ann.land({"try": script})
    assert landed["state"] == "landed", landed["detail"]
    log = rhizo("land", "log", landed["id"], cwd=shop.path).out
    assert "tried in setup" in log and "tried in gate" in log and not open_in(log)

    ann.commit({"bad": ""})
    ann.call("task.create", id="t")
    with pytest.raises(Exception, match="tried in gate") as failure:
        ann.call("task.complete", id="t")
    assert not open_in(str(failure.value))
    shop.commit({"bad": ""})
    detail = ann.call("land.check")["detail"]
    assert "tried in gate" in detail and not open_in(detail)
    assert not [*rhizo.folder.rglob("left")] and not shop.git("branch", "--list", "side")

    shop.write({".rhizo.toml": config(**settings, gate_sandbox=False) + TEAM})
    shop.trust()
    assert open_in(ann.call("land.check")["detail"]) == ways


def test_the_hooks_of_a_merge_are_confined_and_its_commit_is_signed(rhizo):
    hooks = ("pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-merge")
    shop = confined_shop(rhizo, {"check": "true"}, gate_command="true", land_protect=[])
    subprocess.run(
        ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", rhizo.folder / "key"], check=True
    )
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.land({"a": "ann\n"})
    files = {f"hooks/{name}": f"#!/bin/sh\ntouch {rhizo.folder}/left\n" for name in hooks}
    files["hooks/post-index-change"] = files["hooks/post-merge"]
    files["hooks/pre-merge-commit"] += "! git rev-parse -q --verify MERGE_HEAD && "
    files["hooks/pre-merge-commit"] += "git write-tree && git hash-object -w check && sh check"
    files["hooks/prepare-commit-msg"] += 'echo "Source: $2" >> "$1"'
    files["hooks/commit-msg"] += 'git rev-parse MERGE_HEAD && sed -i "s/^Merge/Checked/" "$1"'
    bob.write(files)
    for name in files:
        (bob.path / name).chmod(0o755)
    bob.commit(files | {"check": "echo not on a Friday; exit 1"})
    refusing = bob.head
    bob.commit({"check": "true"})
    passing = bob.head
    bob.git("reset", "--hard", refusing)
    # Only the gate's worktree gets these hooks, so that the test's own git runs none.
    (rhizo.folder / "for-gate").write_text("[core]\nhooksPath = hooks\n")
    shop.git("config", "includeIf.gitdir:**/worktrees/worktree.path", rhizo.folder / "for-gate")
    signing = {
        "commit.gpgsign": "true",
        "gpg.format": "ssh",
        "user.signingkey": rhizo.folder / "key",
    }
    for key, value in signing.items():
        shop.git("config", key, value)

    assert "not on a Friday" in bob.land()["detail"]
    bob.git("reset", "--hard", passing)
    assert (landed := bob.land())["state"] == "landed", landed["detail"]
    commit = shop.git("cat-file", "-p", "main")
    assert "BEGIN SSH SIGNATURE" in commit and "Source: merge" in commit
    assert "Checked branch 'bob' into main" in commit
    assert shop.git("rev-parse", "main^2") == passing and shop.read("a") == "ann\n"
    assert not (rhizo.folder / "left").exists()


def test_a_gate_leaves_no_repository_or_link_for_rhizos_own_git_to_follow(rhizo):
    (victim := rhizo.folder / "victim").mkdir()
    (victim / "file").write_text("the person's")
    plant = f"git init -q cache/new && git -C cache/new config core.worktree {victim}"
    gate = (
        "test -e lib/a && ! touch lib/.git && ! mv lib old && ! git -C lib config x.y 1 && "
        f"! git init -q unused && {{ test -e cache/new/.git || {{ {plant}; }}; }}"
    )
    setup = f"rm -r folder && ln -s {victim} folder"
    settings = {"gate_command": gate, "gate_keep": ["cache"], "worktree_setup": setup}
    shop = confined_shop(rhizo, {"folder/file": "tracked"}, **settings)
    library = Shop(rhizo, name="library")
    add_submodule(shop, library, "lib")

    def add_unfetched(checkout, path):
        checkout.git("update-index", "--add", "--cacheinfo", f"160000,{library.head},{path}")
        (checkout.path / path).mkdir(parents=True)
        declaration = f'[submodule "{path}"]\npath = {path}\nurl = {library.path}\n'
        checkout.commit({".gitmodules": checkout.read(".gitmodules") + declaration})

    add_unfetched(shop, "unused")
    ann = shop.author("ann")
    assert (landed := ann.land({"a": "ann\n"}))["state"] == "landed", landed["detail"]
    add_unfetched(ann, "cache/new")
    # The planted repository is gone, and the new submodule's folder is read-only.
    assert "Read-only file system" in ann.land()["detail"]
    assert (victim / "file").read_text() == "the person's"


def test_git_status_works_with_lfs(rhizo):
    shop = confined_shop(
        rhizo, gate_command='touch big; changed=$(git status -s) && [ -z "$changed" ]'
    )
    shop.git("lfs", "install", "--local")
    shop.commit({".gitattributes": "big filter=lfs -text\n", "big": "large\n"})
    ann, bob = shop.author("ann"), shop.author("bob")
    for landed in (ann.land({"a": "ann\n"}), bob.land({"big": "larger\n"})):
        assert landed["state"] == "landed", landed["detail"]


def test_a_gate_that_needs_more_names_the_setting_and_is_checked_again_once_it_is_off(rhizo):
    settings = {"gate_command": f"touch {rhizo.folder}/needed"}
    shop = confined_shop(rhizo, **settings)
    ann = shop.author("ann")
    assert is_held(landing := ann.land({"a": "ann\n"}))
    await_item(ann, "broken", "`gate.sandbox = false`")
    shop.write({".rhizo.toml": config(**settings, gate_sandbox=False) + TEAM})
    shop.trust()
    assert ann.outcome(landing)["state"] == "landed"


def test_a_machine_with_no_sandbox_blames_no_author(rhizo, refused):
    shop = confined_shop(rhizo, gate_command="true")
    shop.write({"../bin/bwrap": "#!/bin/sh\necho No permissions to create a namespace; exit 1"})
    (programs := shop.path.with_name("bin")).joinpath("bwrap").chmod(0o755)
    shop.trust(PATH=f"{programs}:{rhizo.env['PATH']}")
    ann = shop.author("ann")
    reason = ann.blocked(landing := ann.submit({"a": "ann\n"}))
    assert "Allow user namespaces" in reason and "`gate.sandbox = false`" in reason
    await_item(ann, "stalled", "No permissions to create a namespace")
    with refused("no_sandbox"):
        ann.call("land.check")
    shop.trust()
    assert ann.outcome(landing)["state"] == "landed"
