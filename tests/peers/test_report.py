"""`report` on a guest. Alice is the project's home, and Bob a guest."""

import pytest

from tests.harness.adapters.support import Window
from tests.peers.test_homes import guest, home  # noqa: F401 - fixtures
from tests.support.attention import await_item
from tests.support.host import send
from tests.work.landing.support import Shop


@pytest.mark.slow
def test_a_guest_gets_the_homes_report_without_its_mail_or_private_sessions(home, guest):  # noqa: F811
    author = Shop(home).author("pat")
    ann = Window(home, name="ann", cwd=author.path).start().shell()
    for name in ("cart", "pay"):
        home.call("task.create", id=name)
    ann.call("task.claim", id="cart")
    author.commit({"c": "c\n"}, "Add a cart")
    ann.call("land.wait", id=ann.call("land.submit", task="cart")["id"], timeout=60)
    author.commit({"d": "d\n"}, "Add payment")
    ann.call("land.submit", reviewer="human")
    await_item(home, "review")
    send(home.agent("lead"), "human", "For Alice", type="review-request")
    guest.agent("ben").call("task.claim", id="pay")
    send(guest.agent("ben"), "human", "For Bob")

    report = guest("report", "--json").json
    assert [(e["id"], e["agents"]) for e in report["tasks"]] == [
        ("cart", ["ann@alice"]),
        ("pay", ["ben"]),
    ]
    assert [(e["agent"], e["size"]["added"]) for e in report["landed"]] == [("ann@alice", 1)]
    review, mail = report["needs_you"]
    assert (review["text"][:16], review["answerable"]) == ("On alice: Review", False)
    assert ("For Bob" in mail["text"], mail["answerable"]) == (True, True)

    ann.call("session.visibility", visibility="private")
    hidden = guest("report", "--json")
    assert [each["id"] for each in hidden.json["tasks"]] == ["pay"]
    assert not any(words in hidden.out for words in ("ann", "Add a cart", "Add payment"))
    assert len(home.call("overview.report")["landed"]) == 1
