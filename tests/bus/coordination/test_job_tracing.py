"""Tracing a task in a queue as if it were mail."""


def test_trace_follows_a_task_through_its_queue(rhizo):
    worker = rhizo.agent("worker", env={"RHIZO_MAX_ATTEMPTS": "1"})
    for number in range(600):  # more than one slice
        worker.call("queue.add", queue="other", id=f"t{number}", body="filler")
    task = {"queue": "q", "id": worker.call("queue.add", queue="q", body="Build it")["id"]}
    assert "task from worker: Build it\nto queue:q: queued" in rhizo("trace", task["id"]).out

    worker.call("queue.claim", queue="q")
    assert rhizo.state_of(task["id"]) == "delivered"
    worker.call("queue.nack", task)
    assert "dead letter" in rhizo("trace", task["id"]).out
    worker.call("queue.retry", queue="q")
    worker.call("queue.claim", queue="q")
    worker.call("queue.ack", task)
    assert rhizo.state_of(task["id"]) == "settled"

    worker.call("queue.purge", queue="other", ids=["t7"])
    assert rhizo.state_of("t7") == "expired"
