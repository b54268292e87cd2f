import pytest

from tests.app.diagnosis.support import check, cure

AUTHOR = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


@pytest.fixture
def git(rhizo):
    """A repository in which `alice` holds a lock, and a way to run a script there as `bob`."""

    def run(script, code=0, agent="bob", **env):
        return rhizo.shell(script, code, env=AUTHOR | {"RHIZO_AGENT_NAME": agent} | env)

    run("git init -qb main && echo 1 > 'é b.py' && git add . && git commit -qm first")
    rhizo.agent("alice").call("lock.acquire", name="file:é b.py", ttl=600)
    return run


def test_a_commit_of_a_locked_file_is_refused_in_any_worktree(rhizo, git):
    rhizo("hook", "install", "--git")
    git("git worktree add -q ../other")
    refusal = git("cd ../other && git mv 'é b.py' c.py && git commit -qm moved", code=1).err
    assert "é b.py is held by alice" in refusal
    git("echo 2 > free.py && git add . && git commit -qm free")
    git("echo 2 > 'é b.py' && git commit -qam mine", agent="alice")
    git("cd ../other && git reset -q --hard && git merge -q --no-ff --no-commit main")
    git("cd ../other && git commit -qm 'a merge only brings it in'")


@pytest.mark.parametrize(
    "script",
    [
        "printf '#!/usr/bin/env bash\\nset -eu\\ntouch ran; exit $VERDICT' > $hook",
        'printf \'#!/usr/bin/env python\\nimport os\\nopen("ran", "w")\\n'
        'exit(int(os.environ["VERDICT"]))\' > $hook',
        "printf '#!/bin/sh\\ntouch ran; exit $VERDICT' > shared.sh; ln -s ../shared.sh $hook",
    ],
    ids=["shell", "python", "link"],
)
def test_an_existing_hook_still_runs_and_comes_back(rhizo, git, script):
    git(f"git config core.hooksPath hooks; mkdir hooks; hook=hooks/pre-commit; {script}")
    hook = rhizo.cwd / "hooks/pre-commit"
    assert "not executable" in rhizo("hook", "install", "--git", code=1).err
    hook.chmod(0o755)
    before = hook.read_text(), hook.is_symlink()
    rhizo("hook", "install", "--git", cwd=hook.parent)
    assert rhizo("hook", "install", "--git").text == "Nothing to change."

    assert "alice" in git("echo 2 > 'é b.py'; git commit -qam x", code=1, VERDICT="0").err
    git("git commit -q --allow-empty -m x", code=1, VERDICT="1")
    assert (rhizo.cwd / "ran").exists()
    git("git commit -q --allow-empty -m x", VERDICT="0")

    rhizo("hook", "uninstall", "--git")
    assert (hook.read_text(), hook.is_symlink()) == before
    assert list(hook.parent.iterdir()) == [hook]


def test_a_machine_without_rhizo_can_still_commit(rhizo, git):
    hooks = str(rhizo.cwd / ".git/hooks")
    rhizo.call("setup.install", home="/", harnesses=[], git_hooks=hooks, programs="/gone")
    git("echo 2 > 'é b.py'; git commit -qam x", code=1)
    git("git commit -qam x", PATH="/usr/bin:/bin")


def test_outside_a_repository(rhizo):
    assert "not a git repository" in rhizo("hook", "install", "--git", code=1).err


@pytest.mark.parametrize("as_released", [False, True])
def test_a_linked_hook_keeps_its_name_and_its_neighbours(rhizo, git, as_released):
    hooks = rhizo.cwd / ".git/hooks"
    (hooks / "dispatch").write_text('#!/bin/sh\nexec sh "$(dirname "$0")/$(basename "$0").d/a"\n')
    (hooks / "dispatch").chmod(0o755)
    (hooks / ("pre-commit.before-rhizo" if as_released else "pre-commit")).symlink_to("dispatch")
    rhizo("hook", "install", "--git")
    git("mkdir .git/hooks/pre-commit.d; echo 'echo theirs; exit 1' > .git/hooks/pre-commit.d/a")
    assert "theirs" in git("git commit -q --allow-empty -m x", code=1).err

    rhizo("hook", "uninstall", "--git")
    assert (hooks / "pre-commit").readlink().name == "dispatch"
    assert not list(rhizo.cwd.glob(".git/**/*rhizo*"))


def test_worktrees_with_hooks_of_their_own_are_named(rhizo, git):
    git("git config core.hooksPath .githooks; git worktree add -q ../other")
    assert f"{rhizo.folder}/other are not checked" in rhizo("hook", "install", "--git").text
    cure(rhizo, check(rhizo)["worktree_unchecked"])
    assert "worktree_unchecked" not in check(rhizo)
    assert "alice" in git("cd ../other; echo 2 > 'é b.py'; git commit -qam x", code=1).err
