"""Nothing that a gate starts outlives it."""

from tests.support.host import has_ended
from tests.work.landing.support import Shop


def test_a_server_that_a_gate_detached_has_ended_before_the_verdict(rhizo):
    pid = rhizo.folder / "pid"
    server = f"env -i setsid sh -c 'echo $$ > {pid}; exec sleep 600'"
    shop = Shop(rhizo, gate_command=f"{server} & until [ -s {pid} ]; do sleep 0.01; done")
    assert shop.author("ann").land({"a": "changed\n"})["state"] == "landed"
    assert has_ended(int(pid.read_text()))
