"""Work counts as in the trunk when that has its content, and only then."""

import pytest

from rhizod.work.forecast.trial_merges import compare
from rhizod.work.workspace import branches
from rhizod.work.workspace.updates import move_to_trunk
from tests.work.landing.support import Checkout

pytestmark = pytest.mark.slow

TEXT = "".join(f"line {number}\n" for number in range(20))


async def own_commits(worktree, commit):
    work = await worktree.trunk.work_in(commit, await worktree.trunk.start())
    return [each.id for each in work.own]


def squash(person, commit):
    person.sh(f"git merge --squash {commit}; git commit -qm Squash")
    return person.head


@pytest.mark.parametrize("how", ["squash", "rebase"])
async def test_merged_work_counts_although_its_lines_were_edited_since(person, how):
    person.init({"a": TEXT})
    worktree = await person.linked()
    ann, trunk = Checkout(person.host, worktree.folder), worktree.trunk
    ann.commit({"a": TEXT.replace("line 2\n", "draft\n"), "new": "new\n"}, "Draft")
    merged = ann.commit({"a": TEXT.replace("line 2\n", "final\n"), "b": b"\0"}, "Final")
    ann.git("branch", "rhizo/done")
    person.commit({"a": TEXT.replace("line 15", "colleague")})
    assert not await trunk.has(merged) and await branches.finished(trunk) == []
    if how == "squash":
        squash(person, merged)
    else:
        person.git("cherry-pick", f"..{merged}")
    assert await trunk.has(merged)
    person.commit({"a": person.read("a").replace("final", "edited again")})
    assert await trunk.has(merged) and await trunk.adds_nothing(merged)
    assert (await compare(trunk, [ann.path], person.head, with_tip=True)).overlaps == []

    later = ann.commit({"new": "newer\n"}, "Later")
    ann.git("branch", "rhizo/later")
    assert not await trunk.has(later) and await own_commits(worktree, later) == [later]
    assert await branches.finished(trunk) == ["rhizo/done"]
    assert (await compare(trunk, [ann.path], person.head, with_tip=True)).overlaps == []
    assert "git cherry-pick" in await move_to_trunk(worktree)
    ann.git("reset", "--hard", merged)
    assert not await worktree.unsaved_work()
    assert await move_to_trunk(worktree) is None and ann.head == person.head


async def test_what_only_resembles_merged_work_does_not_count(person):
    person.init()
    worktree, start = await person.linked(), person.head
    ann, trunk = Checkout(person.host, worktree.folder), worktree.trunk

    tried = ann.commit({"a": "tried\n"}, "Try")
    undone = ann.commit({"a": "a\n"}, "Undo")
    person.commit({"a": "other\n"})
    person.commit({"a": "a\n"})
    assert not await trunk.has(undone) and await own_commits(worktree, undone) == [tried, undone]

    ann.git("reset", "--hard", start)
    first = ann.commit({"one": "one\n", "two": "two\n"}, "First")
    person.commit({"one": "one\n"}, "Half of it")
    assert not await trunk.has(first)
    squash(person, first)
    second = ann.commit({"three": "three\n"}, "Second")
    merge = squash(person, second)
    undoing = ann.commit({"one": None, "two": None}, "Undo the first")
    assert not await trunk.has(undoing) and await own_commits(worktree, undoing) == [undoing]

    # What was reverted is not in the trunk, and comes back only as new work.
    person.git("revert", "--no-edit", merge)
    assert not await trunk.has(second) and await own_commits(worktree, second) == []
    ann.git("reset", "--hard", start)
    ann.write({"three": "three\n"})
    person.sh("git add three; GIT_COMMITTER_DATE='@4000000000 +0000' git commit -qm Redo", ann.path)
    assert await own_commits(worktree, ann.head) == [ann.head]
    ann.git("reset", "--hard", "main")
    again = ann.commit({"three": "three\n"}, "Again")
    person.commit({"b": "moved on\n"})
    assert await own_commits(worktree, again) == [again]


async def test_a_noted_merge_counts_for_as_long_as_the_trunk_has_it(person):
    person.init()
    worktree = await person.linked()
    ann, trunk = Checkout(person.host, worktree.folder), worktree.trunk
    first, second = ann.commit({"a": "one\n"}, "One"), ann.commit({"a": "two\n"}, "Two")
    trunk.note_merged([second], person.commit({"a": "as the reviewer wants it\n"}))
    assert await trunk.has(first) and await trunk.has(second)
    ann.git("merge", "-X", "theirs", "--no-edit", "main")
    assert await trunk.has(ann.head)
    third = ann.commit({"b": "three\n"}, "Three")
    assert not await trunk.has(third) and await own_commits(worktree, third) == [third]
    person.git("reset", "--hard", "HEAD~")
    assert not await trunk.has(second)


@pytest.mark.parametrize("way", [{"land.via": "pull-request"}, {"land.branch": "main"}])
async def test_a_private_repository_gets_the_upstream_and_any_other_remote_branch(person, way):
    def push(branch, files):
        person.git("update-ref", f"refs/remotes/origin/{branch}", person.commit(files))

    person.init()
    person.git("checkout", "--detach")
    push("main", {"a": "first\n"})
    ann = await person.private(settings=way | {"land.upstream": "origin/main"})
    push("main", {"b": "colleague\n"})
    push("rhizo/fix", {"c": "reviewer\n"})
    await ann.share_trunk(with_tags=True)
    await ann.share_ref("refs/remotes/origin/rhizo/fix")
    person.sh("git checkout -q main; git update-ref -d refs/remotes/origin/rhizo/fix")
    person.prune()
    script = "git merge -q origin/main; cat b; git merge -q origin/rhizo/fix; cat c; git fsck >&2"
    assert (await person.confined(ann, script)).split() == ["colleague", "reviewer"]
