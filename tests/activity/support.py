"""Transcripts in the shapes that Claude Code and Codex write, and sessions that write them."""

import json
import time
import uuid
from datetime import UTC, datetime

from tests.harnesses.support import Window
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


LOGS = {"claude": ClaudeLog, "codex": CodexLog}
SHELL_TOOL = {"claude": "Bash", "codex": "shell"}


class Speaker(Window):
    """A window with a transcript."""

    def __init__(self, host, name, harness="claude", **options):
        super().__init__(host, harness, name, **options)
        self.log = LOGS[harness](host.folder, self.session, cwd=self.cwd)
        self.transcript = self.log.path
        self.start()

    def turn(self, text):
        """A whole turn. Returns what its model was told at the start."""
        heard = self("UserPromptSubmit").text
        self.log.turn(text)
        self("Stop")
        return heard


class Watcher:
    """Follows as `rhizoctl follow` does."""

    def __init__(self, client, to):
        self.client, self.to = client, to
        self.position = client.call("feed.next", to=to)["position"]

    def until(self, last):
        """The items up to and with `last`."""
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
