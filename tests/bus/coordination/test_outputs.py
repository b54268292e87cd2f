"""Waiting for a queued task, and getting its worker's output."""

import pytest

from tests.bus.coordination.support import in_background


@pytest.mark.slow
def test_enqueue_wait_prints_what_the_command_wrote_and_passes_on_its_success(rhizo):
    limited = {"RHIZO_MAX_BODY_BYTES": "300"}
    worker = rhizo.start("claim", "q", "--loop", "--raw", "--", "sh", env=limited)

    def run(script, code):
        return rhizo("enqueue", "q", "job", script, "--wait", code=code, env=limited)

    assert run(r"printf 'caf\303\251 <b>'; echo aside >&2", 0).out == "café <b>"
    assert worker.stdout.read(9).decode() == "café <b>"
    failed = run("echo red; exit 7", 1)
    assert failed.out == "red\n"
    assert "exit code 7" in failed.err
    flood = run("yes | head -c 1000", 1)
    assert (len(flood.out), "was cut" in flood.err) == (300, True)


def test_a_wait_ends_however_its_task_does(rhizo, refused):
    ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
    acked, purged = (ana.call("queue.add", queue="q", body="x", awaited=True)["id"] for _ in "ab")
    with refused("timed_out"):
        ana.call("queue.wait", queue="q", id=acked, timeout=0.01)
    with refused("not_held"):
        ben.call("queue.report", queue="q", id=acked, output="x", exit_code=0, attempt=1)

    waiting = in_background(ana.call, "queue.wait", queue="q", id=acked)
    ben.call("queue.claim", queue="q")
    ben.call("queue.report", queue="q", id=acked, output="stale", exit_code=1, attempt=1)
    ben.call("queue.nack", queue="q", id=acked)
    assert ben.call("queue.claim", queue="q")["id"] == purged
    ben.call("queue.nack", queue="q", id=purged)
    ben.call("queue.ack", queue="q", id=ben.call("queue.claim", queue="q")["id"])
    assert waiting.result(60).items() >= {"state": "done", "output": "", "exit_code": None}.items()

    ben.call("queue.purge", queue="q")
    with refused("task_gone"):
        ana.call("queue.wait", queue="q", id=purged)
