"""The adapter for Claude Code.

Claude Code is woken through a bell file that it watches, so no hook has to wait or can expire.
"""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from rhizoctl.common.home import Home
from rhizoctl.common.session_files import bell_file
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, Item
from rhizod.core.config.settings import DAY
from rhizod.harness.adapters.claude_starter import ClaudeStarter
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import Harness, SessionView, adapter
from rhizod.harness.sessions.obstacles import (
    SHOWN_WITHIN,
    Cause,
    Decision,
    Dialog,
    Failure,
    describe_call,
    describe_questions,
    is_from_person,
)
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

KINDS: dict[str, Kind] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "turn_start",
    "PreToolUse": "before_tool",
    "PermissionRequest": "dialog_opened",
    "PostToolUse": "after_tool",
    "PostToolBatch": "after_tool",
    "Stop": "turn_end",
    "StopFailure": "interrupted",
    "Notification": "interrupted",
    "FileChanged": "bell",
    "CwdChanged": "moved",
    "SessionEnd": "session_end",
}
EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
PATH_FIELDS = ("file_path", "notebook_path")
CAUSES: dict[str, Cause] = {"rate_limit": "rate_limit", "billing_error": "quota"}
TOKEN_FIELDS = ("input", "cache_creation_input", "cache_read_input", "output")
FINISHED = ("completed", "failed", "killed", "stopped")
MENU_IS_OPEN = (
    "Its window shows a menu, as it does at a usage limit, and takes no mail until a key is "
    "pressed there. Press Esc in that window."
)
MAIN = "main"
"""A dialog's `ref` says who is asking: this value for the main agent, or a subagent's id."""
TURN_BEGINS_WITHIN = 5
"""Seconds after a prompt or a wake within which Claude Code shows itself as busy."""


def _usage(line: Payload) -> TokenUsage | None:
    """Read the count of an answer, or of a call outside the conversation, such as compaction."""
    if line.text("type") == "assistant":
        counts, request = line.part("message", "usage"), line.text("message", "id")
    elif line.text("attachment", "type") == "model_call":
        counts, request = line.part("attachment", "came", "usage"), ""
    else:
        return None
    tokens = sum(counts.number(f"{field}_tokens") for field in TOKEN_FIELDS)
    resets_at = line.number("quotaLimits", "resetsAt") if line.get("error") else 0
    return TokenUsage(tokens, request or line.text("uuid"), resets_at or None)


class SubagentFiles(ExtraUsageFiles):
    def of(self, transcript: Path) -> list[Path]:
        folder = transcript.with_suffix("") / "subagents"
        return [*folder.rglob("*.jsonl"), *folder.rglob("*.jsonl.record")]

    def read(self, line: Payload) -> TranscriptLine:
        return TranscriptLine(timestamp=line.text("timestamp"), usage=_usage(line))


class ToolCalls(Format):
    def read(self, line: Payload) -> TranscriptLine:
        calls = []
        for block in line.parts("message", "content"):
            if block.text("type") == "tool_use":
                digest = digest_of(block.get("input"))
                calls.append(CallPart(block.text("id"), block.text("name"), digest))
            elif block.text("type") == "tool_result":
                failed = bool(block.get("is_error"))
                calls.append(CallPart(block.text("tool_use_id"), failed=failed))
        if line.text("message", "stop_reason") == "end_turn":
            calls.append(END_OF_TURN)
        return TranscriptLine(timestamp=line.text("timestamp"), calls=calls)


