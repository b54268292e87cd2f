"""When paired machines share a project, one of them is its home and keeps the locks. The others are
guests, and ask the home for a lock. Here both daemons are on loopback, so a real network adds its
own round trip.
"""

from functools import partial

from tests.bench import Figure, medians, sized
from tests.bench.coordination import handover
from tests.harness.adapters.support import Window
from tests.peers.support import open_gateway, pair_up
from tests.support.host import Host, until

TITLE = "Sharing a project between machines"


def lock_and_unlock(client):
    client.call("lock.acquire", name="db")
    client.call("lock.release", name="db")


def run():
    with Host() as home, Host() as guest:
        open_gateway(home, "home"), open_gateway(guest, "guest")
        pair_up(home, guest)
        home.call("peers.allow", host="guest", coordination=True)
        guest.call("peers.home", host="home")
        here, there = home.agent("ann"), guest.agent("ben")
        local, remote, trip = medians(
            partial(lock_and_unlock, here),
            partial(lock_and_unlock, there),
            partial(there.call, "run.check", run_id="none"),
            rounds=sized(500),
        )
        label = "Taking or releasing a lock on"
        yield Figure(f"{label} the project's home machine, median", local / 2, "ms")
        yield Figure("The cheapest call from a guest machine to the home, median", trip, "ms")
        yield Figure(f"{label} a guest machine, median", remote / 2, "ms", local / 2 + trip)

        here.call("lock.acquire", name="file:docs/", ttl=3600)
        windows = [Window(host).start() for host in (home, guest)]
        until(lambda: windows[1].edit("docs/a.md").denial)
        local, remote = medians(*(partial(w.edit, "a.py") for w in windows), rounds=sized(500))
        label = "Checking for locks before an edit"
        yield Figure(f"{label} on the project's home machine, median", local, "ms")
        label = f"{label}: time on a guest machine, relative to the home"
        yield Figure(label, remote / local, "times", 1.05)

        slowest = max(handover(home, number, guest) for number in range(20))
        label = "From killing a lock's holder on a guest until an agent at the home has the lock"
        yield Figure(f"{label}, slowest of 20", slowest, "ms", 1000)
