"""The blackboard, the floor, ballots, leaders and workflows."""

import pytest

from tests.bus.coordination.support import await_line, await_notice, in_background, lapse
from tests.support.host import kill, until


class TestBlackboard:
    def test_racing_writers_lose_no_update(self, rhizo):
        def count_up(client):
            for _ in range(10):
                client.call("blackboard.append", room="r", key="log", entry="x")
                while True:
                    seen = client.call("blackboard.get", room="r", key="n")
                    new = {"value": str(int(seen["value"] or 0) + 1), "if_rev": seen["rev"]}
                    if not in_background(
                        client.call, "blackboard.set", new, room="r", key="n"
                    ).exception():
                        break

        for racer in [in_background(count_up, rhizo.client()) for _ in range(4)]:
            racer.result(60)
        room = rhizo.call("blackboard.snapshot", room="r")
        assert (room["kv"], len(room["lists"]["log"])) == ({"n": "40"}, 40)

    def test_a_snapshot_loads_again(self, rhizo):
        rhizo.call(
            "blackboard.load", room="a", kv={"A/b c": "é\n", "A": "1"}, lists={"l": ["1", "2"]}
        )
        rhizo.call("blackboard.load", room="b", kv={"kept": "yes"}, lists={"l": ["old"] * 3})
        rhizo("blackboard", "snapshot", "a", "saved")
        rhizo("blackboard", "load", "b", "saved")
        assert rhizo("blackboard", "get", "b", "l").json == ["1", "2"]
        rhizo.call("blackboard.delete", room="b", key="A")
        assert rhizo.call("blackboard.snapshot", room="b")["kv"] == {"A/b c": "é\n", "kept": "yes"}
        assert "not JSON" in rhizo("blackboard", "load", "b", "{oops", code=2).err
        assert (
            "revision 1" in rhizo("blackboard", "set", "b", "kept", "x", "--if-rev", 0, code=1).err
        )
        rhizo("blackboard", "clear", "b")
        assert rhizo("blackboard", "get", "b", "kept").out == ""

    def test_a_room_expires_and_a_moved_value_is_not_believed(self, rhizo, refused):
        client, server, cells = rhizo.client(), rhizo.redis(), rhizo.key("cells")
        client.call("blackboard.set", room="r", key="a", value="yes", ttl=0)
        client.call("blackboard.set", room="r", key="b", value="no", ttl=0)
        server.hset(cells, "board:r value/b/", server.hget(cells, "board:r value/a/"))
        with refused("forged_record"):
            client.call("blackboard.get", room="r", key="b")
        client.call("blackboard.set", room="r", key="c", value="brief", ttl=1)
        until(lambda: not client.call("blackboard.snapshot", room="r")["kv"])
        assert not server.exists(cells)


class TestFloor:
    def test_turns_are_fair_also_after_a_lapse(self, rhizo):
        ana, ben, cy = map(rhizo.agent, ["ana", "ben", "cy"])
        assert ana.call("floor.request", room="r", lease=30)["ttl"] == 30
        turns = []
        for number, client in enumerate([ben, cy], start=1):
            turns.append(in_background(client.call, "floor.request", room="r"))
            await_line(rhizo, "floor:r", number)
        assert ana.call("floor.status", room="r")["waiters"] == ["ben", "cy"]
        assert "held by ana" in rhizo("floor", "request", "r", "--wait", "0", code=1).err
        assert ana.call("floor.yield", room="r")["passed_to"] == "ben"
        assert ana.call("floor.status", room="r")["holder"] == "ben"
        turns[0].result(60)
        lapse(rhizo, "floor:r")
        assert turns[1].result(60)["holder"] == "cy"

    def test_it_can_be_passed_or_seized(self, rhizo, refused):
        ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
        ana.call("floor.request", room="r")
        with refused("not_holder"):
            ben.call("floor.yield", room="r", to="ben")
        ben.call("floor.yield", room="r", to="ben", force=True)
        assert "no longer hold the floor" in await_notice(ana)
        assert "passed you the floor" in await_notice(ben)
        assert ben.call("floor.request", room="r", wait=False)["holder"] == "ben"
        with refused("held"):
            ben.call("floor.request", room="r", wait=False)


