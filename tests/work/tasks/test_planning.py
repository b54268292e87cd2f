from tests.bus.coordination.support import in_background


def test_next_takes_the_oldest_task_that_suits_a_script(rhizo, refused):
    ana, ben = rhizo.agent("ana", "dev"), rhizo.agent("ben")
    for name, target in [("bens", "ben"), ("devs", "@dev"), ("free", "")]:
        ana.call("task.create", id=name, target=target)
    ana.call("task.create", id="later", depends_on=["bens"])
    assert ana.call("task.next")["id"] == "devs"
    with refused("held"):
        ana.call("task.next")
    ana.call("task.yield", id="devs")
    assert rhizo("task", "next", "--worker", "ana", "--json").json["id"] == "free"
    ana.call("task.complete", id="free")
    assert "No task is ready" in rhizo("task", "next", "--worker", "ana", code=1).err

    waiting = in_background(ana.call, "task.next", wait=True)
    ben.call("task.complete", id=ben.call("task.next")["id"])
    assert waiting.result(60)["id"] == "later"


def test_wait_ends_with_completion_cancellation_or_its_timeout(rhizo, refused):
    ana = rhizo.agent("ana")
    assert ana.call("task.wait") == {"completed": []}
    for name in "abc":
        ana.call("task.create", id=name)
    one, whole = rhizo.start("task", "wait", "a"), rhizo.start("task", "wait")
    assert "waiting for a, b, c" in rhizo("task", "wait", "--timeout", "0.01", code=1).err
    with refused("unknown_task"):
        ana.call("task.wait", ids=["typo"])
    ana.call("task.complete", id="a")
    one.finish()
    ana.call("task.cancel", id="b")
    assert "Cancelled: b" in whole.finish(1).err
    ana.call("task.complete", id="c")

    ana.call("task.create", id="d")
    waiting = in_background(rhizo.client().call, "task.wait")
    ana.call("task.complete", id="d")
    assert waiting.result(60) == {"completed": ["a", "c", "d"]}, "b belongs to a finished board"


def test_edit_cancel_and_reopen_keep_dependencies_true(rhizo, refused):
    ana = rhizo.agent("ana")

    def state(name):
        return ana.call("task.get", id=name)["state"]

    ana.call("task.create", id="a")
    ana.call("task.create", id="b", depends_on=["a"], title="B", target="ben")
    with refused("bad_graph") as caught:
        ana.call("task.edit", id="a", depends_on=["b"])
    assert "a -> b -> a" in caught.value.message
    with refused("invalid_params"):
        ana.call("task.edit", id="a")

    ana.call("task.cancel", id="a")
    assert (state("a"), state("b")) == ("CANCELLED", "BLOCKED")
    for method in ("claim", "complete"):
        with refused("task_cancelled"):
            ana.call(f"task.{method}", id="a")
    ana.call("task.reopen", id="a")
    assert ana.call("task.complete", id="a")["unblocked"] == ["b"]
    ana.call("task.reopen", id="a")
    assert (state("a"), state("b")) == ("QUEUED", "BLOCKED")

    edited = rhizo("task", "edit", "b", "--depends-on", "", "--target", "", "--json").json
    assert (edited["state"], edited["target"], edited["title"]) == ("QUEUED", "", "B")
    assert ana.call("task.complete", id="a")["unblocked"] == []
