"""A harness's window as other agents see it."""

from contextlib import suppress

from rhizoctl.client import RhizoError
from tests.support.host import send, until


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

    def await_tools(self, sender):
        """Wait for `rhizo-mcp`, as some harnesses do not. The model then forgets its requests."""

        def are_offered():
            self.await_settled(send(sender, self.name))
            return self.harness.sign_of_tools in self.model.requests[-1].text

        until(are_offered, "Rhizo's tools to be offered")
        self.model.requests.clear()
