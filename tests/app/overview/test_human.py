"""The address `human`, receipts for crossed messages, and whom an announcement wakes."""

import pytest

from tests.app.mcp.support import Server
from tests.harness.adapters.support import Window
from tests.support.host import bodies, drain, send, until


def test_human_has_one_inbox_for_every_project(rhizo):
    api, web = rhizo.agent("api", project="shop"), rhizo.agent("web", project="blog")
    first, second = send(api, "human", "one"), send(web, "human", "two")
    assert (first["recipient_status"], first["condition"]) == ("ACTIVE", "idle")

    reader = rhizo.client("human", project="shop")
    assert reader.call("mail.count")["count"] == 2
    assert [each["from"] for each in reader.call("mail.peek")] == ["api", "blog/web"]
    assert reader.call("mail.read", id=second["id"])["body"] == "two"

    drained = rhizo("drain", "human", "--project", "third").json
    assert sorted(bodies(drained)) == ["one", "two"]  # order is kept only for each sender
    assert {rhizo.state_of(each["id"]) for each in (first, second)} == {"settled"}
    assert rhizo("who", "-a", "--json").out.count('"agent"') == 2, "reading registers nobody"


def test_a_listener_hears_a_project_that_came_later(rhizo):
    listener = rhizo.listen("human")
    sent = send(rhizo.agent("web", project="blog"), "human")
    assert listener.finish().json["from"] == "blog/web"
    assert rhizo.state_of(sent["id"]) == "settled"


def test_a_reply_or_an_ack_from_anywhere_settles_the_persons_mail(rhizo):
    web = rhizo.agent("web", project="blog")
    asked, told = send(web, "human"), send(web, "human")
    rhizo.call("mail.reply", reply_to=asked["id"], body="yes")
    rhizo.call("mail.ack", id=told["id"])

    (reply,) = drain(web)
    assert (reply["from"], reply["witness"]) == ("human", None)
    assert rhizo.call("mail.count", agent="human")["count"] == 0


def test_programs_that_opened_the_name_keep_their_own_mail(rhizo):
    one, other = (rhizo.agent("human", project=name) for name in ("shop", "blog"))
    send(rhizo.agent("web", project="blog"), "human", "for the blog")
    assert drain(one) == []
    assert bodies(drain(other)) == ["for the blog"]


def test_no_session_acts_as_human(rhizo, refused):
    rhizo.agent("api")
    window = Window(rhizo, name="human").start()
    assert window.name == "human-2"
    waiting = send(rhizo.client("api"), "human")

    with refused("in_session"):
        send(window.shell(), "api", agent="human")
    for method in ("agent.open", "mail.drain"):
        with refused("in_session"):
            window.shell().call(method, agent="human")
    window.shell().call("mail.reply", reply_to=waiting["id"], body="me too")
    assert [each["from"] for each in drain(rhizo.client("api"))] == ["human-2"]
    assert rhizo.state_of(waiting["id"]) == "queued"
    assert Server(rhizo)("set_session_name", name="human").is_error


@pytest.mark.parametrize("project", ["default", "blog"])
def test_a_receipt_says_that_messages_crossed(rhizo, project):
    notices = []
    api, web = rhizo.agent("api", on_notice=notices.append), rhizo.agent("web", project=project)
    send(rhizo.agent("bystander"), "api")
    assert send(api, "web")["crossed"] == 0
    theirs = send(web, "api")
    assert theirs["crossed"] == 1
    assert send(api, "web", reply_to=theirs["id"])["crossed"] == 0, "that one is being answered"
    assert not notices

    assert send(api, "web")["crossed"] == 1
    assert "unread mail from" in notices[0]


def test_a_review_wakes_only_whom_it_names(rhizo, refused):
    author = rhizo.agent("author")
    named, bystander = (Window(rhizo, name=name).start() for name in ("bob", "eve"))
    named.shell().call("agent.tag", action="add", tags=["qa"])

    for how in ({"detail": "@Bob, check it"}, {"detail": "check it", "to": "@qa"}):
        assert author.call("mail.announce", how, event="review-request")["named"] == ["bob"]
        assert "check it" in named.answer_bell()
        named("Stop")
    assert not bystander("FileChanged").text
    assert bystander("UserPromptSubmit").text.count("check it") == 2, "it comes with the next turn"
    bystander("Stop")

    with refused("unknown_recipient"):
        author.call("mail.announce", event="review-request", detail="x", to="bobb")
    author.call("mail.announce", event="review-request", detail="see the @property, a@bob.org")
    until(lambda: "@property" in bystander.answer_bell())
