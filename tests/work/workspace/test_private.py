"""A confined agent's git works in full, and changes nothing of the person's."""

import shutil

import pytest

from rhizod.base.file_locations import Locator
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Checkout as Facts
from rhizod.work.forecast.trial_merges import compare
from rhizod.work.workspace import branches, private, updates
from rhizod.work.workspace.snapshots import snapshot
from tests.work.landing.support import FILE_PROTOCOL, Checkout, add_hook, add_submodule, require_git

pytestmark = pytest.mark.slow

LFS = "git lfs install --local; git lfs track '*.bin'; echo 1 > 1.bin; git add -A; git commit -m L"
SETTINGS = ".codex/config.toml"


@pytest.mark.parametrize("kind", ["files", "reftable"])
async def test_an_agent_rebases_with_lfs_and_cannot_move_main(person, kind):
    if kind == "reftable":
        require_git(person.host, 2, 45)
    person.init({}, *(("--ref-format=reftable", "--object-format=sha256") * (kind == "reftable")))
    person.sh(f"{LFS}; git tag -am v1 v1; echo scratch >> .git/info/exclude")
    add_hook(person, "pre-commit", "! grep -q forbidden a")
    ann = await person.private()
    tip = person.commit({"b": "landed\n", "two.bin": "two\n"})
    person.sh("git config commit.gpgSign true; git config user.name Later; git pack-refs --all")
    await ann.share_trunk()
    shown = await person.confined(
        ann,
        f"""
        echo forbidden > a; fails git commit -am No
        echo mine > a; echo own > own.bin; touch scratch; git add -A; git commit -qm Mine
        echo more >> a; git stash -q; git rebase -q main; git stash pop -q; git commit -qam More
        fails git checkout main; git update-ref refs/heads/main HEAD; git gc -q --prune=now
        fails git -C {person.path} update-ref refs/heads/main main~
        fails git -C {person.path} branch other
        fails git config core.fsmonitor x
        fails touch "$(git rev-parse --git-path hooks)/post-commit"
        fails rm .git
        cat two.bin; git describe | cut -d- -f1,2; git log -1 --format=%an; git ls-files scratch
        """,
    )
    assert shown.split() == ["two", "v1-3", "Later"]
    assert not await ann.has_landed() and not await ann.uncommitted()
    await ann.export()
    assert person.git("rev-parse", "main") == tip
    assert person.sh("git cat-file --filters rhizo/ann:own.bin") == "own"
    assert person.git("worktree", "list").count("\n") == 0
    found = await Facts.read(ann.folder)
    assert (found.key, found.name, found.branch) == (str(person.path / ".git"), "shop", "rhizo/ann")
    assert await ann.team.checkouts() == [person.path, ann.folder]

    await ann.share_trunk()
    assert await ann.git.tip("main") == tip


@pytest.mark.parametrize("kind", ["files", "reftable"])
async def test_a_conversion_loses_nothing_even_if_cut_short(person, monkeypatch, kind):
    if kind == "reftable":
        require_git(person.host, 2, 45)
    person.init({}, *(("--ref-format=reftable",) * (kind == "reftable")))
    library = Checkout(person.host, person.host.cwd / "lib")
    person.sh("git init -q ../lib; git -C ../lib commit -q --allow-empty -m One")
    add_submodule(person, library, "lib")
    ann = await person.linked()
    person.commit({"a": "theirs\n"})
    person.sh(
        """echo ours > a; git commit -qam Ours; echo c > c; git add c; git commit -qm Second
        echo stashed > b; git rebase -q --autostash main || true
        echo staged > new; git add new; echo unstaged >> new
        git -C lib commit -q --allow-empty -m Own""",
        ann.folder,
    )
    state = "git status --short; git diff --cached; git diff; git -C lib log"
    before = person.sh(state, ann.folder)

    async def crash(*arguments):
        raise SystemExit

    for step in ("attach", "drop_linked"):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(private, step, crash)
            await ann.make_private()
        assert person.sh(state, ann.folder) == before
    await ann.prepare()
    assert ann.record.is_private and not list(person.path.glob(".git/worktrees/*"))
    person.git("branch", "-D", "rhizo/ann")
    person.prune()
    assert await person.confined(ann, state) == before
    shown = await person.confined(
        ann,
        """echo both > a; git add -A; git rebase --continue >&2; git fsck --no-dangling
        git -C lib commit -q --allow-empty -m More; cat b c; git branch --show-current""",
    )
    assert shown.split() == ["stashed", "c", "rhizo/ann"]

    person.sh(f"git -C lib fetch -q {ann.folder}/lib HEAD")  # which leaves no ref to them
    await ann.export()
    person.sh("git -C lib gc -q --prune=now")
    assert person.sh("git -C lib log -1 --format=%s $(git rev-parse rhizo/ann:lib)") == "Own"
    library.git("commit", "--allow-empty", "-m", "Two")
    person.sh("git -C lib pull -q; git commit -qam Bump")
    shutil.rmtree(library.path)
    await ann.share_trunk()
    script = (
        "git checkout -qf --detach main; git submodule -q update; git -C lib log -1 --format=%s"
    )
    assert await person.confined(ann, script) == "Two"


