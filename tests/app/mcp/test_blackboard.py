from tests.app.mcp.support import Server


def test_a_model_gets_a_bounded_part_of_a_large_room_and_is_told(rhizo):
    entries = [f"{number} {'x' * 500}" for number in range(100)]
    kv = {"large": "y" * 100_000, "small": "yes"}
    rhizo.call("blackboard.load", room="r", kv=kv, lists={"log": entries})
    server = Server(rhizo)
    room = server("blackboard", room="r").json
    assert (room["kv"], room["left_out"]) == ({"small": "yes"}, ["large", "log"])
    value, log = (server("blackboard", "get", room="r", key=key) for key in ("large", "log"))
    assert "first 20000 of 100000 characters" in value.text
    assert log.json["value"][-1] == entries[-1]
    assert max(len(value.text), len(log.text)) < 21_000