class Transcripts(Format):
    pattern = "projects/*/*.jsonl"
    side_files = SubagentFiles()
    calls = ToolCalls()

    def read(self, line: Payload) -> TranscriptLine:
        return TranscriptLine(
            timestamp=line.text("timestamp"),
            deeds=self._deeds(line),
            prompt=self._prompt(line),
            cwd=line.text("cwd"),
            branch=line.text("gitBranch"),
            title=line.text("customTitle"),
            automatic_title=line.text("aiTitle"),
            subagent=bool(line.get("isSidechain")),
            usage=_usage(line),
        )

    def _prompt(self, line: Payload) -> str:
        if line.text("type") != "user" or line.get("isMeta"):
            return ""
        return line.text("message", "content") or line.texts("message", "content")

    def _deeds(self, line: Payload) -> list[AssistantAction]:
        blocks = line.parts("message", "content")
        texts = [block.text("text") for block in blocks if block.text("type") == "text"]
        if line.text("type") == "user" and texts and texts[0].startswith("[Request interrupted"):
            return [TURN_INTERRUPTED]
        is_made_up = line.get("isMeta") or line.text("message", "model") == "<synthetic>"
        if line.text("type") != "assistant" or is_made_up:
            return []
        deeds: list[AssistantAction] = [("text", text) for text in texts]
        deeds += [("tool", b.text("name")) for b in blocks if b.text("type") == "tool_use"]
        # Each block of an answer has its own line, and a reasoning line says `end_turn` too.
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
    script_arguments = ("-p", "--print")
    without_hook = {"CwdChanged": "Once a session changes folder, mail no longer wakes it."}
    wakes = True
    waits_at_dialogs = True
    guarded_tools = EDITORS
    transcripts = Transcripts()
    starter = ClaudeStarter()
    own_variables = (
        *("CLAUDECODE", "CLAUDE_EFFORT", "CLAUDE_ENV_FILE", "CLAUDE_PROJECT_DIR", "AI_AGENT"),
        *("CLAUDE_CODE_SESSION_*", "CLAUDE_CODE_MESSAGING_*", "CLAUDE_CODE_CHILD_*"),
        *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH", "CLAUDE_CODE_SSE_PORT"),
        *("CLAUDE_CODE_STARTER_*", "CLAUDE_CODE_PERSONS_*"),
    )

    def folder(self, site: InstallSite) -> Path:
        return site.folder("CLAUDE_CONFIG_DIR", ".claude")

    def hooks(self, site: InstallSite) -> list[Edit]:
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
            "PermissionRequest": command(timeout=DAY),
            "PostToolUse": {"matcher": "|".join(EDITORS)} | tool("tool_name"),
            "PostToolBatch": tool(),
            "Stop": command(),
            "StopFailure": command(),
            "Notification": {"matcher": "idle_prompt"} | command(),
            "FileChanged": command(asyncRewake=True),
            "CwdChanged": command(),
            "SessionEnd": command(),
        }
        return [Item(self._settings(site), ("hooks", e), group) for e, group in groups.items()]

    def mcp(self, site: InstallSite) -> list[Edit]:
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

    def skills_folder(self, site: InstallSite) -> Path:
        return self._settings(site).with_name("skills")

    def instructions_file(self, site: InstallSite) -> Path:
        return (site.project or self.folder(site)) / "CLAUDE.md"

    def _settings(self, site: InstallSite) -> Path:
        return (site.project / ".claude" if site.project else self.folder(site)) / "settings.json"

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS or "cursor_version" in payload:  # Cursor runs these hooks too
            return None
        if name == "Notification" and payload.text("notification_type") != "idle_prompt":
            return None
        if (name, payload.text("reason")) == ("SessionEnd", "clear"):
            return None  # the session that starts next replaces this one
        if (name, payload.text("event")) == ("FileChanged", "unlink"):
            return None
        tool, asker = payload.text("tool_name"), payload.text("agent_id") or MAIN
        text = payload.text("last_assistant_message")
        failure = Failure(cause=CAUSES.get(payload.text("error"), "api_error"), text=text)
        return Event(
            kind=KINDS[name],
            session=payload.text("session_id"),
            subagent=bool(payload.get("agent_id")),
            replaces=payload.text("source") == "clear",
            carries=True,
            cwd=payload.text("new_cwd") or payload.text("cwd") or None,
            transcript=payload.text("transcript_path") or None,
            tool=tool,
            paths=[payload.text("tool_input", f) for f in PATH_FIELDS if tool in EDITORS],
            text="" if name == "StopFailure" else text,
            by_person=name == "UserPromptSubmit" and is_from_person(payload.text("prompt")),
            background=_background(payload) if name == "Stop" else None,
            failure=failure if name == "StopFailure" else None,
            dialog=_dialog(payload, asker) if name == "PermissionRequest" else None,
            closes=asker if name == "PostToolBatch" else None,
        )

    def render(self, name: str, answer: Answer) -> Output:
        if name == "FileChanged" and answer.context:
            return Output(stdout="", stderr=answer.context, code=2)
        ending = {"continue": False, "stopReason": answer.stop} if answer.stop else {}
        return Output.specific_to(name, answer, **ending)

    def is_scripted(self, event: Event, arguments: Sequence[str], env: Mapping[str, str]) -> bool:
        """Whether this is a one-prompt run. A run that reads a stream of prompts is not."""
        if "--input-format stream-json" in " ".join(arguments).replace("=", " "):
            return False
        return env.get("CLAUDE_CODE_SESSION_ATTENDED") == "0" or self.has_script_argument(arguments)

    def render_decision(self, payload: Payload, decision: Decision) -> Output:
        verdict: dict[str, Any] = {"behavior": "allow"}
        if not decision.allow:
            verdict = {"behavior": "deny", "message": decision.text or "Your user denied this."}
        elif payload.text("tool_name") == "AskUserQuestion":
            answers = {payload.text("tool_input", "questions", 0, "question"): decision.text}
            verdict["updatedInput"] = payload.part("tool_input") | {"answers": answers}
        output = {"hookEventName": "PermissionRequest", "decision": verdict}
        return Output.of({"hookSpecificOutput": output})

    def bell(self, home: Home, session_id: str) -> Path:
        return Path(bell_file(home, session_id))

    async def unreported(self, session: SessionView) -> Event | None:
        """Infer an interruption, or a dialog's opening or closing, from Claude Code's status file.

        No hook runs after Esc or at a dialog's end, but the file behind `claude agents` changes.
        """
        shown, now = _status_of(session), time.time()
        status, at = shown.text("status"), shown.number("statusUpdatedAt") / 1000
        is_new = at > session.active_at
        if status == "waiting":
            if session.dialogs or not (is_new or now > session.active_at + SHOWN_WITHIN):
                return None
            text = f"A dialog is open in its window: {shown.text('waitingFor')}."
            if not session.busy and shown.text("waitingFor") == "dialog open":
                text = MENU_IS_OPEN
            kind: Literal["question", "permission"] = (
                "permission" if "permission" in text else "question"
            )
            dialog = Dialog(kind=kind, text=text, ref=MAIN, since=at or now)
            return Event(kind="dialog_opened", session=session.id, dialog=dialog)
        has_settled = is_new or now > session.active_at + TURN_BEGINS_WITHIN
        # The status is `shell` between turns if a command runs in the background.
        if status in ("idle", "shell") and session.busy and has_settled:
            ago = max(now - at, 0)
            return Event(kind="interrupted", session=session.id, by_person=is_new, ago=ago)
        # Background work that ends by itself begins a turn. The person may also end it.
        if status == "idle" and session.background and is_new and now > at + TURN_BEGINS_WITHIN:
            return Event(kind="said", session=session.id, background=[])
        opened_at = max((each.since for each in session.dialogs), default=math.inf)
        if at > opened_at or now >= opened_at + SHOWN_WITHIN:
            return Event(kind="dialog_closed", session=session.id)
        return None

    def tidy(self, home: Home, live: set[str]) -> None:
        """Remove old bell files.

        A bell is not removed when its session ends, because Claude Code would report that as an
        event.
        """
        for bell in Path(home.run).glob("bells/claude-*"):
            is_old = bell.stat().st_mtime < time.time() - 7 * DAY
            if is_old and bell.name.removeprefix("claude-") not in live:
                bell.unlink()


def _background(payload: Payload) -> list[str]:
    tasks = payload.parts("background_tasks")
    return [each.text("id")[:200] for each in tasks if each.text("status") not in FINISHED]


def _dialog(payload: Payload, asker: str) -> Dialog:
    tool, arguments = payload.text("tool_name"), payload.part("tool_input")
    if tool == "AskUserQuestion":
        questions = arguments.parts("questions")
        text = describe_questions(questions)
        return Dialog(kind="question", text=text, ref=asker, answerable=len(questions) == 1)
    # Approving a plan also chooses a permission mode, which a yes cannot say.
    text, answerable = describe_call(tool, arguments), tool != "ExitPlanMode"
    return Dialog(kind="permission", text=text, ref=asker, answerable=answerable)


def _status_of(session: SessionView) -> Payload:
    """Read the status file that Claude Code keeps for the session's process."""
    if not (session.owner and session.transcript):
        return Payload()
    folder = Path(session.transcript).parent.parent.parent
    try:
        return Payload.parse((folder / f"sessions/{session.owner.pid}.json").read_text())
    except (OSError, ValueError):
        return Payload()
