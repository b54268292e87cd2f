"""A spawned agent whose harness is a stand-in, and whose model the test plays."""

import json

from tests.support.host import until
from tests.work.landing.support import Author, Checkout


class SpawnedAgent(Author):
    """It stays in its turn until `takes`, so that the test decides when dispatch finds it idle.

    Call `install_stand_ins` before the host's daemon starts.
    """

    def __init__(self, shop, name):
        host, self.name, self.heard = shop.host, name, ""
        host("setup", "--yes", "--agents", "pi", cwd=shop.path)
        with host.client(cwd=str(shop.path)) as person:
            started = person.call("spawn.start", name=name, harness="pi", prompt="Wait")
        Checkout.__init__(self, host, started["worktree"])
        self._join_latest_start()

    def takes(self, task_id):
        """End the turn, and return what the model is told once dispatch has given it this task."""
        earlier = len(self._starts)
        while self._report("turn_end"):
            pass
        until(lambda: len(self._starts) > earlier, f"a conversation for {task_id}")
        self._join_latest_start()
        return self.hears(f"Task '{task_id}' is claimed for you")

    def hears(self, text):
        """Use tools until the model has been told `text` and all else that waits. Return it all."""
        start = len(self.heard)
        until(lambda: not self._report("after_tool") and text in self.heard[start:], repr(text))
        return self.heard[start:]

    @property
    def _starts(self):
        return (self.host.folder / "starts.jsonl").read_text().splitlines()

    def _join_latest_start(self):
        start = json.loads(self._starts[-1])
        self._session, self.heard = start["id"], self.heard + start["prompt"]

        def is_working():
            rows = self.host.call("harness.sessions")
            return any(self._session in e["session"] and e["condition"] == "working" for e in rows)

        until(is_working, f"the turn of {self.name}")
        env = {"RHIZO_OWNER_PID": str(start["pid"])}
        self.client = self.host.client(session_id=f"pi:{self._session}", cwd=start["cwd"], env=env)
        self.call = self.client.call

    def _report(self, kind):
        event = {"kind": kind, "session": self._session, "cwd": str(self.path), "carries": True}
        answer = self.call("harness.event", harness="pi", event=event)
        if answer["parcel"]:
            self.call("harness.confirm", parcel=answer["parcel"])
        self.heard += answer["context"]
        return answer["context"]