class TestBallots:
    def test_it_is_sealed_until_the_last_voter(self, rhizo, refused):
        def cast(voter, vote):
            return rhizo.call("ballot.cast", id="b", agent=voter, vote=vote)

        rhizo.call("ballot.open", id="b", options=["Yes", "No"], voters=["ana", "Ben"])
        cast("ana", "no")
        assert cast("ana", "YES")["voted_count"] == 1
        for code, action in [
            ("ballot_sealed", lambda: rhizo.call("ballot.tally", id="b")),
            ("not_eligible", lambda: cast("cy", "yes")),
            ("invalid_vote", lambda: cast("ben", "maybe")),
            ("ballot_exists", lambda: rhizo.call("ballot.open", id="b", options=["x"])),
            ("unknown_ballot", lambda: rhizo.call("ballot.status", id="c")),
        ]:
            with refused(code):
                action()
        assert cast("ben", "yes")["status"] == "closed"
        with refused("ballot_closed"):
            cast("ben", "no")
        assert rhizo("ballot", "tally", "b", "--raw").text == "Yes"

    @pytest.mark.parametrize("votes", [[], ["a", "b"]])
    def test_a_tie_or_no_votes_names_no_winner(self, rhizo, votes):
        rhizo.call("ballot.open", id="b", options=["a", "b"])
        for vote in votes:
            rhizo.call("ballot.cast", id="b", agent=f"voter-{vote}", vote=vote)
        result = rhizo.call("ballot.tally", id="b", close=True)
        assert (result["winner"], result["total_votes"]) == (None, len(votes))


def test_a_standby_takes_over_from_a_dead_leader(rhizo, refused):
    terminal = rhizo.owner()
    rhizo.agent("ana", owner=terminal).call("leader.acquire", role="boss", lease=3600)
    assert rhizo("leader", "acquire", "boss", code=1).err.startswith("HELD:ana\n")
    standby = rhizo.start("leader", "acquire", "boss", "--wait", "--agent", "ben")
    await_line(rhizo, "leader:boss", 1)
    kill(terminal.pid)
    assert standby.finish().text == "ELECTED"
    assert rhizo.call("leader.status", role="boss")["leader"] == "ben"
    with refused("not_holder"):
        rhizo.client("cy").call("leader.resign", role="boss")
    for _ in range(2):
        assert rhizo.client("ben").call("leader.resign", role="boss")["status"] == "vacant"


class TestWorkflows:
    @pytest.fixture
    def ana(self, rhizo):
        rhizo.call("workflow.define", id="w", steps=["a", "b", "c"], deps="c: a, b;")
        return rhizo.agent("ana")

    def test_each_ready_step_goes_to_one_worker(self, rhizo, ana, refused):
        workers = [rhizo.agent(f"w{number}") for number in range(4)]
        claims = [in_background(w.call, "workflow.next", id="w", claim=True) for w in workers]
        holder = {claim.result(60)["step"]: w for claim, w in zip(claims, workers, strict=True)}
        assert sorted(str(claim.result()["step"]) for claim in claims) == ["None", "None", "a", "b"]
        for code, step in [("not_holder", "a"), ("step_blocked", "c"), ("unknown_step", "d")]:
            with refused(code):
                ana.call("workflow.resolve", id="w", step=step)
        assert holder["a"].call("workflow.resolve", id="w", step="a", output="ok")["unlocked"] == []
        lapse(rhizo, "step:w/b")
        assert rhizo("workflow", "next", "w", "--claim", "--raw", "--agent-name", "ana").text == "b"
        assert ana.call("workflow.resolve", id="w", step="b")["unlocked"] == ["c"]
        assert ana.call("workflow.status", id="w")["steps"]["a"]["output"] == "ok"

    def test_a_step_keeps_its_case_and_may_be_in_any_script(self, rhizo):
        rhizo("workflow", "dag", "w", "--steps", "Größe,Build", "--deps", "Build:Größe")
        ana = rhizo.agent("ana")
        assert ana.call("workflow.next", id="w", claim=True)["lease"]["item"] == "Größe"
        assert ana.call("workflow.resolve", id="w", step="Größe")["unlocked"] == ["Build"]

    def test_a_failed_workflow_stays_failed(self, ana, refused):
        with refused("unknown_step"):
            ana.call("workflow.fail", id="w", step="typo")
        ana.call("workflow.fail", id="w", step="a", reason="broken")
        assert ana.call("workflow.resolve", id="w", step="b")["status"] == "failed"
        with refused("step_ended"):
            ana.call("workflow.resolve", id="w", step="a")
        assert [(f["status"], f["ready"]) for f in ana.call("workflow.list")] == [("failed", [])]

    @pytest.mark.parametrize("deps", ["b", "b:", ":a", "b:a:a", "b:a,", "b:x", "a:a", "a:b;b:a"])
    def test_a_bad_graph_defines_nothing(self, rhizo, refused, deps):
        with refused("bad_graph"):
            rhizo.call("workflow.define", id="w", steps=["a", "b"], deps=deps)
        assert not rhizo.call("workflow.list")
