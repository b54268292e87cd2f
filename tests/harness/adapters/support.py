"""Harness windows played from captured hook input."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from rhizoctl.common.session_files import bell_file
from tests.support.host import until

PAYLOADS = Path(__file__).parent / "payloads"
CAPTURED_IN = "/home/dev/shop"

both = pytest.mark.parametrize("harness", ["claude", "codex"])


@dataclass
class Heard:
    """A hook's output, as a harness interprets it."""

    stdout: str
    stderr: str
    code: int

    @classmethod
    def of(cls, reply):
        return cls(reply["stdout"], reply["stderr"], reply["code"])

    @property
    def json(self):
        return json.loads(self.stdout or "{}")

    @property
    def text(self):
        """The text that the harness gives its model."""
        context = self.json.get("hookSpecificOutput", {}).get("additionalContext", "")
        return self.stderr if self.code == 2 else context or self.json.get("reason", "")

    @property
    def denial(self):
        output = self.json.get("hookSpecificOutput", {})
        denied = output.get("permissionDecision") == "deny"
        return output["permissionDecisionReason"] if denied else ""


class Window:
    """A fake harness window. `window("Stop")` sends that captured hook input as its own."""

    def __init__(self, host, harness="claude", name=None, *, session=None, cwd=None):
        self.host, self.harness, self.cwd = host, harness, cwd or host.cwd
        self.session = session or str(uuid.uuid4())
        self.process = host.owner()
        owner = "CLAUDE_PID" if harness == "claude" else "RHIZO_OWNER_PID"
        self.env = {owner: str(self.process.pid)} | ({"RHIZO_AGENT_NAME": name} if name else {})
        self.transcript = (
            host.folder / f".{harness}" / "projects" / "work" / f"{self.session}.jsonl"
        )
        self._hooks = None

    def payload(self, capture, **changes):
        return json.dumps(self.fields(capture) | changes)

    def fields(self, capture):
        text = (PAYLOADS / self.harness / f"{capture}.json").read_text()
        captured = json.loads(text.replace(CAPTURED_IN, str(self.cwd)))
        own = {"session_id": self.session, "transcript_path": str(self.transcript)}
        return captured | own

    def __call__(self, capture, *, confirm=True, **changes):
        return self.send(self.payload(capture, **changes), confirm=confirm)

    def send(self, text, *, confirm=True):
        self._hooks = self._hooks or self.host.client(env=self.env, cwd=str(self.cwd))
        reply = self._hooks.call("harness.hook", harness=self.harness, input=text)
        if (parcel := reply["parcel"]) and confirm:
            self._hooks.call("harness.confirm", parcel=parcel)
        elif parcel:
            self.hang_up()
        return Heard.of(reply)

    def hang_up(self):
        self._hooks.close()
        self._hooks = None

    def run(self, capture, *, env=None, **changes):
        """Send a hook through the real `rhizo-hook`, with a long timeout unless `env` sets one."""
        env = self.env | {"RHIZO_HOOK_TIMEOUT": "60"} | (env or {})
        hook = self.host.spawn("rhizo-hook", self.harness, env=env, cwd=self.cwd)
        ran = hook.finish(None, self.payload(capture, **changes).encode())
        return Heard(ran.out, ran.err, ran.code)

    def start(self):
        self.briefing = self("SessionStart-startup").text
        return self

    def clear(self):
        """Play `/clear`, with a new session id: a daemon knows a session by its id alone."""
        self("SessionEnd-clear")
        self.session = str(uuid.uuid4())
        return self("SessionStart-clear")

    def edit(self, *paths, when="Pre"):
        if self.harness == "claude":
            (path,) = paths
            return self(f"{when}ToolUse-Edit", tool_input={"file_path": str(self.cwd / path)})
        changes = "".join(f"*** Update File: {path}\n@@\n-a\n+b\n" for path in paths)
        patch = f"*** Begin Patch\n{changes}*** End Patch\n"
        return self(f"{when}ToolUse-apply_patch", tool_input={"command": patch})

    @property
    def key(self):
        return f"{self.harness}:{self.session}"

    @property
    def name(self):
        return self.host.call("session.get", key=self.key)["agent"]

    @property
    def hearing(self):
        rows = self.host.call("harness.sessions")
        return next((row for row in rows if row["session"] == self.key), None)

    def shell(self):
        """Return a client with the variables that the session's shell commands have."""
        variable = "CLAUDE_CODE_SESSION_ID" if self.harness == "claude" else "CODEX_THREAD_ID"
        return self.host.client(env={variable: self.session}, cwd=str(self.cwd))

    @property
    def bell(self):
        return Path(bell_file(self.host.home, self.session))

    def answer_bell(self):
        """Wait for the bell as Claude Code does, until a ring starts a turn."""

        def rung():
            if self.bell.read_text():
                self.bell.write_text("")
                return self("FileChanged").text
            return None

        return until(rung, "the bell to start a turn")
