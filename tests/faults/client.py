"""One client of a fault run: `python -m tests.faults.client FOLDER NUMBER SEED`.

It mixes mail, claims, locks and the task board until FOLDER/drain appears, and then takes what is
left.
"""

import itertools
import os
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

from rhizoctl.client import RhizoError, connect
from tests.faults.history import Recorder

CLIENTS = 16
SESSIONS = 2
LEASE = 3
LOCKS = ["db", "cache", "deploy", "file:src/", "file:src/a.py", "file:src/b.py"]


def connected(name, env):
    while True:
        try:
            return connect(agent=name, env=env | dict(os.environ))
        except RhizoError:
            time.sleep(0.1)


def name_file(folder, session):
    """Where a session writes its latest name."""
    return folder / f"s{session}.name"


class Client:
    def __init__(self, folder, number, seed):
        self.folder = folder
        self.random, self.numbers = random.Random(f"{seed} {number}"), itertools.count()
        self.call = Recorder(
            connected(f"c{number}", {"RHIZO_OWNER_PID": str(os.getpid())}),
            folder / f"c{number}.{os.getpid()}.jsonl",
        )

    def body(self):
        return f"{os.getpid()} {next(self.numbers)}"

    def send(self):
        to = f"c{self.random.randrange(CLIENTS)}"
        self.call("mail.send", to=to, subject="s", body=self.body(), force=True)

    def send_to_session(self):
        """It may have taken a new name by now, or be in the middle of that."""
        with suppress(FileNotFoundError):
            if to := name_file(self.folder, self.random.randrange(SESSIONS)).read_text():
                self.call("mail.send", to=to, subject="s", body=self.body())

    def receive(self):
        if message := self.call("mail.receive", timeout=0.01):
            self.call("mail.confirm", id=message["id"])
        return message

    def enqueue(self):
        self.call("queue.add", queue="q", body=self.body())

    def claim(self, *, reliably=False):
        if task := self.call("queue.claim", queue="q", lease=LEASE, timeout=0.01):
            verbs = ["ack"] if reliably else ["ack"] * 30 + ["nack"] * 4 + ["renew"]
            proof = {"queue": "q", "id": task["id"], "token": task["fencing_token"]}
            self.call(f"queue.{self.random.choice(verbs)}", **proof)
        return task

    def lock(self):
        name = self.random.choice(LOCKS)
        if lease := self.call("lock.acquire", name=name, ttl=LEASE, wait=True, timeout=0.03):
            for verb in (self.random.choice(["check", "renew"]), "release"):
                self.call(f"lock.{verb}", name=name, token=lease["fencing_token"])

    def recent_task(self):
        """Tasks are numbered by the clock, so that all clients want the same few."""
        return int(time.monotonic() * 2) - self.random.randrange(4)

    def create_task(self):
        number = self.recent_task()
        needs = [f"t{number - 1}"] if number % 2 else []
        self.call("task.create", id=f"t{number}", depends_on=needs)

    def do_task(self):
        if task := self.call("task.claim", id=f"t{self.recent_task()}", lease=LEASE):
            verb = self.random.choice(["complete", "yield", "yield"])
            self.call(f"task.{verb}", id=task["id"], token=task["lease"]["fencing_token"])

    def run(self, folder):
        steps = [self.send] * 4 + [self.receive] * 5 + [self.enqueue] * 2
        steps += [self.claim] * 3 + [self.lock] * 2
        steps += [self.send_to_session, self.create_task, self.do_task]
        while not (folder / "drain").exists():
            self.random.choice(steps)()
        (folder / f"draining.{os.getpid()}").touch()
        while True:
            if not (self.receive() or self.claim(reliably=True)):
                time.sleep(0.1)


if __name__ == "__main__":
    folder, number, seed = sys.argv[1:]
    Client(Path(folder), int(number), seed).run(Path(folder))
