"""Claude Code. It is woken through a file that it watches, so nothing waits and nothing expires."""

import time
from pathlib import Path
from typing import Any

from rhizoctl.hook import bell_of
from rhizod.config.settings import DAY
from rhizod.daemon.runtime import Daemon, service
from rhizod.edits.kinds import Edit, Entry, Item
from rhizod.edits.site import Site
from rhizod.harnesses.events import Answer, Event, Kind, Output
from rhizod.harnesses.interface import Harness, Payload, adapter
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.harnesses.transcripts import TURN_ENDED, TURN_INTERRUPTED, Deed, Format, Record

KINDS: dict[str, Kind] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "turn_start",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolBatch": "after_tool",
    "Stop": "turn_end",
    "StopFailure": "interrupted",
    "Notification": "interrupted",
    "FileChanged": "bell",
    "SessionEnd": "session_end",
}
EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
PATH_FIELDS = ("file_path", "notebook_path")
TURN_BEGINS_WITHIN = 5
"""Seconds after a prompt or a wake by which Claude Code shows itself as busy."""


class Transcripts(Format):
    pattern = "projects/*/*.jsonl"

    def read(self, line: Payload) -> Record:
        return Record(
            timestamp=line.text("timestamp"),
            deeds=self._deeds(line),
            cwd=line.text("cwd"),
            branch=line.text("gitBranch"),
            title=line.text("customTitle"),
            automatic_title=line.text("aiTitle"),
            subagent=bool(line.get("isSidechain")),
        )

    def _deeds(self, line: Payload) -> list[Deed]:
        blocks = line.parts("message", "content")
        texts = [block.text("text") for block in blocks if block.text("type") == "text"]
        if line.text("type") == "user" and texts and texts[0].startswith("[Request interrupted"):
            return [TURN_INTERRUPTED]
        is_made_up = line.get("isMeta") or line.text("message", "model") == "<synthetic>"
        if line.text("type") != "assistant" or is_made_up:
            return []
        deeds: list[Deed] = [("text", text) for text in texts]
        deeds += [("tool", b.text("name")) for b in blocks if b.text("type") == "tool_use"]
        # Each block of an answer has a line, and the line of its reasoning says `end_turn` too.
        ends = texts and line.text("message", "stop_reason") == "end_turn"
        return [*deeds, TURN_ENDED] if ends else deeds


@adapter
class Claude(Harness):
    name = "claude"
    title = "Claude Code"
    programs = ("claude",)
    next_step = "Restart any Claude Code that is running, so that it can be woken."
    session_variables = ("CLAUDE_CODE_SESSION_ID",)
    owner_variable = "CLAUDE_PID"
    wakes = True
    transcripts = Transcripts()

    def folder(self, site: Site) -> Path:
        return site.folder("CLAUDE_CONFIG_DIR", ".claude")

    def hooks(self, site: Site) -> list[Edit]:
        def command(**more: Any) -> dict[str, Any]:
            line = site.command("rhizo-hook", self.name)
            return {"hooks": [{"type": "command", "command": line, "timeout": 10, **more}]}

        def tool(*fields: str) -> dict[str, Any]:
            given: dict[str, Any] = {
                field: f"${{{field}}}"
                for field in ("hook_event_name", "session_id", "agent_id", "cwd", *fields)
            }
            if fields:
                given["tool_input"] = {field: f"${{tool_input.{field}}}" for field in PATH_FIELDS}
            call = {"type": "mcp_tool", "server": "rhizo", "tool": "hook", "input": given}
            return {"hooks": [call | {"timeout": 10}]}

        groups = {
            "SessionStart": command(),
            "UserPromptSubmit": command(),
            "PreToolUse": tool("tool_name"),
            "PostToolUse": {"matcher": "|".join(EDITORS)} | tool("tool_name"),
            "PostToolBatch": tool(),
            "Stop": command(),
            "StopFailure": command(),
            "Notification": {"matcher": "idle_prompt"} | command(),
            "FileChanged": command(asyncRewake=True),
            "SessionEnd": command(),
        }
        return [Item(self._settings(site), ("hooks", e), group) for e, group in groups.items()]

    def mcp(self, site: Site) -> list[Edit]:
        servers = site.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"
        server = {"type": "stdio"} | site.mcp_server(self.name)
        edits: list[Edit] = [
            Entry(
                site.project / ".mcp.json" if site.project else servers,
                ("mcpServers", "rhizo"),
                server,
            ),
            Item(self._settings(site), ("permissions", "allow"), "mcp__rhizo"),
        ]
        if site.project:
            edits.append(Item(self._settings(site), ("enabledMcpjsonServers",), "rhizo"))
        return edits

    def skills_folder(self, site: Site) -> Path:
        return self._settings(site).with_name("skills")

    def instructions_file(self, site: Site) -> Path:
        return (site.project or self.folder(site)) / "CLAUDE.md"

    def _settings(self, site: Site) -> Path:
        return (site.project / ".claude" if site.project else self.folder(site)) / "settings.json"

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS or "cursor_version" in payload:  # Cursor runs these hooks too
            return None
        if name == "Notification" and payload.text("notification_type") != "idle_prompt":
            return None
        if (name, payload.text("reason")) == ("SessionEnd", "clear"):
            return None  # the start that follows takes its place
        if (name, payload.text("event")) == ("FileChanged", "unlink"):
            return None
        tool = payload.text("tool_name")
        return Event(
            kind=KINDS[name],
            session=payload.text("session_id"),
            subagent=bool(payload.get("agent_id")),
            replaces=payload.text("source") == "clear",
            carries=True,
            cwd=payload.text("cwd") or None,
            transcript=payload.text("transcript_path") or None,
            tool=tool,
            paths=[payload.text("tool_input", f) for f in PATH_FIELDS if tool in EDITORS],
            text=payload.text("last_assistant_message"),
        )

    def render(self, name: str, answer: Answer) -> Output:
        if name == "FileChanged" and answer.context:
            return Output(stdout="", stderr=answer.context, code=2)
        return Output.specific_to(name, answer)

    def bell(self, session: Session) -> Path:
        return Path(bell_of(session.daemon.home, session.id))

    async def has_stopped(self, session: Session) -> bool:
        """No hook follows Esc, but the file behind `claude agents` changes."""
        if not (session.owner and session.transcript):
            return False
        folder = Path(session.transcript).parent.parent.parent
        try:
            state = Payload.parse((folder / f"sessions/{session.owner.pid}.json").read_text())
        except (OSError, ValueError):
            return False
        if state.text("status") != "idle" or not isinstance(
            at := state.get("statusUpdatedAt"), int
        ):
            return False
        return at > session.active_at * 1000 or time.time() - session.active_at > TURN_BEGINS_WITHIN


@service
async def remove_old_bells(daemon: Daemon) -> None:
    """Not when a session ends: Claude Code would report the removal, as one more event."""
    live = {key.replace(":", "-", 1) for key in daemon.part(Sessions).records}
    for bell in Path(daemon.home.run).glob("bells/claude-*"):
        if bell.name not in live and bell.stat().st_mtime < time.time() - 7 * DAY:
            bell.unlink()
