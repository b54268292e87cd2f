"""What it costs to be a guest: a lock, an edit's check, and a dead holder's lock moving on."""

from functools import partial

from tests.bench import Figure, medians, sized
from tests.bench.coordination import handover
from tests.harness.adapters.support import Window
from tests.peers.support import open_gateway, pair_up
from tests.support.host import Host, until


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
        yield Figure("A lock or unlock at home, median", local / 2, "ms")
        yield Figure("The lightest call from a guest to its home", trip, "ms")
        yield Figure("A lock or unlock on a guest", remote / 2, "ms", local / 2 + trip)

        here.call("lock.acquire", name="file:docs/", ttl=3600)
        windows = [Window(host).start() for host in (home, guest)]
        until(lambda: windows[1].edit("docs/a.md").denial)
        local, remote = medians(*(partial(w.edit, "a.py") for w in windows), rounds=sized(500))
        yield Figure("An edit's check at home, median", local, "ms")
        yield Figure(
            "Edit check on a guest, relative to one at home", remote / local, "times", 1.05
        )

        slowest = max(handover(home, number, guest) for number in range(20))
        yield Figure(
            "Killed guest's lock reaches a waiter at home, slowest of 20", slowest, "ms", 1000
        )
