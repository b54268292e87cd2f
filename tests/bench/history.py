"""The home folder holds 5,000 Claude Code transcripts of about 30 KB from the last three days, and
one of 200 MB. The search index has not been built beforehand. While one client lists, reads and
searches the transcripts, a second client keeps making a small call, to show whether it is held up.
"""

import threading
import time
from contextlib import contextmanager

from tests.bench import Figure, megabytes, percentile, sized, timed
from tests.harness.activity.support import ClaudeLog
from tests.support.host import Host

TITLE = "Reading a very large history"


def write_transcripts(home, count, large_megabytes):
    """Small ones of about 30 KB over the last three days, and the large one, which is returned."""
    for number in range(count):
        log = ClaudeLog(home, ago=number * 3 * 86400 / count).turn(f"Did task {number}. " * 20)
        log.path.write_bytes(log.path.read_bytes() * 16)
    large = ClaudeLog(home).turn("The totals are rounded half to even. " * 20)
    turns = large.path.read_bytes() * 100
    with large.path.open("ab") as file:
        for _ in range(large_megabytes * 1_000_000 // len(turns)):
            file.write(turns)
    return large.turn("The needle is here.")


@contextmanager
def bystander(host):
    """Another client's round trips in milliseconds, and the daemon's megabytes, meanwhile."""
    client, pid, done = host.agent("bystander"), host.status["pid"], threading.Event()
    trips, sizes = [], []

    def watch():
        while not done.is_set():
            trips.append(timed(lambda: client.call("agent.list")))
            sizes.append(megabytes(pid))
            time.sleep(0.01)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield trips, sizes
    finally:
        done.set()
        thread.join()


def every_page(client, method, field, **params):
    cursor, count = None, 0
    while True:
        page = client.call(method, params, cursor=cursor)
        count += len(page[field])
        if not (cursor := page["next_cursor"]):
            return count


def run():
    with Host() as host:
        count, size = sized(5000), sized(200)
        large, client = write_transcripts(host.folder, count, size), host.agent("reader")
        before = megabytes(host.status["pid"])

        def list_sessions():
            assert len(client.call("activity.sessions")["sessions"]) == 64

        def search():
            assert every_page(client, "history.search", "sessions", text="needle") == 1

        def read_end():
            page = client.call("history.read", session=large.id, newest=True)
            assert page["items"][-2]["text"] == "The needle is here."

        def read_on():
            cursor = None
            for _ in range(100):
                cursor = client.call("history.read", session=large.id, cursor=cursor)["next_cursor"]

        def search_in_vain():
            assert every_page(client, "history.search", "sessions", text="hidden") == 0

        many, huge = f"{count:,} transcripts", f"a {size} MB transcript"
        searching = f"Searching {many} and one of {size} MB, to the last page,"
        with bystander(host) as (trips, sizes):
            times = {
                f"Listing sessions for the first time, among {many}": timed(list_sessions),
                f"Listing sessions again, among {many}": timed(list_sessions),
                f"Reading the last page of {huge}": timed(read_end),
                f"Reading a page near the start of {huge}, mean": timed(read_on) / 100,
                f"{searching} for a rare word": timed(search),
                f"{searching} for a word only in text that Rhizo hides": timed(search_in_vain),
            }
        yield from (Figure(label, took, "ms") for label, took in times.items())
        during = "while a large history is read and searched"
        yield Figure(f"Another client's call {during}, median", percentile(trips, 0.5), "ms")
        yield Figure(f"Another client's call {during}, p99", percentile(trips, 0.99), "ms", 50)
        yield Figure(f"Peak growth of the daemon's memory {during}", max(sizes) - before, "MB", 15)
