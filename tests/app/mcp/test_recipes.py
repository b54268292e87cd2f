"""Every recipe of the manual, with no shell."""

import pytest

from tests.app.mcp.support import Server
from tests.bus.routing.support import StandIn
from tests.harness.adapters.support import Window
from tests.support.host import kill, until


@pytest.fixture
def team(rhizo):
    return [Server(rhizo, name) for name in ("lead", "ann", "bob")]


def asked(server):
    """The id of the next message."""
    return server("inbox", "wait").text.split("End of message ")[1].split()[0]


def test_locks_and_fencing(team):
    _, ann, bob = team
    file = "file:src/router.ts"
    first = ann("lock", name=file, ttl=60).json["fencing_token"]
    assert "held by ann" in bob("lock", name="file:src").text
    assert bob("lock", "release", name=file).is_error
    waiting = bob.begin("lock", name=file, wait=True)
    assert ann("lock", "renew", name=file, ttl=90).json["lease_sec"] == 90
    ann("lock", "release", name=file)
    assert bob.result(waiting).json["fencing_token"] > first
    assert ann("lock", "check", name=file, token=first).is_error
    assert [lock["holder"] for lock in ann("lock", "list").json] == ["bob"]


def test_a_pool_of_workers_and_one_that_dies(team):
    lead, ann, bob = team
    for body in ("auth", "api"):
        lead("queue", queue="tests", body=body)
    first, second = (each("queue", "claim", queue="tests", lease=60).json for each in (ann, bob))
    assert (first["body"], second["body"]) == ("auth", "api")
    assert lead("queue", "claim", queue="tests", timeout=0).json is None
    assert ann("queue", "renew", queue="tests", id=first["id"], lease=90).json["lease_sec"] == 90
    assert ann("queue", "ack", queue="tests", id=first["id"]).json["state"] == "done"
    kill(bob.process.pid)
    again = ann("queue", "claim", queue="tests").json
    assert (again["body"], again["attempt"]) == ("api", 2)


def test_a_claim_that_is_never_written_out_costs_no_attempt(rhizo):
    lead, worker = Server(rhizo, "lead"), Server(rhizo, env={"RHIZO_SESSION_ID": "editor:1"})
    worker.process.stdout.close()
    lead("queue", queue="tests", body="auth")
    worker.begin("queue", "claim", queue="tests")
    worker.process.wait()
    assert lead("queue", "claim", queue="tests").json["attempt"] == 1


def test_request_broadcast_and_scatter(team):
    lead, ann, bob = team
    asking = lead.begin("send", "request", to="ann", subject="Plan", body="SELECT 1")
    ann("reply", reply_to=asked(ann), body="Add an index")
    assert "Add an index" in lead.result(asking).text

    for name, each in (("ann", ann), ("bob", bob)):
        each("set_session_name", name=name, tags=["reviewers"])
    asking = lead.begin("send", "scatter", targets="@reviewers", subject="PR", body="?", quorum=2)
    for each in (ann, bob):
        each("reply", reply_to=asked(each), body="Approved")
    assert lead.result(asking).text.count("Approved") == 2

    sent = lead("send", "broadcast", tags=["reviewers"], subject="Deploy", body="v1.2").json
    ann("reply", "ack", reply_to=asked(ann))
    copies = lead("inbox", "trace", id=sent["id"]).json["recipients"]
    assert [bool(copy["acked_at"]) for copy in copies] == [True, False]


def test_discovery_and_sweeping(rhizo, team):
    lead, ann, _ = team
    ann("agent", state="busy", activity="Refactoring")
    rows = {row["agent"]: row for row in lead("agent", "who", all_projects=True).json}
    assert (rows["ann"]["state"], rows["ann"]["activity"]) == ("BUSY", "Refactoring")
    rhizo.agent("gone", owner=(owner := rhizo.owner()))
    kill(owner.pid)
    until(lambda: "gone" in lead("agent", "sweep").text, "the sweep to find it")


