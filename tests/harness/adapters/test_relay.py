"""The socket protocol that plugins speak."""

from contextlib import ExitStack

import pytest

from tests.support.host import kill, send, until
from tests.support.wire import Wire, request


class Plugin(Wire):
    def __init__(self, host, owner, *, guest=False):
        super().__init__(host)
        self._env = {"RHIZO_OWNER_PID": str(owner.pid), "RHIZO_AGENT_NAME": "ann"}
        self._guest = guest
        self.unread = []

    def call(self, method, **params):
        self.write(request(method, **params))
        while "id" not in (message := self.read()):
            self.unread.append(message)
        return message["result"]

    def report(self, kind, **fields):
        event = {"kind": kind, "session": "s1", **fields}
        return self.call(
            "harness.event", harness="pi", event=event, env=self._env, guest=self._guest
        )

    def told(self, what):
        message = self.unread.pop(0) if self.unread else self.read()
        assert message["method"] == what
        return message["params"]


@pytest.fixture
def plugin(rhizo):
    with ExitStack() as cleanup:
        yield lambda owner=None, **options: cleanup.enter_context(
            Plugin(rhizo, owner or rhizo.owner(), **options)
        )


def test_a_wake_is_delivered_only_once_the_plugin_confirms(rhizo, plugin):
    pi = plugin()
    assert pi.report("session_start")["agent"] == "ann"
    sent = send(rhizo.agent("lead"), "ann", "Wake up")["id"]

    refused = pi.told("harness.wake")
    pi.call("harness.confirm", parcel=refused["parcel"], error="Its window was closed.")
    until(lambda: "Its window was closed." in rhizo("trace", sent).out)
    assert rhizo.state_of(sent) == "queued"

    again = pi.told("harness.wake")
    assert "Wake up" in again["text"] and "redelivered" not in again["text"]
    assert not pi.call("harness.confirm", parcel=refused["parcel"])
    assert pi.call("harness.confirm", parcel=again["parcel"])
    assert (rhizo.state_of(sent), rhizo.row("ann")["state"]) == ("delivered", "BUSY")


def test_urgent_mail_is_kept_from_the_turn_that_it_stops(rhizo, plugin):
    pi = plugin()
    pi.report("turn_start")
    send(rhizo.agent("lead"), "ann", "Stop that", urgency="immediate")
    assert pi.told("harness.interrupt") == {"session": "s1"}
    assert not pi.report("after_tool", carries=True)["context"]
    pi.report("interrupted")
    assert "Stop that" in pi.told("harness.wake")["text"]


def test_mail_that_esc_threw_away_comes_again(rhizo, plugin):
    pi = plugin()
    pi.report("turn_start")
    send(rhizo.agent("lead"), "ann", "Steered")
    assert "Steered" in pi.report("after_tool", carries=True)["context"]
    pi.report("interrupted")
    assert "Steered" in pi.told("harness.wake")["text"]


def test_a_session_belongs_to_its_window_and_not_to_a_shared_service(rhizo, plugin):
    window, service = plugin(process := rhizo.owner()), plugin(guest=True)
    window.report("session_start", session="placeholder")
    assert window.report("session_start", replaces="placeholder")["agent"] == "ann"
    service.report("turn_start")
    send(rhizo.agent("lead"), "ann")
    service.report("turn_end")
    assert window.told("harness.wake")["session"] == "s1"
    kill(process.pid)
    rhizo.await_row("ann", state="OFFLINE")


@pytest.mark.parametrize("through_the_server", [False, True])
def test_mail_for_a_start_screen_is_new_to_the_session_that_takes_its_place(
    rhizo, plugin, through_the_server
):
    window = plugin(process := rhizo.owner())
    window.report("session_start", session="window-1")
    send(rhizo.agent("lead"), "ann", "First of all")
    assert window.told("harness.wake")["session"] == "window-1"

    if through_the_server:
        text = plugin(process, guest=True).report("turn_start", carries=True)["context"]
    else:
        window.report("session_start", replaces="window-1")
        text = window.told("harness.wake")["text"]
    assert "First of all" in text and "redelivered" not in text
