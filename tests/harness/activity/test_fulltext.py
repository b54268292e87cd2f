import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from tests.harness.activity.support import SECRET, ClaudeLog
from tests.support.host import until

WORDS = ["Straße", "İstanbul", "ΟΔΟΣ", "日本語", "a_b", '"quoted"', "50%", "x*y", "OR", "\0", "é"]


def index_of(host):
    return Path(host.home.data, "history.db")


def indexed(host):
    with suppress(sqlite3.Error), closing(sqlite3.connect(index_of(host))) as db:
        return dict(db.execute("SELECT path, size FROM files"))
    return {}


def search(host, text):
    rows = host.call("history.search", text=text, limit=100)["sessions"]
    return [(row["session"], row["excerpt"]) for row in rows]


def await_index(host, logs):
    search(host, "anything")
    wanted = {bytes(log.path): log.path.stat().st_size for log in logs}
    until(lambda: indexed(host) == wanted, "the index")


def test_it_gives_the_results_of_a_scan(own):
    dice = random.Random(17)
    logs = [ClaudeLog(own.folder, ago=number) for number in range(12)]
    for log in logs:
        for _ in range(4):
            log.turn(" \n".join(dice.choices([*WORDS, "filler " * 200], k=4)))
    pairs = (" ".join(dice.choices(WORDS, k=2)) for _ in range(40))
    queries = [*WORDS, *pairs, "ass", "日本", "hidden", "absent"]
    # A damaged index that cannot be replaced leaves every search a scan.
    own("daemon", "start")
    index_of(own).mkdir()
    scanned = {text: search(own, text) for text in queries}
    assert sum(map(bool, scanned.values())) > 20
    index_of(own).rmdir()
    await_index(own, logs)
    assert {text: search(own, text) for text in queries} == scanned


def test_it_follows_changes_and_holds_only_what_may_be_shown(own):
    kept, hidden, deleted = (
        ClaudeLog(own.folder).turn(f"The {word} has {SECRET}.")
        for word in ("aardvark", "quokka", "wombat")
    )
    await_index(own, [kept, hidden, deleted])
    kept.turn("And a narwhal.")
    assert len(search(own, "narwhal")) == 1
    deleted.path.unlink()
    await_index(own, [kept, hidden])
    assert len(search(own, "narwhal")) == len(search(own, "aardvark")) == 1
    own.call("session.visibility", session=hidden.id, visibility="private")

    def on_disk():
        with suppress(FileNotFoundError):
            return b"".join(map(Path.read_bytes, Path(own.home.data).glob("history.db*")))
        return b"quokka"

    until(lambda: b"quokka" not in on_disk(), "the hidden session to leave the index")
    assert b"aardvark" in on_disk()
    assert not [word for word in (b"wombat", b"hidden", b"a1b2") if word in on_disk()]

    kept.path.write_text(kept.path.read_text().replace("aardvark", "antelope"))
    await_index(own, [kept])
    assert len(search(own, "antelope")) == 1 and not search(own, "aardvark")


def test_a_damaged_index_is_made_again(own):
    log = ClaudeLog(own.folder).turn("The aardvark.")
    own("daemon", "start")
    index_of(own).write_text("damaged" * 1000)
    assert len(search(own, "aardvark")) == 1
    await_index(own, [log])
