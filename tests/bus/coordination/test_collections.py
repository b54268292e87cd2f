"""What all collections share: their seal, their lifetime and their size."""

import pytest


@pytest.mark.parametrize(
    ("making", "record", "reading"),
    [
        ("blackboard append r k text", "board:r list/k/000000001/", "blackboard snapshot r"),
        ("cancel r --reason text", "run:r token/", "cancel check r"),
    ],
)
def test_a_forged_record_is_absent_with_a_warning(rhizo, making, record, reading):
    rhizo(*making.split())
    assert rhizo.redis().hset(rhizo.key("cells"), record, "forged text") == 0
    ran = rhizo(*reading.split())
    assert ("text" in ran.out, ran.err.count("failed verification")) == (False, 1)


def test_a_workflow_outlasts_the_claims_on_its_steps(rhizo):
    def seconds_left():
        server = rhizo.redis()
        return server.zscore(rhizo.key("sheet_due"), "flow:w") / 1000 - server.time()[0]

    worker = rhizo.agent("worker")
    worker.call("workflow.define", id="w", steps=["long", "short"], ttl=60)
    worker.call("workflow.next", id="w", claim=True, lease=1000)
    assert 1000 < seconds_left() < 1100
    worker.call("workflow.renew", id="w", step="long", lease=5000)
    worker.call("workflow.resolve", id="w", step="short")
    assert 5000 < seconds_left() < 5100


def test_a_list_that_a_snapshot_empties_is_counted_afresh(rhizo):
    rhizo.call("blackboard.load", room="r", lists={"log": ["old"] * 3})
    rhizo.call("blackboard.load", room="r", lists={"log": []})
    assert rhizo.call("blackboard.append", room="r", key="log", entry="new")["length"] == 1


def test_a_snapshot_larger_than_any_one_value_loads(rhizo):
    small = {"RHIZO_MAX_BODY_BYTES": "1000"}
    values = dict.fromkeys("abc", "x" * 900)
    rhizo.call("blackboard.load", room="a", kv=values)
    rhizo("blackboard", "snapshot", "a", "saved")
    rhizo("blackboard", "load", "b", "saved", env=small)
    assert rhizo.call("blackboard.snapshot", room="b")["kv"] == values