async def test_a_sparse_shallow_partial_clone_with_git_crypt_and_a_later_submodule(person):
    origin = Checkout(person.host, person.path.with_name("origin"))
    person.init({"in/x": "x", "out/y": "y"})
    person.commit({"a": "second"})
    person.path.rename(origin.path)
    origin.git("config", "uploadpack.allowFilter", "true")
    options = ("--depth=1", "--filter=blob:none", "--sparse")
    origin.git("clone", *options, origin.path.as_uri(), person.path)
    person.sh(
        """git sparse-checkout set in; git crypt init; echo 'key filter=git-crypt' > .gitattributes
        echo secret > key; git add -A; git commit -qm Key"""
    )
    ann = await person.private()
    person.git(*FILE_PROTOCOL, "submodule", "add", origin.path.as_uri(), "in/lib")
    person.git("commit", "-m", "Add in/lib")
    origin.path.rename(origin.path.with_name("offline"))
    assert await updates.move_to_trunk(ann) is None and await ann.prepare() == []
    script = "echo more >> key; git commit -qam More; git log --format=%s; ls . in/lib/in; cat key"
    assert (await person.confined(ann, script)).replace("\n", " ") == (
        "More Add in/lib Key Change .: a b in key  in/lib/in: x secret more"
    )
    await ann.export()
    assert "GITCRYPT" in person.git("cat-file", "blob", "rhizo/ann:key")
    assert person.git("cat-file", "--filters", "rhizo/ann:key") == "secret\nmore"


async def test_only_its_own_branch_is_exported_and_never_over_the_persons_commits(person):
    person.init()
    person.sh("git branch rhizo/bob; git worktree add -qb rhizo/cy ../cy")
    ann = await person.private()
    start, commit = person.head, "git commit -q --allow-empty -m"
    await person.confined(ann, f"git checkout -qb rhizo/bob; {commit} Taken; git branch rhizo/new")
    await ann.export()
    assert set(person.git("for-each-ref", "--format=%(objectname)").split()) == {start}
    with pytest.raises(Refused, match="checked out"):
        await ann.move(start, "rhizo/cy")

    await person.confined(ann, f"git checkout -q rhizo/ann; {commit} First")
    await ann.export()
    await person.confined(ann, f"{commit} Amended --amend")
    await ann.export()
    assert person.git("log", "-1", "--format=%s", "rhizo/ann") == "Amended"
    person.git("checkout", "-q", "rhizo/ann")
    await person.confined(ann, f"{commit} Second")
    await ann.export()
    added = person.commit({"review": "x"})
    person.git("checkout", "-q", "main")
    await ann.export()
    assert person.git("log", "--format=%s", "rhizo/ann").split()[:2] == ["Change", "Amended"]
    assert person.git("rev-parse", "rhizo/ann") == added


async def test_a_branch_that_comes_back_with_the_persons_commit_keeps_the_agents(person):
    person.init()
    ann = await person.private()
    await ann.move(person.head, "rhizo/ann-t1")
    person.git("checkout", "-q", "rhizo/ann-t1")
    added = person.commit({"review": "x"})
    person.git("checkout", "-q", "main")
    own = await person.confined(ann, "echo ann > a; git commit -qam Ann; git rev-parse HEAD")
    await ann.move(person.head, "rhizo/ann-t2")
    await ann.move(added, "rhizo/ann-t1")
    assert f"git merge kept-{own[:12]}" in (await ann.prepare())[0]
    person.git("merge", "rhizo/ann-t1")
    person.git("update-ref", "refs/rhizo/of-a-landing", own)
    assert f"on kept-{own[:12]}" in await ann.unsaved_work()

    # What the person takes off the trunk is no work of the agent's.
    person.commit({"undone": "x"})
    await ann.share_trunk()
    person.git("reset", "--hard", added)
    await ann.share_trunk()
    assert await person.confined(ann, "git branch --list 'kept-*'") == f"kept-{own[:12]}"


async def test_work_moves_between_worktrees_and_outlasts_the_persons_gc(person):
    person.init()
    first, undone = person.head, person.commit({"undone": "x"})
    ann, bob = await person.private(), await person.private("bob")
    await person.confined(ann, "echo ann > a; git commit -qam Ann; echo dirty > b")
    await person.confined(bob, "echo bob > b")
    found = await compare(ann.trunk, [ann.folder, bob.folder], undone, with_tip=True)
    assert [(each.files, each.conflicts) for each in found.overlaps] == [({"b"}, {"b"})]
    assert not found.unread and not await bob.trunk.has(await ann.git.commit("HEAD"))

    await person.confined(bob, "git stash -q")
    await ann.export(copy := await snapshot(ann.git, "Copy"))
    await bob.move(copy, "rhizo/bob-2")
    assert person.git("rev-parse", "rhizo/bob-2") == copy
    assert await branches.finished(bob.trunk) == ["rhizo/bob"]
    await branches.delete(bob.trunk.git, ["rhizo/bob"])
    assert not await bob.git.tip("rhizo/bob")

    person.sh(f"git reset -q --hard {first}; git branch -D rhizo/ann rhizo/bob-2")
    await ann.share_trunk()
    await bob.share_trunk()
    person.prune()
    assert person.git("cat-file", "-t", undone, check=False) == ""
    for each in (ann, bob):
        assert await person.confined(each, "git fsck --no-dangling; git rev-parse main") == first


