"""A request id belongs to one caller and one method."""

from tests.support.host import bodies, drain, send


def test_two_callers_may_choose_the_same_id(rhizo):
    ana, bob = rhizo.agent("ana"), rhizo.agent("bob")
    for client, name in ((ana, "a"), (bob, "b")):
        assert client.call("task.create", id=name, request_id="1")["id"] == name
    for name in ("ana", "bob"):
        ana.call("lock.acquire", name=name, agent=name, request_id="1")
    for name in ("ana", "bob"):
        assert ana.call("lock.release", name=name, agent=name, request_id="1")["holder"] == name


def test_callers_without_a_name_are_told_apart(rhizo):
    callers = [rhizo.client(owner=rhizo.owner()) for _ in range(2)]
    callers += [rhizo.client(session_id=f"claude:{each}") for each in "ab"]
    for count, caller in enumerate(callers, start=1):
        added = caller.call("blackboard.append", room="r", key="k", entry="x", request_id="1")
        assert added["length"] == count


def test_one_caller_may_use_an_id_for_several_methods(rhizo):
    ana, bob = rhizo.agent("ana"), rhizo.agent("bob")
    ana.call("task.create", id="a", request_id="1")
    assert ana.call("task.claim", id="a", request_id="1")["state"] == "IN_PROGRESS"
    send(ana, "bob", "sent", request_id="1")
    ana.call("mail.broadcast", subject="s", body="broadcast", request_id="1")
    ana.call("mail.announce", event="merged", detail="x", request_id="1" * 128)
    assert bodies(drain(bob)) == ["sent", "broadcast", "merged: x"]


def test_a_retry_happens_once_over_a_new_connection_and_after_a_restart(own):
    def append():
        with own.client("ana") as ana:
            return ana.call("blackboard.append", room="r", key="k", entry="x", request_id="1")

    lengths = [append()["length"], append()["length"]]
    own("daemon", "restart")
    assert [*lengths, append()["length"]] == [1, 1, 1]
