"""A record that was altered in Redis never passes for one that is absent."""

import pytest

from tests.app.mcp.support import Server


def alter(host, prefix):
    """Change one character of the first stored record whose name begins with `prefix`."""
    server, key = host.redis(), host.key("cells")
    name = min(name for name in server.hkeys(key) if name.startswith(prefix))
    stored = server.hget(key, name)
    server.hset(key, name, stored[:-9] + ("B" if stored[-9] == "A" else "A") + stored[-8:])


@pytest.mark.parametrize("encrypt", ["true", "false"])
@pytest.mark.parametrize(
    ("write", "record"), [("set", "value"), ("set", "counts"), ("append", "list")]
)
def test_an_altered_blackboard_key_is_an_error_until_it_is_deleted(rhizo, encrypt, write, record):
    env = {"RHIZO_ENCRYPT": encrypt}
    for text in ("first", "second"):
        rhizo("blackboard", write, "r", "my key", text, env=env)
    is_readable = "second" in "".join(rhizo.redis().hvals(rhizo.key("cells")))
    assert is_readable == (encrypt == "false")
    alter(rhizo, f"board:r {record}/")
    ran = rhizo("blackboard", "get", "r", "my key", env=env, code=1)
    assert ran.out == ""
    assert "failed verification" in ran.err
    assert "rhizoctl blackboard delete r 'my key'" in ran.err
    rhizo("blackboard", "delete", "r", "my key", env=env)
    assert rhizo("blackboard", "get", "r", "my key", env=env).out == ""


def test_a_model_gets_the_error_too(rhizo):
    rhizo.call("blackboard.set", room="r", key="k", value="yes")
    alter(rhizo, "board:r value/")
    said = Server(rhizo)("blackboard", "get", room="r", key="k")
    assert said.is_error
    assert "failed verification" in said.text


def test_a_write_that_depends_on_altered_counts_overwrites_nothing(rhizo, refused):
    rhizo.call("blackboard.load", room="r", kv={"k": "kept"}, lists={"log": ["kept"]})
    alter(rhizo, "board:r counts/k/")
    alter(rhizo, "board:r counts/log/")
    with refused("forged_record"):
        rhizo.call("blackboard.set", room="r", key="k", value="new", if_rev=0)
    with refused("forged_record"):
        rhizo.call("blackboard.append", room="r", key="log", entry="new")
    room = rhizo.call("blackboard.snapshot", room="r")
    assert (room["kv"], room["lists"]) == ({"k": "kept"}, {"log": ["kept"]})


def test_an_altered_ballot_is_neither_unknown_nor_opened_afresh(rhizo, refused):
    rhizo.call("ballot.open", id="b", options=["yes", "no"])
    alter(rhizo, "ballot:b paper/")
    for method, params in [
        ("status", {}),
        ("cast", {"vote": "yes", "agent": "ana"}),
        ("tally", {"close": True}),
        ("open", {"options": ["yes"]}),
    ]:
        with refused("forged_record"):
            rhizo.call(f"ballot.{method}", id="b", **params)


def test_an_altered_vote_stops_the_tally_until_it_is_cast_again(rhizo, refused):
    rhizo.call("ballot.open", id="b", options=["yes", "no"])
    for voter, vote in [("ana", "no"), ("ben", "yes")]:
        rhizo.call("ballot.cast", id="b", agent=voter, vote=vote)
    alter(rhizo, "ballot:b votes-")
    with refused("forged_record"):
        rhizo.call("ballot.tally", id="b", close=True)
    rhizo.call("ballot.cast", id="b", agent="ana", vote="no")
    assert rhizo.call("ballot.tally", id="b", close=True)["tally"] == {"yes": 1, "no": 1}


def test_an_altered_workflow_is_neither_unknown_nor_defined_afresh(rhizo, refused):
    ana = rhizo.agent("ana")
    for name in ("w", "intact"):
        ana.call("workflow.define", id=name, steps=["a"])
    alter(rhizo, "flow:w plan/")
    for method, params in [
        ("status", {}),
        ("next", {}),
        ("next", {"claim": True}),
        ("resolve", {"step": "a"}),
        ("define", {"steps": ["a"]}),
    ]:
        with refused("forged_record"):
            ana.call(f"workflow.{method}", params, id="w")
    listed = rhizo("workflow", "list")
    assert "intact" in listed.out
    assert "failed verification in 'flow:w'" in listed.err


def test_an_altered_cancellation_stands_until_it_is_cleared(rhizo, refused):
    ana = rhizo.agent("ana")
    rhizo("cancel", "r", "--reason", "some words")
    alter(rhizo, "run:r token/")
    checked = rhizo("cancel", "check", "r", "--exit-code")
    assert "failed verification" in checked.err
    assert "some words" not in checked.out
    with refused("run_cancelled"):
        ana.call("lock.acquire", name="db", run_id="r")
    rhizo("cancel", "clear", "r")
    assert ana.call("lock.acquire", name="db", run_id="r")["holder"] == "ana"
