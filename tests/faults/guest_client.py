"""A client on one of three paired hosts. It also holds a lock for as long as its host says so."""

import sys
import time
from pathlib import Path

from tests.faults.client import CLIENTS, LEASE, Client

HOSTS = ["home", "guest1", "guest2"]


class GuestClient(Client):
    def send(self):
        number = self.random.randrange(CLIENTS)
        to = f"c{number}@{HOSTS[number % len(HOSTS)]}"
        self.call("mail.send", to=to, subject="s", body=self.body())

    def hold(self):
        name = self.random.choice(["long", "longer"])
        if lease := self.call("lock.acquire", name=name, ttl=LEASE, keep=True):
            proof, ends = {"token": lease["fencing_token"]}, time.monotonic() + 3 * LEASE
            watched = proof | {"resource": lease["resource"], "timeout": 0.1}
            while time.monotonic() < ends:
                if (self.call("lease.watch", **watched) or {}).get("state") != "held":
                    break
            while not self.call("lock.release", name=name, **proof) and time.monotonic() < ends:
                time.sleep(0.5)

    send_to_session = hold


if __name__ == "__main__":
    folder, number, seed = sys.argv[1:]
    GuestClient(Path(folder), int(number), seed).run(Path(folder))
