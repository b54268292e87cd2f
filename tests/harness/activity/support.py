"""Transcripts in the shapes that harnesses write, and sessions that write them."""

import itertools
import json
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

from tests.harness.adapters.support import Window
from tests.support.host import until

SECRET = "ghp_" + "a1B2" * 9


def stamp(ago=0):
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat().replace("+00:00", "Z")


class Log:
    """Every word that must stay hidden is written as HIDDEN."""

    def __init__(self, path, key, cwd, ago):
        self.path, self.key, self.cwd, self.ago = path, key, str(cwd), ago
        self.id = key.partition(":")[2]
        path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, *lines):
        with self.path.open("a") as file:
            file.writelines(f"{json.dumps(line)}\n" for line in lines)
        return self

    def turn(self, text):
        return self.prompt().tool().say(text, ends=True)


class ClaudeLog(Log):
    def __init__(self, home, session=None, *, cwd="/home/dev/shop", ago=0):
        session = session or str(uuid.uuid4())
        path = home / ".claude/projects/-home-dev-shop" / f"{session}.jsonl"
        super().__init__(path, f"claude:{session}", cwd, ago)

    def line(self, kind, content, stop=None, **more):
        message = {"role": kind, "content": content, "stop_reason": stop}
        place = {"cwd": self.cwd, "sessionId": self.id, "gitBranch": "main", "isSidechain": False}
        return {"type": kind, "message": message, "timestamp": stamp(self.ago), **place} | more

    def prompt(self):
        return self.write(self.line("user", "HIDDEN prompt"))

    def tool(self, name="Bash"):
        use = {"type": "tool_use", "id": "t", "name": name, "input": {"command": "HIDDEN input"}}
        result = {"type": "tool_result", "content": [{"type": "text", "text": "HIDDEN output"}]}
        return self.write(self.line("assistant", [use]), self.line("user", [result]))

    def say(self, text, *, ends=False, **more):
        stop = "end_turn" if ends else "tool_use"
        return self.write(
            self.line("assistant", [{"type": "thinking", "thinking": "HIDDEN thought"}], stop),
            self.line("assistant", [{"type": "text", "text": text}], stop, **more),
        )

    def noise(self):
        words = [{"type": "text", "text": "HIDDEN"}]
        return self.tool("mcp__rhizo__send").write(
            self.line("assistant", words, "end_turn", isSidechain=True),
            self.line("user", words, isMeta=True),
            self.line("attachment", words),
            {"type": "api-request-blob", "message": {"role": "assistant", "content": words}},
            {"type": "last-prompt", "lastPrompt": "HIDDEN"},
        )


class CodexLog(Log):
    def __init__(self, home, session=None, *, cwd="/home/dev/shop", ago=0, source="vscode"):
        session = session or str(uuid.uuid4())
        path = home / f".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{session}.jsonl"
        super().__init__(path, f"codex:{session}", cwd, ago)
        meta = {"id": session, "cwd": self.cwd, "source": source, "git": {"branch": "main"}}
        self.write(self.line("session_meta", **meta))

    def line(self, kind, **payload):
        return {"timestamp": stamp(self.ago), "ordinal": 0, "type": kind, "payload": payload}

    def item(self, kind, **fields):
        item = {"type": kind, **fields}
        return self.write(self.line("event_msg", type="item_completed", item=item))

    def prompt(self):
        return self.item("UserMessage", content=[{"type": "text", "text": "HIDDEN prompt"}])

    def tool(self):
        self.write(self.line("response_item", type="function_call", name="exec_command"))
        return self.item("CommandExecution", command=["HIDDEN"], aggregated_output="HIDDEN")

    def say(self, text, *, ends=False):
        self.item("Reasoning", summary_text=["HIDDEN thought"])
        self.item("AgentMessage", content=[{"type": "Text", "text": text}])
        end = self.line("event_msg", type="task_complete", last_agent_message=text)
        return self.write(end) if ends else self

    def noise(self):
        words = [{"type": "output_text", "text": "HIDDEN"}]
        return self.item("McpToolCall", server="rhizo", tool="send", arguments="HIDDEN").write(
            self.line("response_item", type="message", role="assistant", content=words),
            self.line("compacted", message="HIDDEN"),
        )


class PiLog(Log):
    def __init__(self, home, *, cwd="/home/dev/shop"):
        session = str(uuid.uuid4())
        path = home / f".pi/agent/sessions/--shop--/2026-01-02T03-04-05-006Z_{session}.jsonl"
        super().__init__(path, f"pi:{session}", cwd, 0)
        self.write({"type": "session", "id": session, "timestamp": stamp(), "cwd": self.cwd})

    def message(self, role, *content, **more):
        message = {"role": role, "content": content} | more
        return self.write({"type": "message", "timestamp": stamp(), "message": message})

    def prompt(self):
        return self.message("user", {"type": "text", "text": "HIDDEN prompt"})

    def tool(self, name="bash"):
        self.message("assistant", {"type": "toolCall", "name": name, "arguments": "HIDDEN"})
        return self.message("toolResult", {"type": "text", "text": "HIDDEN"})

    def say(self, text, *, ends=False):
        blocks = ({"type": "thinking", "thinking": "HIDDEN"}, {"type": "text", "text": text})
        return self.message("assistant", *blocks, stopReason="stop" if ends else "toolUse")

    def noise(self):
        return self.tool("mcp__rhizo__send").write({"type": "compaction", "summary": "HIDDEN"})


