import os
import signal
import time

from tests.bus.coordination.support import await_notice
from tests.support.host import until


def test_a_sleeping_machine_loses_only_the_leases_that_were_not_being_renewed(own, refused):
    holder, rival = own.agent("holder", owner=own.owner()), own.agent("rival")
    kept = holder.call("lock.acquire", name="kept", ttl=2, keep=True)
    plain = holder.call("lock.acquire", name="plain", ttl=2)
    status = own.status
    everything = [status["pid"], status["store"]["pid"]]
    for pid in everything:
        os.kill(pid, signal.SIGSTOP)
    try:
        lapsed_at = time.time() + 2.5
        until(lambda: time.time() > lapsed_at)
    finally:
        for pid in reversed(everything):
            os.kill(pid, signal.SIGCONT)
    with refused("held"):
        rival.call("lock.acquire", name="kept")
    assert holder.call("lock.check", name="kept", token=kept["fencing_token"])
    assert str(plain["fencing_token"]) in await_notice(holder)
