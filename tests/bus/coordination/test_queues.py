"""Work queues: claims, retries, dead letters, and commands that act as workers."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.bus.coordination.support import await_lease, await_notice, in_background, lapse
from tests.support.host import bodies, drain, has_ended, kill, until

RACER = """
import sys
from rhizoctl.client import connect
with connect(agent=sys.argv[1]) as worker:
    while task := worker.call("queue.claim", queue="q", wait=False):
        print(task["body"], task["attempt"])
        worker.call("queue.ack", queue="q", id=task["id"], token=task["fencing_token"])
"""


@pytest.fixture
def lead(rhizo):
    return rhizo.agent("lead")


def add(client, body="work", **params):
    return client.call("queue.add", queue="q", body=body, **params)["id"]


def claim(client, queue="q", **params):
    return client.call("queue.claim", queue=queue, **params)


def counts(host):
    shown = host.call("queue.show", queue="q")
    return shown["depth"], shown["claimed"], shown["dead"]


def test_eight_workers_claim_each_of_200_tasks_once(rhizo, lead):
    for number in range(200):
        add(lead, str(number))
    racers = [rhizo.spawn(sys.executable, "-c", RACER, f"w{number}") for number in range(8)]
    taken = [line for racer in racers for line in racer.finish().out.splitlines()]
    assert sorted(taken) == sorted(f"{number} 1" for number in range(200))
    assert counts(rhizo) == (0, 0, 0)


def test_a_claim_waits_and_carries_its_token(rhizo, lead):
    waiting = rhizo.start("claim", "queue:Q", "--agent-name", "worker")
    rhizo.await_row("worker", status="ACTIVE")
    sent = rhizo("enqueue", "q", "First line\nand more", "--lease", "77").text
    task = waiting.finish().json
    assert (task["id"], task["subject"], task["attempt"]) == (sent, "First line", 1)
    assert (task["lease_sec"], type(task["fencing_token"])) == (77, int)
    assert "claimed by worker" in rhizo("queue", "show", "q").out
    assert rhizo("claim", "q", "--timeout", "0.1").out == ""


def test_a_dead_workers_task_moves_on(rhizo, lead, refused):
    task_id, terminal = add(lead), rhizo.owner()
    first = claim(rhizo.agent("doomed", owner=terminal), lease=3600)
    kill(terminal.pid)
    second = claim(rhizo.agent("successor"))
    assert (second["id"], second["attempt"], second["redelivered"]) == (task_id, 2, True)
    assert "is queued again. On attempt 1, doomed died" in await_notice(lead)
    with refused("not_holder"):
        rhizo.call("queue.ack", queue="q", id=task_id, token=first["fencing_token"])


def test_the_daemon_reaps_unasked_and_the_late_ack_is_refused(rhizo, lead, refused):
    task_id, worker = add(lead), rhizo.agent("worker")
    claim(worker, lease=1)
    assert "let the lease run out" in await_notice(lead)
    assert f"no longer hold task '{task_id}'" in await_notice(worker)
    with refused("not_held"):
        worker.call("queue.ack", queue="q", id=task_id)
    assert counts(rhizo) == (1, 0, 0)


def test_three_attempts_make_a_dead_letter(rhizo, lead):
    task_id, worker = add(lead), rhizo.agent("worker")

    def fail():
        return worker.call("queue.nack", queue="q", id=claim(worker)["id"])["state"]

    assert [fail() for _ in range(3)] == ["queued", "queued", "dead"]
    assert f"queue retry q {task_id}" in await_notice(lead)
    assert rhizo("queue", "list").out.split()[4:] == ["q", "0", "0", "1"]
    assert rhizo("queue", "retry", "q").text == "Retried 1."
    assert [fail() for _ in range(3)] == ["queued", "queued", "dead"]
    assert rhizo("work", "dlq:q").json["id"] == task_id
    assert counts(rhizo) == (0, 0, 0)


def test_purging_is_all_or_nothing(rhizo, lead, refused):
    first, _ = add(lead), add(lead)
    with refused("unknown_task"):
        lead.call("queue.purge", queue="q", ids=[first, "nope"])
    assert lead.call("queue.purge", queue="q", ids=[first]) == 1
    assert rhizo("queue", "purge", "q").text == "Purged 1."
    assert not lead.call("queue.list")


def test_limits_repeats_and_expiry(rhizo, refused):
    lead = rhizo.agent("lead", settings={"max_queue_tasks": 1, "message_ttl": 1})
    add(lead, id="one")
    assert lead.call("queue.add", queue="q", body="again", id="one")["duplicate"]
    with refused("queue_full"):
        add(lead)
    with refused("invalid_name"):
        lead.call("queue.add", queue="dlq:q", body="x")
    server = rhizo.redis()
    state = json.loads(server.hget(rhizo.key("job_state"), "q one")) | {"expires_at": 1}
    server.hset(rhizo.key("job_state"), "q one", json.dumps(state))
    assert claim(rhizo.agent("worker"), wait=False) is None
    assert "expired undone" in await_notice(lead)


def test_work_loses_nothing_if_its_output_fails(rhizo, lead):
    first, _ = add(lead), add(lead)
    with Path(os.devnull).open("rb") as unwritable:
        assert "Cannot write" in rhizo("work", "q", stdout=unwritable, code=1).err
    task = rhizo("work", "q").json
    assert (task["id"], task["attempt"]) == (first, 1)


@pytest.mark.parametrize(
    "line",
    [
        "work q -- true",
        "work q inf",
        "leader acquire boss -- true",
        "floor request room -- true",
        "lock db --wait=nan",
        "cancel r1 --exit-code",
        "blackboard load room missing.json",
    ],
)
def test_a_misread_command_line_takes_and_stops_nothing(rhizo, lead, line):
    add(lead)
    assert "Parse error" not in rhizo(*line.split(), code=2).err
    assert not lead.call("lease.list")
    assert claim(lead, run_id="r1", wait=False)


def test_a_reply_finds_the_submitter_of_a_claimed_task(rhizo, lead):
    task_id, worker = add(lead, subject="Build"), rhizo.agent("worker")
    claim(worker)
    worker.call("mail.reply", reply_to=task_id, body="built")
    assert [(m["subject"], m["body"]) for m in drain(lead)] == [("Re: Build", "built")]


def test_forged_and_replayed_tasks_are_quarantined(rhizo, lead):
    server, jobs, worker = rhizo.redis(), rhizo.key("jobs"), rhizo.agent("worker")
    forged, done = add(lead, "honest"), add(lead, "second")
    server.hset(jobs, f"q {forged}", server.hget(jobs, f"q {forged}").replace("honest", "evil"))
    member = server.zrange(rhizo.key("job_lines"), 1, 1)[0]
    assert claim(worker)["id"] == done
    worker.call("queue.ack", queue="q", id=done)
    server.zadd(rhizo.key("job_lines"), {member: 0})
    assert claim(worker, wait=False) is None
    held = lead.call("quarantine.list")
    assert [each["reason"] for each in held] == ["signature", "replay"]

    key, number = rhizo.key("kept_quarantine"), held[0]["number"]
    server.hset(key, number, server.hget(key, number).replace("evil", "honest"))
    assert lead.call("quarantine.retry")["returned"] == [number]
    assert claim(worker)["body"] == "honest"


def test_a_command_is_a_whole_worker(rhizo, lead):
    for body in ("good", "bad", "fine"):
        add(lead, body)
    script = 'body=$(jq -r .body); echo "$body"; [ "$body" != bad ]'
    ran = rhizo("claim", "q", "--loop", "--timeout", "0.2", "--", "sh", "-c", script)
    assert ran.out.split() == ["good", "bad", "fine", "bad", "bad"]
    assert bodies(rhizo.call("queue.show", queue="q")["dead_letters"]) == ["bad"]


def test_a_looping_worker_outlasts_an_outage(own):
    lead = own.agent("lead")
    add(lead, "first")
    script = 'echo "$(cat)"; until [ -e go ]; do sleep 0.05; done'
    worker = own.start("claim", "q", "--loop", "--raw", "--", "sh", "-c", script)
    assert worker.stdout.readline() == b"first\n"
    server = own.status["store"]["pid"]
    os.kill(server, signal.SIGSTOP)
    try:
        (own.cwd / "go").touch()
        assert b"Waiting for it" in worker.stderr.readline()
    finally:
        os.kill(server, signal.SIGCONT)
    add(lead, "second")
    assert worker.stdout.readline() == b"second\n"
    until(lambda: not lead.call("queue.list"))
    worker.terminate()
    assert "does not hold" not in worker.finish(None).err


def test_a_missing_program_costs_no_attempt(rhizo, lead):
    add(lead)
    rhizo("claim", "q", "--loop", "--", "no-such-program", code=127)
    assert claim(lead)["attempt"] == 1


def test_a_command_is_stopped_when_its_claim_is_lost(rhizo, lead):
    task_id = add(lead)
    running = rhizo.start("claim", "q", "--", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(running.stdout.readline())
    lapse(rhizo, f"job:q/{task_id}")
    assert "was lost" in running.finish(1).err
    assert has_ended(pid)


def test_cancelling_releases_waiters_stops_commands_and_interrupts_holders(rhizo, lead, refused):
    holder = rhizo.agent("holder")
    add(lead)
    claim(holder, run_id="r1")
    task_id = add(lead)
    running = rhizo.start("claim", "q", "--run-id", "r1", "--", "sleep", "600")
    await_lease(rhizo, f"job:q/{task_id}")
    blocked = rhizo.start("work", "empty", "--run-id", "r1", "--agent-name", "idle")
    waiting = in_background(claim, rhizo.agent("api"), "empty", run_id="r1")
    rhizo.await_row("idle", status="ACTIVE")

    lead.call("run.cancel", run_id="r1", reason="wrong branch")
    ended = blocked.finish()
    assert (ended.out, "wrong branch" in ended.err) == ("", True)
    with refused("run_cancelled"):
        waiting.result(60)
    running.finish()
    (notice,) = until(lambda: drain(holder))
    assert (notice["urgency"], "wrong branch" in notice["body"]) == ("immediate", True)
    with refused("run_cancelled"):
        claim(lead, run_id="r1")
    lead.call("run.clear", run_id="r1")
    assert claim(lead, run_id="r1")["attempt"] == 1, "the stopped task was neither lost nor counted"


def test_encryption_leaves_no_text_in_redis(rhizo):
    lead = rhizo.agent("lead", settings={"encrypt": True})
    add(lead, "hush", subject="hush")
    lead.call("lock.acquire", name="db", reason="hush")
    lead.call("blackboard.set", room="r", key="k", value="hush")
    lead.call("task.create", id="t", title="hush")
    lead.call("run.cancel", run_id="r", reason="hush")
    server = rhizo.redis()
    for key in server.scan_iter(f"{rhizo.key('')}*", 5000):
        read = {"hash": server.hgetall, "string": server.get}.get(server.type(key), str)
        assert "hush" not in str(read(key)), key
