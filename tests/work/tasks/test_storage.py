"""The board in Redis: its lifetime, its change log, and what tampering can do to it."""

from rhizod.core.config.settings import DAY
from tests.app.diagnosis.support import altered
from tests.support.host import until
from tests.support.servers import RedisServer

KEYS = ("cells", "cell_names", "sheet_revisions", "sheet_due")


def days_left(host):
    """Until the board is dropped, and until each key that holds it is."""
    server = host.redis()
    due = server.zscore(host.key("sheet_due"), "tasks") / 1000 - server.time()[0]
    return [seconds / DAY for seconds in (due, *(server.ttl(host.key(key)) for key in KEYS))]


def ids(client):
    return [task["id"] for task in client.call("task.list")]


def test_a_board_expires_only_once_it_is_finished(rhizo):
    ana = rhizo.agent("ana")
    ana.call("task.create", id="a")
    ana.call("blackboard.set", room="r", key="k", value="v", ttl=60)
    assert min(days_left(rhizo)) > 30_000
    ana.call("task.complete", id="a")
    assert all(29 < days < 35 for days in days_left(rhizo))
    ana.call("task.reopen", id="a")
    assert min(days_left(rhizo)) > 30_000


def test_the_board_follows_redis_back_to_older_data_and_to_none(rhizo):
    ana, server = rhizo.agent("ana"), rhizo.redis()
    ana.call("task.create", id="a")
    values = server.hgetall(rhizo.key("cells"))
    ana.call("task.create", id="b")
    assert ids(ana) == ["a", "b"]
    newer = server.hgetall(rhizo.key("cells")).keys() - values.keys()
    server.zrem(rhizo.key("cell_names"), *newer)
    server.hset(rhizo.key("cells"), mapping=values)
    assert ids(ana) == ["a"]
    server.delete(*map(rhizo.key, KEYS))
    assert ids(ana) == []
    ana.call("task.create", id="b")
    assert ids(ana) == ["b"]


def test_what_was_tampered_with_is_withheld_and_named(rhizo):
    ana, server = rhizo.agent("ana"), rhizo.redis()
    for name in "ab":
        ana.call("task.create", id=name, spec="Red.")
    for record in ("state/a/", "spec/b/", "change/head/"):
        assert server.hset(rhizo.key("cells"), f"tasks {record}", "forged") == 0
    listed = rhizo("task", "list", "--json")
    assert ([task["id"] for task in listed.json], "failed verification" in listed.err) == (
        ["b"],
        True,
    )
    assert "spec failed verification" in ana.call("task.claim", id="b")["spec"]
    assert ana.call("task.edit", id="b", spec="Blue.")["spec"] == "Blue."


def test_two_daemons_share_a_board_even_when_one_falls_behind_the_log(new_host):
    with RedisServer() as server:
        settings = {"RHIZO_REDIS_URL": server.url, "RHIZO_SECRET": "s" * 32}
        one, two = new_host(**settings), new_host(**settings)
        one.spawn(*altered("rhizod.work.tasks.storage", "CHANGES_KEPT", 1, "rhizod"))
        one.await_daemon()
        ana, ben = one.agent("ana"), two.agent("ben")
        for number in range(20):
            ana.call("task.create", id=str(number))
        assert ids(ben) == ids(ana) == [str(number) for number in range(20)]
        taken = [client.call("task.next")["id"] for client in (ana, ben)]
        assert taken == ["0", "1"]
        assert ana.call("task.get", id="1")["owner"] == "ben"
        for host in (one, two):
            host("daemon", "stop")


def test_old_closed_tasks_go_with_all_their_records_unless_an_open_one_needs_them(own):
    own.spawn(*altered("rhizod.work.tasks.changes", "CLOSED_KEPT", 2, "rhizod"))
    own.await_daemon()
    ana = own.agent("ana")
    ana.call("task.create", id="needed")
    ana.call("task.create", id="waiting", depends_on=["needed"])
    ana.call("task.cancel", id="needed")
    for name in ("first", "second", "third"):
        ana.call("task.create", id=name, spec="Red.")
        ana.call("task.complete", id=name)
    assert ids(ana) == ["needed", "waiting", "second", "third"]
    assert ana.call("task.get", id="waiting")["stage"] == "blocked"
    until(lambda: not [each for each in own.redis().hkeys(own.key("cells")) if "/first/" in each])
