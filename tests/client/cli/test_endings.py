"""Commands that are cut short, by their reader or by a signal."""

import os
import signal

import psutil
import pytest

from tests.support.host import send, until


@pytest.fixture
def unread():
    """A pipe whose reader has left."""
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


def test_a_reader_that_has_had_enough_is_no_error(rhizo, unread):
    assert rhizo("config", "show", stdout=unread).err == ""


def test_a_reader_that_has_left_does_not_turn_a_no_into_a_yes(rhizo, unread):
    rhizo.agent("worker")
    assert rhizo("check-inbox", "worker", stdout=unread, code=1).err == ""


def test_mail_and_tasks_that_nobody_read_still_wait(rhizo, unread):
    worker = rhizo.agent("worker")
    sent, task = send(worker, "worker"), worker.call("queue.add", queue="q", body="work")
    for command in (["listen", "worker"], ["claim", "q"]):
        assert "its reader has left" in rhizo(*command, stdout=unread, code=1).err
    assert [rhizo.state_of(each["id"]) for each in (sent, task)] == ["queued", "queued"]


def test_a_terminated_demo_leaves_nothing_behind(own):
    (scratch := own.folder / "tmp").mkdir()
    demo = own.start("demo", env={"TMPDIR": str(scratch)})
    until(lambda: b"request backend" in demo.stdout.readline(), "a command that waits")
    demo.terminate()
    demo.finish(128 + signal.SIGTERM)
    homes = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
    assert not [env for env in homes if env.get("RHIZO_HOME", "").startswith(str(scratch))]
    assert list(scratch.iterdir()) == []
