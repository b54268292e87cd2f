"""A harness's window as other agents see it."""

import time
from contextlib import suppress

from rhizoctl.client import RhizoError
from tests.real.waiting import until
from tests.support.host import drain, send


class Agent:
    def __init__(self, harness, window, besides=()):
        self.harness, self.window, self.model = harness, window, harness.model
        self._host = harness.host
        self.name = until(lambda: self._find(besides), "the window to register")

    def _find(self, besides):
        with suppress(RhizoError):  # the window may still be starting the daemon
            for row in self._host.call("harness.sessions"):
                if self.harness.name.startswith(row["harness"]) and row["agent"] not in besides:
                    return row["agent"]
        return None

    def await_state(self, state):
        self._host.await_row(self.name, state=state)

    def await_settled(self, sent):
        """Wait until the turn in which the model had this message is over."""
        until(lambda: self._host.state_of(sent["id"]) == "settled", "the message to be settled")
        self.await_state("IDLE")

    def await_tools(self, lead):
        """Have the model write to `lead` until it can: not all wait for `rhizo-mcp` to connect."""

        def is_heard():
            self.model.script(self.harness.tool("send", to="lead", subject="Hi", body="Hello"))
            self.await_settled(send(lead, self.name))
            if not (heard := drain(lead)):
                time.sleep(5)  # each try is a turn, and many would reach the wake limit
            return heard

        (greeting,) = until(is_heard, "Rhizo's tools to work")
        assert greeting["from"] == self.name
        self.model.requests.clear()
