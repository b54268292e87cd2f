"""One harness session of a fault run: `python -m tests.faults.session FOLDER NUMBER SEED`.

It plays Claude Code's hooks, turn after turn, and now and then takes a new name. What its model
reads is recorded as mail received, so the checks of mail cover it.
"""

import itertools
import json
import os
import random
import re
import sys
import time
from pathlib import Path

from tests.faults.client import connected, name_file
from tests.faults.history import Recorder
from tests.harness.adapters.support import Heard

FRAME = re.compile(r"^  (\d+ \d+)\n- End of message (\S+)( \(redelivered)?", re.MULTILINE)
TURNS_FOR_EACH_RENAME = 8


class Session:
    def __init__(self, folder, number, seed):
        self.folder, self.number, self.random = folder, number, random.Random(seed)
        self.id = f"00000000-0000-4000-8000-{number:012}"
        self.names = (f"s{number}-{count}" for count in itertools.count())
        env = {"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_SESSION_ID": self.id}
        self.call = Recorder(connected(None, env), folder / f"s{number}.{os.getpid()}.jsonl")

    def hook(self, event, **fields):
        """Returns whether the daemon answered."""
        payload = {"hook_event_name": event, "session_id": self.id, "cwd": str(Path.cwd())}
        began = time.monotonic()
        reply = self.call("harness.hook", harness="claude", input=json.dumps(payload | fields))
        if reply and (parcel := reply.pop("parcel")):
            for body, message_id, again in FRAME.findall(Heard.of(reply).text):
                read = {"id": message_id, "type": "task", "body": body, "redelivered": bool(again)}
                self.call.note("mail.receive", began, read)
            self.call("harness.confirm", parcel=parcel)
        return bool(reply)

    def rename(self):
        if opened := self.call("agent.open", agent=next(self.names)):
            name_file(self.folder, self.number).write_text(opened["agent"])

    def run(self):
        while not self.hook("SessionStart", source="startup"):
            pass
        self.rename()
        while True:
            self.hook("UserPromptSubmit", prompt="Go on")
            is_draining = (self.folder / "drain").exists()
            if not is_draining and not self.random.randrange(TURNS_FOR_EACH_RENAME):
                self.rename()
            self.hook("Stop", stop_hook_active=False)
            time.sleep(0.05)


if __name__ == "__main__":
    folder, number, seed = sys.argv[1:]
    Session(Path(folder), int(number), seed).run()