class OpenCode2Log(Log):
    SESSIONS = "session_v2"
    TABLES = "CREATE TABLE session_message (session_id, type, seq, time_created, data)"

    def __init__(self, home, *, cwd="/home/dev/shop"):
        path = home / ".local/share/opencode/opencode.db"
        super().__init__(path, f"opencode:ses_{uuid.uuid4().hex}", cwd, 0)
        self.times = itertools.count(int(time.time() * 1000))
        columns = "id, parent_id, directory, title, time_created, time_updated"
        with closing(sqlite3.connect(path)) as db:
            db.executescript(f"CREATE TABLE {self.SESSIONS} ({columns}); {self.TABLES}")
        self.insert(self.SESSIONS, self.id, None, self.cwd, "A title", next(self.times), 0)
        self.insert(self.SESSIONS, "ses_child", self.id, self.cwd, "HIDDEN", next(self.times), 0)

    def insert(self, table, *row):
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
            db.execute(f"UPDATE {self.SESSIONS} SET time_updated = ?", (next(self.times),))
        return self

    def message(self, kind, **data):
        at = next(self.times)
        return self.insert("session_message", self.id, kind, at, at, json.dumps(data))

    def prompt(self):
        return self.message("user", text="HIDDEN prompt")

    def tool(self):
        return self.message(
            "assistant", content=[{"type": "tool", "name": "shell", "state": "HIDDEN"}]
        )

    def say(self, text, *, ends=False):
        content = [{"type": "reasoning", "text": "HIDDEN"}, {"type": "text", "text": text}]
        self.message("assistant", content=content)
        return self.message("idle", outcome="succeeded") if ends else self

    def noise(self):
        return self.message("synthetic", text="HIDDEN").message("compaction", summary="HIDDEN")


class OpenCode1Log(OpenCode2Log):
    SESSIONS = "session"
    TABLES = """CREATE TABLE message (id, time_created, data);
        CREATE TABLE part (id, message_id, session_id, time_created, data)"""

    def message(self, role, *parts, **more):
        self.insert("message", at := next(self.times), at, json.dumps({"role": role} | more))
        for part in parts:
            self.insert("part", next(self.times), at, self.id, at, json.dumps(part))
        return self

    def prompt(self):
        return self.message("user", {"type": "text", "text": "HIDDEN prompt"})

    def tool(self):
        return self.message("assistant", {"type": "tool", "tool": "bash", "state": "HIDDEN"})

    def say(self, text, *, ends=False):
        end = {"type": "step-finish", "reason": "stop" if ends else "tool-calls"}
        thought = {"type": "reasoning", "text": "HIDDEN"}
        return self.message("assistant", thought, {"type": "text", "text": text}, end)

    def noise(self):
        return self.message("assistant", {"type": "text", "text": "HIDDEN"}, summary=True)


LOGS = {"claude": ClaudeLog, "codex": CodexLog}
"""The transcript writers of the harnesses whose hooks name their transcripts."""
EVERY_LOG = LOGS | {"pi": PiLog, "opencode1": OpenCode1Log, "opencode2": OpenCode2Log}
SHELL_TOOL = dict(zip(EVERY_LOG, ("Bash", "shell", "bash", "bash", "shell"), strict=True))


class Speaker(Window):
    """A window with a transcript."""

    def __init__(self, host, name, harness="claude", **options):
        super().__init__(host, harness, name, **options)
        self.log = LOGS[harness](host.folder, self.session, cwd=self.cwd)
        self.transcript = self.log.path
        self.start()

    def turn(self, text):
        """Play a whole turn. Returns what its model was told at the start."""
        heard = self("UserPromptSubmit").text
        self.log.turn(text)
        self("Stop")
        return heard


class Watcher:
    """A client that follows a feed, as `rhizoctl follow` does."""

    def __init__(self, client, to):
        self.client, self.to = client, to
        self.position = client.call("feed.next", to=to)["position"]

    def until(self, last):
        """Return the items up to and including `last`."""
        seen = []

        def read_on():
            batch = self.client.call("feed.next", to=self.to, after=self.position, timeout=1)
            self.position = batch["position"]
            seen.extend(pairs(batch["items"]))
            return last in seen

        until(read_on, f"the feed to show {last}")
        return seen


def pairs(items):
    return [(item["kind"], item["text"]) for item in items]


def await_unread(client, count):
    until(lambda: sum(s["unread"] for s in client.call("feed.subscriptions")) >= count)
