"""How much Rhizo asks of GitHub: little with much open, and nothing without cause."""

from rhizod.work.upstream.poller import INTERVAL
from tests.support.host import until
from tests.work.tasks.support import task_when
from tests.work.upstream.spawned_agent import SpawnedAgent
from tests.work.upstream.support import PULL_REQUESTS, Shop

HOURLY_ALLOWANCE = 5000


def test_25_pull_requests_take_under_5_percent_of_the_allowance_and_none_take_nothing(own, github):
    shop = Shop(own, github, **PULL_REQUESTS)
    ann, landings = shop.author("ann"), []
    for number in range(25):
        ann.git("switch", "--quiet", "--create", f"topic-{number}", "origin/main")
        landings.append(ann.submit({f"file-{number}": "text\n"}))
    for landing in landings:
        pull = github.pull_of(ann.when(landing, "in_review"))
        pull.start_check("tests")
        pull.pass_check("deploy", is_status=True)
        pull.comment("coverage[bot]", "No change.")
        pull.review("cole", "APPROVED", "Fine.", [(pull.changed[0], 1, "Neat.")])
    shop.sync()  # which reads the new comments, once

    points, requests = github.points, github.count()
    shop.sync()
    points, requests = github.points - points, github.count() - requests
    print(
        f"One poll: {points} points, {requests} requests. All before it: {github.points - points}."
    )
    assert len(github.pulls) == 25
    assert 0 < max(points, requests) * 3600 / INTERVAL < 0.05 * HOURLY_ALLOWANCE

    # With anything open, trusting the settings and starting the daemon each bring on a poll.
    for cause in (shop.trust, lambda: own("daemon", "restart")):
        before = github.count()
        cause()
        until(lambda before=before: github.count() > before, "a poll")
    for pull in github.pulls.values():
        pull.merge("squash")
    shop.sync()
    assert {ann.now(each)["state"] for each in landings} == {"landed"}
    shop.sync()
    github.requests.clear()
    shop.trust()
    own("daemon", "restart")
    own("now", cwd=shop.path, code=None)
    shop.sync()  # polls take turns, so any other has ended by now
    assert [each.kind for each in github.requests] == ["fetch"], "only the sync's own"


def test_without_the_settings_nothing_reaches_the_remote(own, github, spawning):
    url = "https://github.com/acme/shop.git"
    shop = Shop(own, github, url=url, land_branch="agents", gate_command="true")
    own.cwd, known = shop.path, github.tip
    github.colleague_pushes({"b": "cole\n"})
    api = SpawnedAgent(shop, "api")
    shop.person.call("task.create", id="orders")
    api.takes("orders")
    assert api.land({"a": "api\n"}, task="orders")["state"] == "landed"
    task_when(shop.person, "orders", stage="completed")
    assert "land.upstream" in own("land", "sync", code=1).err
    assert "agents" in own("doctor", code=None).out
    own("stop", "api")
    own("clean")
    own("daemon", "stop")
    assert github.requests == []
    assert (shop.git("rev-parse", "origin/main"), list(github.origin.branches)) == (known, ["main"])

    shop.git("fetch", "origin")
    assert github.count("fetch") == 1, "a fetch would have been seen"
