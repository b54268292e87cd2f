"""An agent keeps trying to edit a file that another agent has locked, while a second project gives
the same daemon a heavy job. The hook lets an edit through if the daemon answers late, so a job that
stalled the daemon would break the lock.
"""

import json
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rhizoctl.client import RhizoError
from tests.app.mcp.support import Server
from tests.bench import Figure, megabytes, percentile, sized
from tests.harness.adapters.support import Heard, Window
from tests.support.host import Host, drain, send

TITLE = "File locks while another project is busy"
LARGE = "x" * 4_000_000

# Each job prepares itself in the project of `host`, and returns the heavy part.


def newlines(host):
    window, ana = Window(host, name="reader").start(), host.agent("ana")

    def job():
        send(ana, "reader", "<" + "\n" * 6000)
        assert window.answer_bell()

    return job


def commit(host):
    ana = host.agent("ana")
    for glob in ("**/*.sql", "**/*_pb?.py", "src/*/gen/*.c", "**/*v*.lock", "docs/**/*.md"):
        ana.call("lock.acquire", name=f"file:{glob}", ttl=3600)
    for name in [*(f"src/part{n % 90}/file{n}.py" for n in range(sized(12_000))), "z/locked.sql"]:
        (host.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (host.cwd / name).touch()
    host("hook", "install", "--git")
    host.shell("git add -A")

    def job():
        ran = host.shell("git -c user.name=n -c user.email=n@example.com commit -qm all", code=1)
        assert "z/locked.sql is held by ana" in ran.err

    return job


def broadcast(host):
    count, ana = sized(50), host.agent("ana")
    for number in range(count):
        host.agent(f"reader-{number}")

    def job():
        assert ana.call("mail.broadcast", subject="s", body=LARGE)["delivered"] == count

    return job


def large_sends(host):
    reader, senders = host.agent("reader"), [host.agent(f"s{n}") for n in range(sized(40))]

    def job():
        with ThreadPoolExecutor(len(senders)) as pool:
            list(pool.map(lambda sender: send(sender, "reader", LARGE), senders))
        assert sum(map(len, iter(lambda: drain(reader), []))) == len(senders)

    return job


def hung_mount(host):
    """Reading a FIFO blocks as reading from a dead mount does."""
    (folder := host.folder / "mount" / ".git").mkdir(parents=True)
    for name in ("HEAD", "config"):
        os.mkfifo(folder / name)

    def job():
        with suppress(RhizoError):
            host.agent("ana", cwd=str(folder.parent))

    return job


def blackboard(host):
    client, values = host.client(), {f"key-{n}": "value" for n in range(sized(20_000))}

    def job():
        client.call("blackboard.load", room="room", kv=values)
        assert client.call("blackboard.snapshot", room="room")["kv"] == values

    return job


JOBS = {
    "sends a message of `<` and 6,000 newlines": newlines,
    "commits 12,000 files under 5 glob locks": commit,
    "broadcasts 4 MB to 50 agents": broadcast,
    "sends 40 messages of 4 MB at once": large_sends,
    "has a `.git` folder that hangs when read": hung_mount,
    "loads a blackboard of 20,000 entries": blackboard,
}


def guarded_edit(host):
    """Returns an edit of a locked file as Claude Code reports it, which tells if it was denied."""
    host.shell("git init -q")
    window = Window(host).start()
    window("UserPromptSubmit")
    host.agent("holder").call("lock.acquire", name="file:locked.py", ttl=3600)
    server = Server(host, command=("rhizo-mcp", "claude"), env=window.env)
    file = {"file_path": str(host.cwd / "locked.py")}
    fields = window.fields("PreToolUse-Edit") | {"tool_input": file}
    return lambda: bool(Heard(json.dumps(server("hook", **fields).json), "", 0).denial)


def edits_during(prepare, host):
    """For each edit made while the job runs: milliseconds, whether it was denied, and megabytes."""
    edit, daemon = guarded_edit(host), host.status["pid"]
    assert edit()
    with Host(host.home.root, RHIZO_PROJECT="heavy") as neighbour:
        neighbour.shell("git init -q")
        job = multiprocessing.get_context("fork").Process(target=prepare(neighbour))
        job.start()
        while job.exitcode is None:
            began = time.perf_counter()
            is_denied = edit()
            yield (time.perf_counter() - began) * 1000, is_denied, megabytes(daemon)
            time.sleep(0.01)
        assert job.exitcode == 0


def run():
    for title, prepare in JOBS.items():
        with Host() as host:
            times, denials, memory = zip(*edits_during(prepare, host), strict=True)
        during = f"while another project {title}"
        label = f"Edits of a locked file let through, of {len(times)} tried {during}"
        yield Figure(label, denials.count(False), "edits", 0)
        yield Figure(f"Refusing an edit {during}, p99", percentile(times, 0.99), "ms", 100)
        yield Figure(f"Peak memory of the daemon {during}", max(memory), "MB", 250)
