"""A fault run must not end its clients while a job is unfinished."""

import json

from tests.faults.history import Recorder
from tests.faults.world import outstanding


def test_a_job_whose_claim_has_lapsed_is_outstanding_until_it_is_done(rhizo, tmp_path):
    call = Recorder(rhizo.agent("c0"), tmp_path / "c0.1.jsonl")
    job = call("queue.add", queue="q", body="1 1")["id"]
    resource = call("queue.claim", queue="q", lease=3600)["resource"]

    # The claim lapses while the reaper sleeps, as after a jump of the clock.
    server, leases = rhizo.redis(), rhizo.key("leases")
    lapsed = json.loads(server.hget(leases, resource)) | {"expires_at": 1}
    server.hset(leases, resource, json.dumps(lapsed))
    assert outstanding(tmp_path) == [f"task {job} was accepted and never finished"]
    assert call("queue.show", queue="q")["claimed"] == 1

    server.zadd(rhizo.key("lease_due"), {resource: 1})
    call("lock.acquire", name="wakes-the-reaper", ttl=1)
    again = call("queue.claim", queue="q", timeout=60)
    call("queue.ack", queue="q", id=again["id"], token=again["fencing_token"])
    assert not outstanding(tmp_path)
