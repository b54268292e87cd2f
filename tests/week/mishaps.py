"""The points at which the week waits for something to happen, and a service that misbehaves."""

import threading

from tests.week.server import Server


class Pause:
    """Holds whoever calls `wait`, until the test has done something and calls `end`."""

    def __init__(self):
        self._reached, self._ended = threading.Event(), threading.Event()
        self.is_reached, self.end = self._reached.is_set, self._ended.set

    def wait(self):
        self._reached.set()
        self._ended.wait()


class Service(Server):
    """What two tests call. The first call of /flaky fails, and the first of /slow hangs."""

    def __init__(self):
        self.hang, self._called = Pause(), set()
        super().__init__()

    def answer(self, path):
        is_first = path not in self._called
        self._called.add(path)
        if is_first and path == "/slow":
            self.hang.wait()
        return (503 if is_first else 200,)
