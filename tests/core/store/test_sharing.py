"""Two daemons, as on two hosts, with one server and one secret."""

import json
import secrets
import signal
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.bus.coordination.support import await_line, await_notice, in_background
from tests.conftest import CHOSEN_SERVER, assert_no_errors
from tests.support.host import Host, bodies, drain, kill, send, until
from tests.support.servers import RedisServer

RING_TIMEOUT = 30
"""Seconds within which a waiter must hear the doorbell: less than its periodic reread."""


@pytest.fixture(scope="module")
def daemons():
    with ExitStack() as cleanup:
        server = CHOSEN_SERVER or {"RHIZO_REDIS_URL": cleanup.enter_context(RedisServer()).url}
        hosts = [Host(RHIZO_SECRET="shared", RHIZO_HOSTNAME=n, **server) for n in ("desk", "gpu")]
        for host in hosts:
            cleanup.enter_context(host)("daemon", "start")
        yield hosts


@pytest.fixture
def two_hosts(daemons):
    prefix = f"t{secrets.token_hex(4)}:"
    with ExitStack() as cleanup:
        yield [
            cleanup.enter_context(Host(each.home.root, **each.env, RHIZO_PREFIX=prefix))
            for each in daemons
        ]
    for each in daemons:
        assert_no_errors(each.log)


def test_a_request_and_its_reply_cross_hosts(two_hosts):
    desk, gpu = two_hosts
    lead, trainer = desk.agent("lead"), gpu.agent("trainer")
    listening = in_background(trainer.call, "mail.receive")
    desk.await_row("trainer", listener="LISTENING", host="gpu")
    requesting = in_background(lead.call, "mail.request", to="trainer", subject="S", body="loss?")
    question = listening.result(RING_TIMEOUT)
    assert (question["from"], question["host"], question["body"]) == ("lead", "desk", "loss?")
    trainer.call("mail.confirm", id=question["id"])
    trainer.call("mail.reply", reply_to=question["id"], body="0.3")
    assert requesting.result(RING_TIMEOUT)["body"] == "0.3"
    assert desk.state_of(question["id"]) == "settled"


def test_an_agent_has_one_listener_among_all_hosts(two_hosts, refused):
    desk, gpu = two_hosts
    desk.agent("worker").call("mail.receive", timeout=0.01, stay=True)
    with refused("listener_active") as caught:
        gpu.client("worker").call("mail.receive")
    assert "another host" in caught.value.message


def test_a_lock_keeps_the_other_host_out_until_its_owner_dies(two_hosts):
    desk, gpu = two_hosts
    owner = desk.owner()
    first = desk.agent("ann", owner=owner).call("lock.acquire", name="db", ttl=600)
    waiting = in_background(gpu.agent("bob").call, "lock.acquire", name="db", wait=True)
    await_line(desk, "lock:db", 1)
    kill(owner.pid)
    assert waiting.result(RING_TIMEOUT)["fencing_token"] > first["fencing_token"]


def test_a_holder_hears_that_another_host_freed_its_lock(two_hosts):
    desk, gpu = two_hosts
    ann = desk.agent("ann")
    ann.call("lock.acquire", name="db", ttl=600)
    gpu.agent("bob").call("lock.release", name="db", force=True)
    assert "db" in await_notice(ann)


def test_each_task_goes_to_one_worker_on_either_host(two_hosts):
    def work(worker):
        done = []
        while (task := worker.call("queue.claim", queue="jobs", timeout=RING_TIMEOUT))[
            "body"
        ] != "stop":
            worker.call("queue.ack", queue="jobs", id=task["id"])
            done.append(int(task["body"]))
        return done

    working = [in_background(work, host.agent(f"w{n}")) for n, host in enumerate(two_hosts)]
    lead = two_hosts[0].agent("lead")
    for body in [*map(str, range(40)), "stop", "stop"]:
        lead.call("queue.add", queue="jobs", body=body)
    assert sorted(n for each in working for n in each.result(RING_TIMEOUT)) == list(range(40))


def test_there_is_one_leader_and_a_standby_takes_over(two_hosts):
    desk, gpu = two_hosts
    ann, bob = desk.agent("ann"), gpu.agent("bob")
    ann.call("leader.acquire", role="chief", lease=600)
    standby = in_background(bob.call, "leader.acquire", role="chief", wait=True)
    await_line(desk, "leader:chief", 1)
    assert gpu.call("leader.status", role="chief")["leader"] == "ann"
    ann.call("leader.resign", role="chief")
    standby.result(RING_TIMEOUT)
    assert desk.call("leader.status", role="chief")["leader"] == "bob"


def test_another_hosts_agent_is_judged_by_its_heartbeat_and_never_by_its_pid(two_hosts):
    desk, gpu = two_hosts
    owners = {"steady": desk.owner(), "brief": desk.owner()}
    steady = desk.agent("steady", owner=owners["steady"])
    steady.call("lock.acquire", name="db", ttl=600)
    brief = desk.agent("brief", owner=owners["brief"], settings={"heartbeat_ttl": 2})
    brief.call("lock.acquire", name="cache", ttl=600)
    daemon = psutil.Process(desk.status["pid"])
    daemon.send_signal(signal.SIGSTOP)
    try:
        kill(owners["steady"].pid)  # the other daemon could see this, since it runs here too
        gpu.await_row("brief", status="STALE")
        gpu.call("agent.sweep")
        assert gpu.row("steady")["status"] == "ACTIVE"
        assert sorted(lock["holder"] for lock in gpu.call("lock.list")) == ["brief", "steady"]
    finally:
        daemon.send_signal(signal.SIGCONT)
    gpu.await_row("brief", status="ACTIVE")
    until(lambda: [lock["holder"] for lock in gpu.call("lock.list")] == ["brief"])


def test_a_daemon_with_another_secret_is_told_so_and_destroys_nothing(two_hosts):
    desk, gpu = two_hosts
    worker = desk.agent("worker")
    send(worker, "worker", "kept")
    gpu.env["RHIZO_SECRET"] = "another"
    for command in (["drain", "worker"], ["sweep"]):
        assert "uses a different secret" in gpu(*command, code=1).err
    assert (bodies(drain(worker)), desk.call("quarantine.list")) == (["kept"], [])


def test_a_long_change_gets_its_turn_while_the_other_host_keeps_writing(two_hosts):
    desk, gpu = (host.agent(name) for host, name in zip(two_hosts, ("ana", "bob"), strict=True))
    needs = [desk.call("task.create", id=f"t{n}")["id"] for n in range(100)]
    gpu.call("task.claim", id="t0")
    creating = in_background(desk.call, "task.create", id="last", depends_on=needs)
    deadline = time.monotonic() + RING_TIMEOUT
    while not creating.done():
        assert time.monotonic() < deadline
        gpu.call("task.progress", id="t0", progress="still at it")
    assert creating.result()["state"] == "BLOCKED"
    assert gpu.call("task.get", id="t0")["progress"] == "still at it"


def test_the_turn_of_a_daemon_that_crashed_runs_out(two_hosts):
    desk, _ = two_hosts
    client, server = desk.agent("ana"), desk.redis()
    lapses_at = int(time.time() * 1000) + 300
    turn = {"request": "theirs", "lapses_at": lapses_at}
    server.hset(desk.key("sheet_turns"), "tasks", json.dumps([turn]))
    client.call("task.create", id="a")
    assert time.time() * 1000 >= lapses_at
    assert not server.exists(desk.key("sheet_turns"))
