"""A full inbox refuses ordinary mail, but accepts the daemon's notices and awaited replies."""

import pytest

from tests.support.host import drain, send, until


@pytest.fixture
def worker(rhizo, refused):
    rhizo.env["RHIZO_MAX_INBOX_MESSAGES"] = "2"
    worker = rhizo.agent("worker")
    for _ in range(2):
        send(worker, "worker")
    with refused("inbox_full"):
        send(worker, "worker")
    return worker


def test_the_loss_of_a_lock_is_reported_to_a_full_inbox(rhizo, worker):
    worker.call("lock.acquire", name="db")
    rhizo.agent("lead").call("lock.release", name="db", force=True)
    rhizo.await_row("worker", unread=3)
    assert "no longer hold" in drain(worker)[-1]["subject"]


def test_an_awaited_reply_arrives(rhizo, worker, refused):
    lead = rhizo.agent("lead")
    asking = rhizo.start("request", "lead", "S", "B", "--raw", "--agent-name", "worker")
    (question,) = until(lambda: drain(lead))
    lead.call("mail.reply", reply_to=question["id"], body="the answer")
    assert asking.finish().text == "the answer"
    with refused("inbox_full"):
        lead.call("mail.reply", reply_to=question["id"], body="nobody waits for this")
