"""Requests, scatters and channels."""

import pytest

from tests.support.host import bodies, drain, until

QUESTION = ["--from", "lead", "--subject", "Q", "--body", "question"]


@pytest.mark.parametrize(
    "route", [("--reply-to", "id"), ("--reply-to", "reply_to"), ("--to", "reply_to")]
)
def test_a_reply_goes_to_the_request_and_not_to_the_askers_listener(rhizo, route):
    expert, listener = rhizo.agent("expert"), rhizo.listen("lead")
    asking = rhizo.start("request", "--to", "expert", *QUESTION, "--raw")
    asked = expert.call("mail.receive")
    assert asked["reply_to"] == f"reply:{asked['id']}"
    rhizo("reply", "--from", "expert", route[0], asked[route[1]], "--body", "answer")
    assert asking.finish().out == "answer\n"
    rhizo("send", "lead", "S", "for the listener")
    assert listener.finish().json["body"] == "for the listener"


def test_a_request_times_out_and_its_late_reply_is_ordinary_mail(rhizo):
    expert = rhizo.agent("expert")
    ran = rhizo("--timeout", "0.1", "request", "--to", "expert", *QUESTION, code=1)
    assert "Request timed out waiting for reply from expert" in ran.err
    expert.call("mail.reply", reply_to=drain(expert)[0]["id"], body="late")
    assert rhizo("listen", "lead").json["body"] == "late"


def test_a_scatter_counts_one_reply_from_each_until_its_quorum(rhizo):
    a, b, c = (rhizo.agent(name, "reviewers") for name in "abc")
    asking = rhizo.start("scatter", "--targets", "@reviewers", *QUESTION, "--quorum", "2")
    asked = a.call("mail.receive")
    a.call("mail.reply", reply_to=asked["id"], body="a1")
    a.call("mail.reply", reply_to=asked["reply_to"], body="a2")
    until(lambda: drain(b))
    b.call("mail.reply", to="lead", body="b1")  # with no id, the recent scatter is meant
    assert bodies(asking.finish().json) == ["a1", "b1"]
    assert bodies(drain(rhizo.client("lead"))) == ["a2"]
    assert len(drain(c)) == 1


def test_a_scatter_that_falls_short_warns_and_succeeds(rhizo):
    rhizo.agent("silent")
    ran = rhizo("scatter", "--targets", "silent", *QUESTION, "--timeout", "0.1")
    assert (ran.json, "Only 0 of 1" in ran.err) == ([], True)
    assert rhizo("scatter", "--targets", "@nobody", *QUESTION).json == []


def test_a_scatter_with_a_misspelt_target_sends_nothing(rhizo):
    known = rhizo.agent("known")
    rhizo("scatter", "--targets", "known,unknown", *QUESTION, code=1)
    assert drain(known) == []


def test_pub_reaches_only_present_subscribers(rhizo):
    assert rhizo("pub", "builds", "too early").text == "0"
    subscribers = [rhizo.start("sub", "#Builds") for _ in range(2)]
    until(lambda: rhizo.redis().hlen(rhizo.key("subscribers")) == 2)
    assert rhizo("pub", "builds", "green").text == "2"
    assert [each.finish().out for each in subscribers] == ["green\n"] * 2
    assert rhizo("sub", "builds", "0.1").out == ""


@pytest.mark.parametrize("words", [["request", "--to"], ["scatter", "--targets"]], ids=" ".join)
def test_json_outranks_raw(rhizo, words):
    rhizo.agent("expert")
    asking = rhizo.start(*words, "expert", *QUESTION, "--raw", "--json")
    rhizo.await_row("expert", unread=1)
    (asked,) = rhizo("drain", "expert", "--raw", "--json").json
    rhizo.client("expert").call("mail.reply", reply_to=asked["id"], body="answer")
    assert '"body": "answer"' in asking.finish().out
