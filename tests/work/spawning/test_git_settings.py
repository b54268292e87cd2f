"""Spawning and landing where git does not run with plain settings."""

import shutil
import socket

from tests.work.landing.support import Checkout


def work_and_land(crew, name="ann"):
    """Spawn an agent, and land a change of its own that needs a merge."""
    worktree = Checkout(crew.host, crew.spawn(name)["worktree"])
    worktree.commit({name: ""})
    crew.shop.commit({"b": f"after {name}\n"})
    crew.host("land", cwd=worktree.path)
    return worktree


def set_gate(crew, command):
    crew.shop.commit({".rhizo.toml": f"{crew.shop.read('.rhizo.toml')}gate.command = '{command}'"})
    crew.shop.trust()


def test_an_unlocked_git_crypt_repository(crew):
    crew.shop.git("crypt", "init")
    crew.shop.commit({".gitattributes": "key filter=git-crypt diff=git-crypt\n", "key": "plain\n"})
    assert "plain" not in crew.shop.git("cat-file", "blob", "main:key")
    set_gate(crew, "grep -qx plain key")
    assert work_and_land(crew).read("key") == "plain\n"


def test_git_that_discovers_no_bare_repository(crew, own):
    crew.shop.git("config", "--global", "safe.bareRepository", "explicit")
    set_gate(crew, "test -e ann")
    work_and_land(crew)
    own("overlaps")
    own("stop", "ann")
    assert "the branch rhizo/ann" in own("clean").out


def test_the_callers_git_variables_count_for_that_call_alone(crew, own):
    crew.shop.git("lfs", "install", "--local")
    crew.shop.commit({".gitattributes": "big filter=lfs -text\n", "big": "content\n"})
    set_gate(crew, "grep -qx content big")
    own("land", "check", env={"GIT_LFS_SKIP_SMUDGE": "1"}, code=1)
    own("spawn", "pi", "bob", env={"GIT_LFS_SKIP_SMUDGE": "1"})
    assert "oid sha256:" in (crew.worktree("bob") / "big").read_text()
    ann = work_and_land(crew)
    assert ann.read("big") == "content\n"

    ann.commit({"more": ""})
    named = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "user.name",
        "GIT_CONFIG_VALUE_0": "Shell",
    }
    own("land", cwd=ann.path, env=named)
    assert crew.shop.git("log", "--merges", "--format=%an").split() == ["Shell", "Pat"]


def test_a_merge_is_signed_after_a_new_login_or_the_fix_is_named(crew, own):
    (signer := own.folder / "sign").write_text(
        "#!/bin/sh\ncat > /dev/null; test -S $SSH_AUTH_SOCK || exit\n"
        "printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature"
    )
    signer.chmod(0o755)
    stale, current = ({"SSH_AUTH_SOCK": str(own.folder / name)} for name in ("old", "new"))
    crew.shop.trust(**stale)
    started = crew.spawn("ann")
    Checkout(own, started["worktree"]).commit({"a": "ann\n"})
    crew.shop.commit({"b": "moved on\n"})
    crew.shop.git("config", "commit.gpgsign", "true")
    crew.shop.git("config", "gpg.program", signer)

    def land(env):
        session = own.client(session_id=started["session"], cwd=started["worktree"], env=env)
        return session.call("land.wait", id=session.call("land.submit")["id"])

    assert "rhizoctl config trust" in land(stale)["detail"]
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(current["SSH_AUTH_SOCK"])
        assert land(current)["state"] == "landed"


def test_a_git_that_is_too_old_is_named(crew, own):
    real = shutil.which("git", path=own.env["PATH"])
    (old := own.folder / "bin/git").write_text(
        f'#!/bin/sh\ncase "$*" in *--version) echo git version 2.35.1;; *) exec {real} "$@";; esac'
    )
    old.chmod(0o755)
    assert "git 2.38 or later" in own("spawn", "pi", "ann", code=1).err
    assert "git 2.38 or later" in own("land", code=1).err
