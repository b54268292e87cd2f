import os
import subprocess

import trio.testing

from rhizod.core.agents.process import Process
from tests.support.host import kill, until

BRIEF = {"RHIZO_HEARTBEAT_TTL": "2"}


def test_only_an_owner_or_a_wait_keeps_an_agent_alive(rhizo):
    rhizo.agent("owned", owner=rhizo.owner(), env=BRIEF)
    listener = rhizo.listen("waiting", env=BRIEF)
    rhizo.agent("neither", env=BRIEF)
    rhizo.await_row("neither", status="STALE")
    rhizo.await_row("owned", status="ACTIVE")
    rhizo.await_row("waiting", status="ACTIVE")
    listener.kill()
    rhizo.await_row("waiting", status="STALE")
    rhizo.await_row("owned", status="ACTIVE")


def test_a_surviving_helper_does_not_keep_a_dead_harness_alive(rhizo, refused):
    harness = rhizo.owner()
    env = {"CLAUDE_PID": str(harness.pid), "CLAUDE_CODE_SESSION_ID": rhizo.folder.name}
    helper = rhizo.client(env=env)
    helper.call("agent.open", agent="worker")
    kill(harness.pid)
    rhizo.await_row("worker", status="STALE", state="OFFLINE")
    with refused("owner_gone"):
        helper.call("mail.drain")
    assert "STALE (" in rhizo("who").out


def test_acting_under_a_name_does_not_take_it_from_its_owner_but_opening_does(rhizo):
    first, second, third = rhizo.owner(), rhizo.owner(), rhizo.owner()
    rhizo.agent("worker", owner=first)
    rhizo.client("worker", owner=second).call("mail.drain")
    kill(first.pid)
    rhizo.await_row("worker", status="STALE")
    rhizo.agent("worker", owner=second)
    rhizo.agent("worker", owner=third)
    rhizo.agent("witness", owner=second)
    kill(second.pid)
    rhizo.await_row("witness", status="STALE")
    assert rhizo.row("worker")["status"] == "ACTIVE"


def test_a_bad_owner_is_named(rhizo):
    assert "not a pid" in rhizo("open", "w", env={"RHIZO_OWNER_PID": "abc"}, code=2).err
    assert "has ended" in rhizo("open", "w", env={"RHIZO_OWNER_PID": "99999999"}, code=1).err


def test_events_tell_of_arrivals_mail_and_deaths(rhizo):
    events, owner = rhizo.client().events(), rhizo.owner()
    assert next(events)["kind"] == "subscribed"
    rhizo("open", "worker", owner=owner)
    rhizo("send", "worker", "S", "B", owner=owner)
    owner.kill()
    assert [next(events)["kind"] for _ in range(3)] == ["agent.opened", "mail.sent", "agent.died"]
    until(lambda: rhizo.redis().xtrim(rhizo.key("events"), 1, approximate=False))
    replayed = rhizo.client().events(after=0)
    assert [next(replayed).get("missed") for _ in range(3)] == [None, 2, None]


def test_a_reused_pid_is_not_the_owner():
    this = Process.find(os.getpid())
    assert this.is_alive
    assert not Process(pid=this.pid, started=this.started - 1).is_alive


async def test_death_is_noticed_without_pidfd(monkeypatch):
    def unsupported(pid):
        raise OSError

    monkeypatch.setattr(os, "pidfd_open", unsupported, raising=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        process = Process.find(child.pid)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(process.wait_for_exit)
            await trio.testing.wait_all_tasks_blocked()
            assert nursery.child_tasks
            child.kill()
        assert not process.is_alive
