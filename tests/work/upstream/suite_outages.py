"""When GitHub cannot be used, the person gets one item with the fix, and nothing is lost."""

import pytest

from tests.support.attention import await_item, await_nothing, needs
from tests.support.github import Reply
from tests.support.host import until
from tests.work.upstream.support import LANDING_BRANCH, PULL_REQUESTS, Shop

OUTAGES = {
    "offline": ("offline", True, "Check the network"),
    "gh is logged out": ("logged_out", True, "gh auth login"),
    "the token is revoked": ("refuses_token", True, "gh auth login"),
    "git is logged out": ("refuses_git_login", True, "gh auth login"),
    "the primary rate limit": ("rate_limit", "primary", "when the limit is lifted"),
    "a secondary rate limit": ("rate_limit", "secondary", "when the limit is lifted"),
    "a rejected push": ("rejects_pushes", True, "push branches under rhizo/"),
    "an empty reply": ("fixed_reply", Reply(), "GitHub's status page"),
}


def await_lasting_item(host, github, fix):
    """Wait for an item that names `fix`, and see that it is still the only one after a retry."""
    item, fetches = await_item(host, "broken", fix), github.count("fetch")
    until(lambda: github.count("fetch") > fetches, "a retry")
    assert [each["id"] for each in needs(host)] == [item["id"]], needs(host)


@pytest.mark.parametrize(("switch", "value", "fix"), OUTAGES.values(), ids=OUTAGES)
def test_work_goes_on_by_itself_afterwards(own, github, switch, value, fix):
    shop = Shop(own, github, **PULL_REQUESTS)
    own.cwd, ann, bob = shop.path, shop.author("ann"), shop.author("bob")
    earlier, pull = shop.opened(ann, {"a": "ann\n"})

    setattr(github, switch, value)
    pull.merge("squash")
    later = bob.submit({"b": "bob\n"})
    await_lasting_item(own, github, fix)
    assert (bob.now(later)["state"], len(github.pulls)) == ("queued", 1)

    setattr(github, switch, None)
    assert bob.when(later, "in_review")["url"] == github.pull(2).url
    assert ann.when(earlier, "landed")["tip"] == pull.merge_commit
    await_nothing(own)
    assert (len(github.pulls), github.pull(2).changed) == (2, ["b"])
    assert github.token not in own.log


def test_a_landing_branch_takes_work_while_offline_and_catches_up_by_itself(own, github):
    shop = Shop(own, github, **LANDING_BRANCH)
    own.cwd, ann = shop.path, shop.author("ann")
    github.offline, theirs = True, github.colleague_pushes({"b": "cole\n"})
    ann.call("task.create", id="later")
    assert ann.land({"a": "ann\n"})["state"] == "landed"
    await_lasting_item(own, github, "Check the network")

    github.offline = False
    until(lambda: theirs in shop.git("rev-list", "agents"), "the colleague's commit to come in")
    await_nothing(own)
    assert shop.git("show", "agents:a") == "ann"


def test_nothing_is_missed_on_a_later_page(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    own.cwd, ann, github.page_size = shop.path, shop.author("ann"), 2
    landing, pull = shop.opened(ann, {"a": "ann\n"})
    with github.lock:
        for number in range(5):
            pull.pass_check(f"lint {number}")
            pull.comment("cole", f"Comment {number}.")
            pull.review("cole", "COMMENTED", f"Review {number}.", [("a", 1, f"Line {number}.")])
            pull.reply(pull.threads[0], "cole", f"Reply {number}.")
        pull.fail_check("tests", "The last check.")
    shop.sync()
    now = ann.now(landing)
    texts = [f"{kind} {n}." for kind in ("Comment", "Review", "Line", "Reply") for n in range(5)]
    assert now["state"] == "failed"
    assert [each for each in [*texts, "The last check."] if now["detail"].count(each) != 1] == []
    assert not needs(own, "broken")
