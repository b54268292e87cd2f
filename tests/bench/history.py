"""History over 5,000 transcripts and one of 200 MB: its speed, and its cost to everybody else."""

import threading
import time
from contextlib import contextmanager

from tests.bench import Figure, megabytes, percentile, sized, timed
from tests.harness.activity.support import ClaudeLog
from tests.support.host import Host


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

        with bystander(host) as (trips, sizes):
            figures = [
                Figure(f"First `sessions`, {count:,} transcripts", timed(list_sessions), "ms"),
                Figure("Later `sessions`", timed(list_sessions), "ms"),
                Figure(f"Last page of a {size} MB transcript", timed(read_end), "ms"),
                Figure("A page from its start", timed(read_on) / 100, "ms"),
                Figure("Search of all of them for a rare word", timed(search), "ms"),
                Figure("Search of all for a word in every prompt", timed(search_in_vain), "ms"),
            ]
        yield from figures
        yield Figure("Another client's call meanwhile, median", percentile(trips, 0.5), "ms")
        yield Figure("Another client's call meanwhile, p99", percentile(trips, 0.99), "ms", 50)
        yield Figure("Growth of the daemon's memory, peak", max(sizes) - before, "MB", 15)
