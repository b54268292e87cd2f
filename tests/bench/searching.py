"""The home folder holds 3,000 Claude Code transcripts of 70 KB, spread over 90 days. Rhizo's search
is called over an open socket. The baseline is ripgrep, listing the files that hold the word (`rg
-l`).
"""

import itertools
import os
import random
import re
import subprocess
import sysconfig
import time
from pathlib import Path

from tests.bench import Figure, medians, sized, timed
from tests.harness.activity.support import ClaudeLog
from tests.harness.activity.test_fulltext import index_of, indexed
from tests.support import conda
from tests.support.host import Host, until
from tests.support.servers import CACHE

TITLE = "Searching past sessions"
SIZE = 70_000
DAYS = 90


def write_transcripts(home, count):
    """Their words are the standard library's, as often as they occur there. A third are shown."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    words = re.findall(r"[A-Za-z_]{2,}", "".join(map(Path.read_text, sources)))
    dice = random.Random(1)

    def text(length):
        return " ".join(dice.choices(words, k=length))

    for number in range(count):
        log = ClaudeLog(home, ago=number * DAYS * 86400 / count).prompt()
        for turn in itertools.takewhile(lambda _, f=log.path: f.stat().st_size < SIZE, range(99)):
            result = {"type": "tool_result", "content": text(250)}
            rare = " zyzzyva" * (number % 1000 == 150 and turn == 3)
            log.tool().write(log.line("user", [result])).say(text(230) + rare, ends=True)
        os.utime(log.path, (time.time() - log.ago,) * 2)


def run():
    ripgrep = conda.install(CACHE / "ripgrep", "ripgrep") / "rg"
    with Host() as host:
        write_transcripts(host.folder, count := sized(3000))
        client, folder = host.agent("reader"), host.folder / ".claude"

        def rg(word):
            subprocess.run([ripgrep, "-l", word, folder], stdout=subprocess.DEVNULL, check=True)

        def search(word):
            assert client.call("history.search", text=word)["sessions"]

        (scan,) = medians(lambda: rg("zyzzyva"), rounds=9)
        first = timed(lambda: client.call("activity.sessions"))
        many = f"{count:,} transcripts"
        yield Figure(f"Listing sessions for the first time, among {many}", first, "ms")
        label = f"Time to list sessions for the first time, relative to `rg -l` over {many}"
        yield Figure(label, first / scan, "times", at_most=10)
        unindexed = timed(lambda: search("zyzzyva"))
        yield Figure(f"Searching {many} before they are indexed", unindexed, "ms")
        filling = timed(lambda: until(lambda: len(indexed(host)) == count, timeout=1200))
        yield Figure(f"Indexing {many} in the background", filling / 1000, "s")
        size = index_of(host).stat().st_size / 1e6
        label = f"Size of the search index for {count * SIZE / 1e6:.0f} MB of transcripts"
        yield Figure(label, size, "MB")
        for kind, word in (("rare", "zyzzyva"), ("common", "return")):
            ours, theirs = medians(lambda w=word: search(w), lambda w=word: rg(w), rounds=21)
            label = f"Searching {many} for a {kind} word with"
            yield Figure(f"{label} Rhizo's index, median", ours, "ms")
            yield Figure(f"{label} `rg -l`, median", theirs, "ms")
            label = f"Time to search for a {kind} word with Rhizo's index, relative to `rg -l`"
            yield Figure(label, ours / theirs, "times", at_most=1)