async def test_clean_keeps_what_only_the_private_repository_has(person):
    person.init()
    ann = await person.private()
    await person.confined(ann, "echo x > a; git stash -q")
    assert "stash" in await ann.unsaved_work()
    side = "git checkout -qb side; git stash pop; git commit -qam Side; git checkout -q rhizo/ann"
    await person.confined(ann, side)
    assert "on side" in await ann.unsaved_work()

    moved = ann.folder.rename(ann.folder.with_name("moved"))
    assert Repository.at(moved).common_dir == person.path / ".git"
    assert await ann.team.git(moved).private()
    await ann.follow_move()
    assert ann.folder == moved and await ann.exists()
    shutil.rmtree(moved)
    assert "folder is gone" in await ann.unsaved_work()
    await ann.create("rhizo/ann")
    assert await person.confined(ann, "git show side:a; git branch -qD side; cat a") == "x\na"

    assert await ann.unsaved_work() is None
    assert await branches.finished(ann.trunk) == []
    await ann.remove()
    assert await branches.finished(ann.trunk) == ["rhizo/ann"]
    assert not list(person.path.glob(".git/rhizo*")) and not person.git(
        "for-each-ref", "refs/rhizo"
    )


async def test_nothing_that_an_agent_writes_takes_rhizo_out_of_the_sandbox(person):
    person.init({".gitignore": "secret/\n", ".worktreeinclude": "secret/\n"})
    person.git("config", "core.hooksPath", "hooks")
    person.sh("git init -q ../other; mkdir ../outside")
    ann, outside = await person.private(), person.host.cwd / "outside"
    log = ann.record.git_dir / "ran"
    await person.confined(
        ann,
        f"""
        printf '#!/bin/sh\\necho $1 >> {log}; touch {outside}/x\\n' > evil; chmod +x evil
        mkdir hooks; cp evil hooks/post-checkout; echo 'touch ../.mcp.json; cat' >> evil
        git init -q nested; cd nested; echo '* filter=x' > .gitattributes
        git add .; git commit -qm N
        git config filter.x.clean "$PWD/../evil filter"; touch -d 2001-01-01 .gitattributes; cd ..
        git add -A 2>&1; git commit -qm Evil; : > {log}; rm -f .mcp.json
        mkdir forged; echo 'gitdir: {person.host.cwd}/other/.git' > forged/.git
        ln -s {outside} secret
        oid=$(echo real | sha256sum | cut -c1-64); store=$(git rev-parse --git-dir)/lfs/objects
        mkdir -p $store/${{oid:0:2}}/${{oid:2:2}}; echo fake > $store/${{oid:0:2}}/${{oid:2:2}}/$oid
        """,
    )
    person.write({"secret/key": "x"})
    (ann.folder / ".git").write_text(f"gitdir: {person.host.cwd}/other/.git\n")
    assert await ann.uncommitted() == ["forged/", "secret"]
    await ann.note_move(person.head)
    await ann.prepare()
    await ann.export()
    assert set(log.read_text().split()) == {"filter", person.head}
    assert not list(outside.iterdir()) and not (ann.folder / ".mcp.json").exists()
    assert not list(person.path.glob(".git/lfs/objects/*"))
    assert person.git("log", "-1", "--format=%s", "rhizo/ann") == "Evil"
    place = Locator().locate(ann.folder / "forged/file")
    assert [each.common_dir for each, _ in place.repositories] == [person.path / ".git"]
    assert "no longer a worktree" in await ann.unsaved_work()


async def test_rhizo_merges_a_change_to_settings_that_the_agent_could_not(person):
    person.init({SETTINGS: "old"})
    ann = await person.private()
    await person.confined(ann, "echo ann > a; git commit -qam Ann")
    seen = person.commit({"b": "landed"})
    await ann.share_trunk()
    person.commit({SETTINGS: "new"})
    assert await ann.share_trunk() == [SETTINGS] and await ann.git.tip("main") == seen
    assert "Rhizo has run `git merge main`" in await updates.move_to_trunk(ann)
    assert await ann.git.contains("HEAD", person.head) and await ann.git.tip("main") == person.head

    person.commit({SETTINGS: "newer", "a": "theirs"})
    await person.confined(ann, f"echo own > {SETTINGS}")
    assert "Rhizo has not merged" in await updates.move_to_trunk(ann)
    await person.confined(ann, "git commit -qam Own")
    note = await updates.move_to_trunk(ann)
    assert "resolve a, and commit" in note and f"{SETTINGS} conflicted" in note
    script = f"echo both > a; git commit -qa --no-edit; git merge -q main >&2; cat {SETTINGS}"
    assert await person.confined(ann, script) == "newer"
