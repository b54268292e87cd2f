"""A harness to spawn as `pi`, which has no model. It does each task by committing one file."""

import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from rhizoctl.client import connect

if sys.argv[1:] == ["--version"]:
    sys.exit(print("2.0.0"))
session = str(uuid.uuid4())
client = connect(autostart=False)


def report(kind):
    """Report an event as Pi's extension does, and return what the model would be told."""
    event = {"kind": kind, "session": session, "cwd": str(Path.cwd()), "carries": True}
    answer = client.call("harness.event", harness="pi", event=event)
    if answer["parcel"]:
        client.call("harness.confirm", parcel=answer["parcel"])
    return answer["context"]


def do(task):
    Path(f"{task}.done").touch()
    subprocess.run(["git", "add", "--all"], check=True)
    subprocess.run(["git", "commit", "--message", f"Do {task}"], check=True)
    with connect(autostart=False, session_id=f"pi:{session}") as model:
        model.call("land.submit", task=task)


report("session_start")
if any("[RHIZO]" in each for each in sys.argv):
    told = report("turn_start") or report("turn_end")
    while told:
        for task in re.findall(r"Task '(\S+)' is claimed for you", told):
            do(task)
        told = report("turn_end")
signal.pause()
