"""What leaves a landing branch when its upstream comes in, by how the work got there."""

import pytest

from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Checkout as Facts
from rhizod.work.landing.catch_up.records import CatchUpStates
from rhizod.work.landing.move import recovery
from rhizod.work.landing.move.branch import Move
from rhizod.work.upstream import branch_poll
from rhizod.work.upstream.remote import Remote
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore
from tests.work.workspace.conftest import person  # noqa: F401

pytestmark = pytest.mark.slow

SET_UP = """
    git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q
    git clone -q ../origin.git ../forge; git checkout -qb agents
    echo fixed > a; git commit -qam Fix
    echo feature > feature; echo guide > guide; git add .; git commit -qm Feature
    echo extra > extra; git add .; git commit -qm Extra
    git push -q origin agents
    echo later > later; git add .; git commit -qm Later; git checkout -q main
"""
ON_THE_FORGE = """
    git fetch -q; git branch agents origin/agents
    echo colleague > b; git commit -qam Colleague
    reviewer() { git switch -q agents; eval "$1"; git push -qf origin agents; git switch -q -; }
    squash() { git merge -q --squash agents; eval "$1"; git commit -qam "${2:-Squash}"; }
    delete() { git push -q origin :agents; }
    forget() { git -C ../shop update-ref -d refs/remotes/origin/agents; }
"""
DROP = "git rm -qf extra"
CASES = {
    # What happens upstream, the files of the next pull request, and those that leave the branch.
    "merge": (
        f"reviewer '{DROP}; git commit -qm Drop'; git merge -q --no-edit agents; delete",
        "later",
        "extra",
    ),
    "rebase": ("git cherry-pick ..agents; echo again > a; git commit -qam Again", "later", ""),
    "reviewer's commit": (f"reviewer '{DROP}; git commit -qm Drop'; squash", "later", "extra"),
    "reviewer's commit, rebased, deleted": (
        "reviewer 'git rm -q guide; git commit -qm Drop --date=2020-01-01'\n"
        "git cherry-pick ..agents; delete",
        "later",
        "guide",
    ),
    "reviewer's rebase": (
        "reviewer 'git reset -q --hard HEAD~; git rebase -q main'; git merge -q agents",
        "later",
        "extra",
    ),
    "edited squash, deleted": ("squash 'echo changed > guide'; delete", "later", "guide"),
    "amended copy": (
        "git cherry-pick ..agents; echo changed > extra; git commit -qa --amend --no-edit",
        "later",
        "extra",
    ),
    "pull request's ref": (
        f"git push -q origin agents:refs/pull/7/head; squash '{DROP} feature guide' 'Fix (#7)'\n"
        "delete; forget",
        "later",
        "extra feature guide",
    ),
    "content alone": ("squash 'git rm -qf guide'; delete; forget", "later", "guide"),
    "cherry-pick": ("git cherry-pick agents~", "a extra later", ""),
    "cherry-pick that names its source": ("git cherry-pick -x agents~", "a extra later", ""),
    "two commits picked into one": (
        "git cherry-pick -n agents~2 agents~; git commit -qm Picks",
        "extra later",
        "",
    ),
    "a colleague's similar work": (
        "delete; forget; echo fixed > a; echo feature > feature; git add .\n"
        "git commit -qm Mine --author 'Kim <kim@example.com>'",
        "extra guide later",
        "",
    ),
    "cherry-pick in a squash": (
        "git cherry-pick -n agents~; git commit -qm 'Feature (#8)'; delete",
        "a extra later",
        "",
    ),
    "same fix": ("echo fixed > a; git commit -qam Hotfix", "extra feature guide later", ""),
}


async def prepare(person, script):  # noqa: F811
    """Return a function that polls, after the script has run in the forge's clone."""
    person.init()
    person.sh(SET_UP)
    person.sh(f"{ON_THE_FORGE}\n{script}\ngit push -q origin main", person.host.cwd / "forge")
    values = {"land.branch": "agents", "land.upstream": "origin/main"}
    team = await TrustedSettings.read(Facts.around(person.path), values, person.host.env)
    person.daemon.service(TrustedSettingsStore)._teams[str(team.repository)] = team
    person.daemon.service(CatchUpStates).update(team, taken=person.head)

    async def poll():
        remote = await Remote.of(person.daemon, team)
        await branch_poll.run(person.daemon, team, remote, await remote.fetch("main"))
        removals = person.daemon.service(CatchUpStates).of(team).removals
        assert all(each.ref.startswith("refs/rhizo/kept/") for each in removals)  # never pruned
        proposed = person.git("diff", "--name-only", "origin/main...agents").split()
        return " ".join(proposed), " ".join(file for each in removals for file in each.files)

    return poll


@pytest.mark.parametrize("case", CASES)
async def test_only_what_was_merged_counts_as_merged(person, case):  # noqa: F811
    script, proposed, removed = CASES[case]
    poll = await prepare(person, script)
    assert await poll() == (proposed, removed)
    assert person.git("merge-base", "origin/main", "agents") == person.git(
        "rev-parse", "origin/main"
    )


@pytest.mark.parametrize("has_moved", [False, True])
async def test_a_step_that_is_cut_short_is_taken_again(person, monkeypatch, has_moved):  # noqa: F811
    async def crash(move, reason):
        if has_moved:
            await make(move, reason)
        raise Refused("crash", "The daemon was killed.")

    poll, make = await prepare(person, "squash 'git rm -qf guide'"), Move.make
    with monkeypatch.context() as patch, pytest.raises(Refused):
        patch.setattr(Move, "make", crash)
        await poll()
    assert await poll() == ("later", "guide")
    assert person.git("rev-list", "--count", "--merges", "agents") == "1"


async def test_recovery_tells_whether_a_move_backwards_was_made(person):  # noqa: F811
    person.init()
    new, old, on_old = person.head, person.commit({"a": "old\n"}), person.commit({"a": "more\n"})
    git = Git(person.path, person.host.env)
    made = [await recovery._has_moved(git, old, new, tip) for tip in (old, on_old, new)]
    assert made == [False, False, True]
