"""A harness to spawn, as `pi` or `opencode`. It speaks as their plugins do, and has no model.

It notes each start in `~/starts.jsonl`, and obeys the files `~/NAME.dialog`, `.exit`, `.limit` and
`.quit`. It runs `~/NAME.sh` as an agent runs a command, and then removes that file.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from rhizoctl.client import RhizoError, connect

harness, *arguments = sys.argv[1:]
if arguments == ["--version"]:
    sys.exit(print("2.0.0"))
home = Path.home()
prompt = next((each[each.index("[RHIZO]") :] for each in arguments if "[RHIZO]" in each), "")
resumed = dict(pairwise(arguments)).get("--session-id")
session = resumed or str(uuid.uuid4())
start = {"harness": harness, "arguments": arguments, "prompt": prompt, "env": dict(os.environ)}
with (home / "starts.jsonl").open("a") as file:
    print(
        json.dumps(start | {"cwd": str(Path.cwd()), "pid": os.getpid(), "id": session}), file=file
    )
if (fault := home / f"{harness}.exit").exists():
    sys.exit(f"It cannot go on. {fault.read_text()}")
with suppress(FileNotFoundError):  # the test may remove it at any moment
    while True:
        print((home / f"{harness}.dialog").read_text(), flush=True)
        time.sleep(0.2)

client = connect(autostart=False)


def report(kind, **fields):
    event = {"kind": kind, "session": session, "cwd": str(Path.cwd()), **fields}
    return client.call("harness.event", harness=harness, event=event)


report("session_start")
if prompt:
    report("turn_start")
    if harness == "pi":
        log = home / f".pi/agent/sessions/here/2026_{session}.jsonl"
        log.parent.mkdir(parents=True, exist_ok=True)
        lines = [{"type": "session", "cwd": str(Path.cwd())}]
        for role, text in (("user", prompt), ("assistant", "I have got halfway.")):
            lines.append({"message": {"role": role, "content": [{"type": "text", "text": text}]}})
        now = {"timestamp": datetime.now(UTC).isoformat()}
        log.write_text("".join(json.dumps(line | now) + "\n" for line in lines))
print("The stand-in is ready.", flush=True)
while True:  # its turn never ends, unless it meets a limit
    if (limit := home / f"{harness}.limit").exists():
        try:
            report(
                "interrupted",
                failure={"cause": limit.read_text() or "quota", "until": time.time() + 3600},
            )
            limit.unlink()
        except RhizoError:
            pass
    if (told := home / f"{harness}.quit").exists():
        sys.exit(told.unlink())
    if (script := home / f"{harness}.sh").exists():
        env = os.environ | {"RHIZO_SESSION_ID": f"{harness}:{session}"}
        subprocess.run(["bash", script], env=env, start_new_session=True, check=True)
        script.unlink()
    time.sleep(0.05)
