"""Reads the transcripts that Codex writes."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.tool_calls import END_OF_TURN, CallPart, digest_of
from rhizod.harness.sessions.transcripts import (
    TURN_ENDED,
    TURN_INTERRUPTED,
    AssistantAction,
    ExtraUsageFiles,
    Format,
    TokenUsage,
    TranscriptLine,
)

LONGEST_HEADER = 1024 * 1024
_TOOLS = {
    "CommandExecution": "shell",
    "FileChange": "apply_patch",
    "ImageView": "view_image",
    "WebSearch": "web_search",
}
_REJECTIONS = (
    *("apply_patch verification failed", "failed to parse function arguments"),
    *("unsupported call", "unsupported custom tool call", "exec_command failed"),
    *("Command blocked by PreToolUse hook", "Tool call blocked by PreToolUse hook"),
)
"""How the output of a call that never ran begins. Nothing else marks it as failed."""


def _thread_of(path: Path) -> str:
    return path.stem[len("rollout-2026-01-02T03-04-05-") :]


class SubagentFiles(ExtraUsageFiles):
    """The transcripts of subagents, which are filed among all others under their first day."""

    def of(self, transcript: Path) -> list[Path]:
        first_day, found = transcript.parent, []
        if len(first_day.parents) < 3:
            return []
        for day in first_day.parents[2].glob("*/*/*"):
            for path in day.glob("rollout-*.jsonl") if day >= first_day else ():
                with suppress(OSError, EOFError):
                    if path != transcript and _session_of(self, path) == _thread_of(transcript):
                        found.append(path)
        return found

    def read(self, line: Payload) -> TranscriptLine:
        """Read a request's tokens, unless they were copied with the main thread's history."""
        record, request = TranscriptLine(timestamp=line.text("timestamp")), line.part("payload")
        is_subagents = request.text("thread_id") != request.text("session_id")
        if line.text("type") == "token_usage_record" and is_subagents:
            tokens = request.number("usage", "total_tokens")
            record.usage = TokenUsage(tokens, request.text("response_id"))
        return record


@lru_cache(maxsize=4096)
def _session_of(format: Format, path: Path) -> str:
    """Return the id of the main thread above a transcript's. Raises `EOFError` if it is too new."""
    with format.open(path) as file:
        header = file.readline(LONGEST_HEADER)
    if not header.endswith(b"\n"):
        raise EOFError
    return Payload.parse(header.decode(errors="replace")).text("payload", "session_id")


class ToolCalls(Format):
    """Reads the items of calls that ran, also inside a script, and the errors of rejected calls."""

    _ARGUMENTS = {
        "CommandExecution": ("command", "cwd"),
        "McpToolCall": ("arguments",),
        "DynamicToolCall": ("arguments",),
        "CollabAgentToolCall": ("prompt", "receiver_thread_ids"),
        "FileChange": ("changes",),
        "ImageView": ("path",),
        "WebSearch": ("query",),
    }

    def read(self, line: Payload) -> TranscriptLine:
        part = self._part(line.part("payload"))
        return TranscriptLine(timestamp=line.text("timestamp"), calls=[part] if part else [])

    def _part(self, payload: Payload) -> CallPart | None:
        item, call = payload.part("item"), payload.text("call_id")
        match payload.text("type"):
            case "task_complete" | "turn_aborted":
                return END_OF_TURN
            case "item_completed" if fields := self._ARGUMENTS.get(item.text("type")):
                digest = digest_of([item.get(field) for field in fields])
                failed = item.text("status") in ("failed", "declined")
                return CallPart(item.text("id"), _tool_of(item), digest, failed)
            case "function_call" | "custom_tool_call":
                digest = digest_of(payload.text("arguments") or payload.text("input"))
                return CallPart(call, payload.text("name"), digest)
            case "function_call_output" | "custom_tool_call_output":
                is_rejected = payload.text("output").startswith(_REJECTIONS)
                return CallPart(call, failed=True) if is_rejected else None
        return None


def _tool_of(item: Payload) -> str:
    """Return the name of the tool that an item is a call of, or "" if it is no call."""
    match kind := item.text("type"):
        case "McpToolCall":
            return f"mcp__{item.text('server')}__{item.text('tool')}"
        case "CollabAgentToolCall" | "DynamicToolCall":
            return item.text("tool")
    return _TOOLS.get(kind, "")


class Transcripts(Format):
    """Codex's transcript format, the `rollout-*.jsonl` files.

    Text is never taken from raw `response_item` lines, because compaction puts the user's words
    among them.
    """

    pattern = "sessions/*/*/*/rollout-*.jsonl"
    archived = ("archived_sessions/rollout-*.jsonl",)
    side_files = SubagentFiles()
    calls = ToolCalls()

    def session(self, path: Path) -> str:
        return _thread_of(path)

    def read(self, line: Payload) -> TranscriptLine:
        record = TranscriptLine(timestamp=line.text("timestamp"), deeds=self._actions(line))
        if line.text("type") == "session_meta":
            record.cwd = line.text("payload", "cwd")
            record.branch = line.text("payload", "git", "branch")
            record.subagent = line.find("payload", "source", "subagent") is not None
        if line.text("payload", "item", "type") == "UserMessage":
            record.prompt = line.texts("payload", "item", "content")
        if line.text("payload", "type") == "token_count":
            record.usage = self._usage(line.part("payload"))
        return record

    def _usage(self, count: Payload) -> TokenUsage:
        windows = (count.part("rate_limits", name) for name in ("primary", "secondary"))
        resets = (
            each.number("resets_at") for each in windows if each.number("used_percent") >= 100
        )
        total = count.number("info", "total_token_usage", "total_tokens")
        last = count.number("info", "last_token_usage", "total_tokens") or total
        # Codex repeats a count, so the running total is what tells requests apart.
        return TokenUsage(min(last, total), str(total), max(resets, default=None), total)

    def _actions(self, line: Payload) -> list[AssistantAction]:
        match line.text("type"), line.text("payload", "type"):
            case "event_msg", "task_complete":
                return [TURN_ENDED]
            case "event_msg", "turn_aborted":
                return [TURN_INTERRUPTED]
            case "event_msg", "item_completed" if isinstance(
                item := line.find("payload", "item"), dict
            ):
                return self._completed(Payload(item))
            # Older transcripts have no completed items, and do not number their lines.
            case "event_msg", "agent_message":
                return [("text", line.text("payload", "message"))]
            case "response_item", "function_call" | "custom_tool_call" if "ordinal" not in line:
                parts = (line.text("payload", "namespace"), line.text("payload", "name"))
                return [("tool", "__".join(filter(None, parts)))]
        return []

    def _completed(self, item: Payload) -> list[AssistantAction]:
        if item.text("type") == "AgentMessage":
            return [("text", "".join(part.text("text") for part in item.parts("content")))]
        return [("tool", tool)] if (tool := _tool_of(item)) else []
