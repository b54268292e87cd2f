"""Replies to Rhizo's messages about a task, and reports that later events overtake."""

import re

import pytest

from rhizoctl.client import RhizoError
from tests.support.attention import await_item
from tests.support.host import drain, send, until
from tests.work.landing.support import Shop
from tests.work.tasks.support import Worker, task_when


def id_in(told):
    return re.search(r"End of message (task_\w+)", told)[1]


def history_of(client, task_id):
    return [(e["agent"], e["text"]) for e in client.call("task.get", id=task_id)["history"]]


def test_a_late_reply_to_an_assignment_reaches_the_creator_and_the_history(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana")
    lead.call("task.create", id="a", target="ana")
    assignment = id_in(ana.takes("a"))
    ana.call("task.complete", id="a")
    ana.rests()
    lead.call("task.create", id="b", target="ana")
    ana.takes("b")
    for _ in range(2):
        ana.call("mail.reply", reply_to=assignment, body="It was a typo", id="once")
    (reply,) = [each for each in drain(lead) if each["type"] == "reply"]
    assert (reply["from"], reply["subject"]) == ("ana", "Re: Task a")
    assert history_of(lead, "a").count(("ana", "To lead: It was a typo")) == 1
    assert "typo" not in str(history_of(lead, "b"))


def test_a_reply_about_the_persons_task_is_shown_to_them(rhizo):
    ana = Worker(rhizo, "ana")
    rhizo("task", "create", "a", "--target", "ana")
    receipt = ana.call("mail.reply", reply_to=id_in(ana.takes("a")), body="Nothing to change")
    assert receipt["recipient"] == "human"
    assert await_item(rhizo, "mail", "Nothing to change")["agent"] == "ana"


def test_a_notice_invites_no_reply(rhizo):
    ana = Worker(rhizo, "ana")
    ana.call("lock.acquire", name="db")
    rhizo.call("lock.release", name="db", force=True)
    told = until(lambda: "no longer hold" in (text := ana("PostToolUse-Bash").text) and text)
    assert "needs an answer" not in told
    with pytest.raises(RhizoError, match="take no reply"):
        ana.call("mail.reply", reply_to=re.search(r"note_\w+", told)[0], body="Why?")


def test_a_report_goes_when_its_question_is_answered(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana")
    lead.call("task.create", id="a", target="ana")
    ana.takes("a")
    ana.call("task.progress", id="a", progress="Waiting for lead")
    ana.call("mail.send", to="lead", subject="Which?", body="A or B")
    ana.rests()
    task_when(lead, "a", progress="Waiting for lead")
    send(lead, "ana", "B")
    ana.answer_bell()
    task_when(lead, "a", progress="")
    assert ("ana", "Waiting for lead") in history_of(lead, "a")


def test_a_report_goes_when_the_person_answers_in_the_window(rhizo):
    ana = Worker(rhizo, "ana")
    rhizo.call("task.create", id="a", target="ana")
    ana.takes("a")
    ana.call("mail.send", to="human", subject="Which?", body="A or B")
    ana.call("task.progress", id="a", progress="Waiting for the user")
    ana.rests()
    ana("UserPromptSubmit", prompt="B")
    task_when(rhizo, "a", progress="")


def test_a_report_goes_when_the_work_is_submitted_or_the_task_changes(rhizo):
    ana = Shop(rhizo).author("ana")
    ana.call("task.create", id="a")
    ana.call("task.claim", id="a")
    for overtake in (
        lambda: ana.call("task.edit", id="a", spec="Something else"),
        lambda: ana.submit({"c": "c"}, task="a", reviewer="human"),
        lambda: ana.call("task.cancel", id="a"),
    ):
        assert ana.call("task.progress", id="a", progress="Waiting")["progress"] == "Waiting"
        overtake()
        assert ana.call("task.get", id="a")["progress"] == ""