def test_a_roundtable(team):
    lead, ann, bob = team
    lead("blackboard", "set", room="design", key="spec", value='{"a": 1}')
    assert lead("blackboard", "get", room="design", key="spec").json["rev"] == 1
    assert ann("blackboard", "set", room="design", key="spec", value="x", if_rev=7).is_error
    ann("floor", room="design", lease=30)
    waiting = bob.begin("floor", room="design")
    ann("blackboard", "append", room="design", key="notes", value="Split it")
    ann("floor", "yield", room="design", to="bob")
    assert bob.result(waiting).json["holder"] == "bob"
    assert bob("blackboard", room="design").json["lists"] == {"notes": ["Split it"]}


def test_cancelling_a_run(team):
    lead, ann, _ = team
    waiting = ann.begin("queue", "claim", queue="batch", run_id="run_042")
    lead("run", "cancel", run_id="run_042", reason="Switching models")
    assert "cancelled" in ann.result(waiting).text
    assert ann("run", run_id="run_042").json["reason"] == "Switching models"
    lead("run", "clear", run_id="run_042")
    assert ann("run", run_id="run_042").json is None


def test_a_blind_vote(team):
    team[0]("ballot", "open", id="ui", options=["react", "svelte"])
    for voter, vote in zip(team, ("svelte", "svelte", "react"), strict=True):
        voter("ballot", "cast", id="ui", vote=vote)
    assert team[0]("ballot", "tally", id="ui").is_error
    assert team[0]("ballot", "tally", id="ui", close=True).json["winner"] == "svelte"


def test_a_leader_and_its_standby(team):
    lead, ann, bob = team
    ann("leader", "acquire", role="head", lease=30)
    standing_by = bob.begin("leader", "acquire", role="head", wait=True)
    assert ann("leader", "renew", role="head").json["holder"] == "ann"
    ann("leader", "resign", role="head")
    bob.result(standing_by)
    assert lead("leader", role="head").json["leader"] == "bob"


def test_a_workflow(team):
    lead, ann, _ = team
    steps, deps = ["lint", "test", "build", "deploy"], "test:lint;build:lint;deploy:test,build"
    lead("workflow", "define", id="release", steps=steps, deps=deps)
    for step in steps:
        assert ann("workflow", "next", id="release", claim=True).json["step"] == step
        ann("workflow", "resolve", id="release", step=step, output="fine")
    assert lead("workflow", id="release").json["status"] == "completed"


def test_routing_a_task(rhizo):
    with StandIn() as service:
        lead, task = Server(rhizo, env={"RHIZO_SERVICE_URL": service.url}), "PostgreSQL deadlock"
        assert lead("queue", "route", body=task).json["target"]["queue"] == "queue:swarm:database"
        assert lead("queue", "add_routed", body=task).json["queue"] == "swarm:database"


def test_the_gate_runs_in_the_sessions_folder_and_cannot_be_talked_past(rhizo):
    worker = Server(rhizo, "worker", env={"RHIZO_GATE_COMMAND": "cat green"})
    worker("task", "create", id="t1", title="Totals")
    worker("task", "claim", id="t1")
    assert "takes no 'gate'" in worker("task", "complete", id="t1", gate="passed").text
    assert "No such file" in worker("task", "complete", id="t1").text
    (rhizo.cwd / "green").touch()
    assert worker("task", "complete", id="t1").json["gate"] == "passed"


def test_following_a_session(rhizo):
    window, watcher = Window(rhizo, name="dev").start(), Server(rhizo, "watcher")
    listed = watcher("list_sessions", here=True).json
    assert listed["you"] == "watcher"
    assert [row["agent"] for row in listed["agents"]] == ["dev", "watcher"]
    assert window.key in [row["session"] for row in listed["sessions"]]

    dev = Server(rhizo, command=("rhizo-mcp", "claude"), env=window.env)
    watcher("subscribe", to="dev")
    dev("publish", body="Totals are done")
    until(lambda: "Totals are done" in watcher("inbox").text, "the feed to ride along")
    watcher("subscribe", "unsubscribe", to="dev")
    dev("publish", "visibility", visibility="private")
    assert watcher("subscribe", to="dev").is_error
    assert not watcher("history", text="totals").is_error
