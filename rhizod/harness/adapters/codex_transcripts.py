"""Reads the transcripts that Codex writes."""

from pathlib import Path

from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.transcripts import (
    TURN_ENDED,
    TURN_INTERRUPTED,
    AssistantAction,
    Format,
    TokenUsage,
    TranscriptLine,
)


class Transcripts(Format):
    """Codex's transcript format, the `rollout-*.jsonl` files.

    Text is never taken from raw `response_item` lines, because compaction puts the user's words
    among them.
    """

    pattern = "sessions/*/*/*/rollout-*.jsonl"
    archived = ("archived_sessions/rollout-*.jsonl",)
    _TOOLS = {
        "CommandExecution": "shell",
        "FileChange": "apply_patch",
        "ImageView": "view_image",
        "WebSearch": "web_search",
    }

    def session(self, path: Path) -> str:
        return path.stem[len("rollout-2026-01-02T03-04-05-") :]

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
        tokens = count.number("info", "total_token_usage", "total_tokens")
        return TokenUsage(tokens, resets_at=max(resets, default=None))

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
        match kind := item.text("type"):
            case "AgentMessage":
                return [("text", "".join(part.text("text") for part in item.parts("content")))]
            case "McpToolCall":
                return [("tool", f"mcp__{item.text('server')}__{item.text('tool')}")]
            case "CollabAgentToolCall" | "DynamicToolCall":
                return [("tool", item.text("tool"))]
        return [("tool", self._TOOLS[kind])] if kind in self._TOOLS else []
