"""However much there is, each script does a slice of the work."""

import pytest

from tests.support.host import until

ONE_SLICE = 2500
"""Words that a script may pass to Redis. Each job here takes several times as many."""


def test_a_large_room_is_loaded_read_and_emptied_in_slices(host, work):
    client = host.client()
    content = {"kv": {f"k{n}": "v" for n in range(250)}, "lists": {"l": [*map(str, range(2000))]}}
    with work() as scripts:
        for _ in range(2):
            client.call("blackboard.load", content, room="r", request_id="retried")
        assert client.call("blackboard.snapshot", room="r") == {"room": "r", **content}
        assert client.call("blackboard.get", room="r", key="k249")["rev"] == 1
        client.call("blackboard.load", room="r", lists={"l": ["new"]})
        assert client.call("blackboard.get", room="r", key="l")["value"] == ["new"]
        client.call("blackboard.delete", room="r")
    assert max(scripts) < ONE_SLICE
    assert not host.redis().exists(host.key("cells"), host.key("sheet_turns"))


def test_a_large_load_with_one_bad_entry_changes_nothing(host, refused):
    client = host.client(settings={"max_body_bytes": 10})
    with refused("too_large"):
        client.call("blackboard.load", room="r", lists={"l": [*["x"] * 500, "x" * 11]})
    assert client.call("blackboard.get", room="r", key="l")["value"] is None


def test_a_large_room_expires_whole(host):
    client = host.client()
    client.call("blackboard.load", room="r", lists={"l": ["x"] * 700})
    host.redis().zadd(host.key("sheet_due"), {"board:r": 1})
    assert client.call("blackboard.get", room="r", key="l")["value"] is None
    until(lambda: not host.redis().exists(host.key("cells")))


def test_a_large_commit_is_checked_in_slices(host, work):
    host.shell("git init -q")
    ana = host.agent("ana")
    for glob in ("**/*.sql", "**/*_pb?.py", "src/*/gen/*.c", "**/*v*.lock", "docs/**/*.md"):
        ana.call("lock.acquire", name=f"file:{glob}", ttl=600)
    paths = [f"src/part{n % 9}/file{n}.py" for n in range(1500)]
    locked = {0: "a.sql", 199: "src/x/gen/y.c", 200: "src/a_pb2.py", 1499: "src/uv.lock"}
    paths = [locked.get(n, path) for n, path in enumerate(paths)]
    with work() as scripts:
        found = host.client("bob").call("lock.conflicts", paths=paths)
    assert [each["path"] for each in found] == [*locked.values()]
    assert max(scripts) < ONE_SLICE


@pytest.mark.slow
def test_more_leases_than_a_slice_are_all_listed_and_freed(host):
    ana, names = host.agent("ana"), sorted(map(str, range(450)))
    for name in names:
        ana.call("lock.acquire", name=name, ttl=600)
    assert [each["name"] for each in ana.call("lock.list")] == names
    ana.call("agent.close")
    until(lambda: not host.call("lock.list"))


def test_a_workflow_step_asks_no_more_of_redis_among_a_thousand(host, work):
    client, costs = host.agent("ana"), []
    for size in (10, 1000):
        client.call("workflow.define", id=f"w{size}", steps=[f"s{n}" for n in range(size)])
        with work() as scripts:
            step = client.call("workflow.next", id=f"w{size}", claim=True)["step"]
            client.call("workflow.resolve", id=f"w{size}", step=step)
        costs.append(max(scripts))
    assert costs[1] < 2 * costs[0]
