"""Codex. Its windows run their sessions in one shared server, through which they are woken."""

import importlib
import math
import subprocess
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import trio
from pydantic import ValidationError

from rhizod.agents.process import Process
from rhizod.edits.kinds import Edit, Entry, Item
from rhizod.edits.site import Site
from rhizod.harnesses.events import Answer, Event, Kind, Output
from rhizod.harnesses.interface import Harness, Payload, Unwakeable, adapter
from rhizod.harnesses.parcels import Parcel
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions, accompanies
from rhizod.harnesses.transcripts import TURN_ENDED, TURN_INTERRUPTED, Deed, Format, Record

if TYPE_CHECKING:
    from rhizod.harnesses.adapters._codex_server import AppServer

KINDS: dict[str, Kind] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "turn_start",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "Stop": "turn_end",
    "Interrupt": "interrupted",
    "SessionEnd": "session_end",
}
UNLOADED_AFTER = 90
"""Seconds within which Codex drops an idle thread that no window shows. It takes about 60."""
NUDGE = "[RHIZO] Mail has come from another agent. This prompt is automatic, and not your user's."


class Transcripts(Format):
    """Raw `response_item` lines are passed over: compaction puts the user's words among them."""

    pattern = "sessions/*/*/*/rollout-*.jsonl"
    _TOOLS = {
        "CommandExecution": "shell",
        "FileChange": "apply_patch",
        "ImageView": "view_image",
        "WebSearch": "web_search",
    }

    def session(self, path: Path) -> str:
        return path.stem[len("rollout-2026-01-02T03-04-05-") :]

    def read(self, line: Payload) -> Record:
        record = Record(timestamp=line.text("timestamp"), deeds=self._deeds(line))
        if line.text("type") == "session_meta":
            record.cwd = line.text("payload", "cwd")
            record.branch = line.text("payload", "git", "branch")
            record.subagent = line.find("payload", "source", "subagent") is not None
        return record

    def _deeds(self, line: Payload) -> list[Deed]:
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

    def _completed(self, item: Payload) -> list[Deed]:
        match kind := item.text("type"):
            case "AgentMessage":
                return [("text", "".join(part.text("text") for part in item.parts("content")))]
            case "McpToolCall":
                return [("tool", f"mcp__{item.text('server')}__{item.text('tool')}")]
            case "CollabAgentToolCall" | "DynamicToolCall":
                return [("tool", item.text("tool"))]
        return [("tool", self._TOOLS[kind])] if kind in self._TOOLS else []


@adapter
class Codex(Harness):
    name = "codex"
    title = "Codex"
    programs = ("codex",)
    next_step = "Start Codex and trust Rhizo's hooks when it asks. Until then it skips them."
    session_variables = ("CODEX_SESSION_ID", "CODEX_THREAD_ID")
    wakes = True
    transcripts = Transcripts()

    def folder(self, site: Site) -> Path:
        return site.folder("CODEX_HOME", ".codex")

    def hooks(self, site: Site) -> list[Edit]:
        line = site.command("rhizo-hook", self.name)
        command = {"type": "command", "command": line, "timeout": 3}
        # Only fields that are always there: if one is missing, Codex makes no call.
        fields = ("hook_event_name", "session_id", "cwd", "tool_name", "tool_input")
        given = {field: f"${{{field}}}" for field in fields}
        tool = {"type": "mcp_tool", "server": "rhizo", "tool": "hook", "input": given, "timeout": 3}
        file = self._settings(site) / "hooks.json"
        return [
            Item(file, ("hooks", event), {"hooks": [tool if "Tool" in event else command]})
            for event in KINDS
        ]

    def mcp(self, site: Site) -> list[Edit]:
        server = site.mcp_server(self.name) | {"default_tools_approval_mode": "approve"}
        return [Entry(self._settings(site) / "config.toml", ("mcp_servers", "rhizo"), server)]

    def instructions_file(self, site: Site) -> Path:
        return (site.project or self.folder(site)) / "AGENTS.md"

    def _settings(self, site: Site) -> Path:
        return site.project / ".codex" if site.project else self.folder(site)

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS:
            return None
        tool = payload.text("tool_name")
        return Event(
            kind=KINDS[name],
            session=payload.text("session_id"),
            subagent=bool(payload.get("agent_id")),
            carries=True,
            cwd=payload.text("cwd") or None,
            transcript=payload.text("transcript_path") or None,
            tool=tool,
            patch=payload.text("tool_input", "command") if tool == "apply_patch" else "",
            text=payload.text("last_assistant_message"),
            details={"nudged": ""} if name == "UserPromptSubmit" else {},
        )

    def render(self, name: str, answer: Answer) -> Output:
        if name == "Stop" and answer.context:
            return Output.of({"decision": "block", "reason": answer.context})
        return Output.specific_to(name, answer)

    def session_in(self, meta: Mapping[str, Any]) -> str | None:
        return Payload(meta).text("sessionId") or Payload(meta).text("threadId") or None

    async def wake(self, session: Session, parcel: Parcel) -> None:
        if not (program := Program.of(session.owner)):
            raise Unwakeable("Its Codex process cannot be found.")
        if not program.is_shared_server:
            await _nudge(session, program)
        async with program.connect() as server:
            # Its Stop hook is answered a moment before the turn is really over.
            while (thread := await _read(server, session.id)).text("status", "type") == "active":
                if session.busy:
                    raise Unwakeable("It has begun a turn of its own.")
                await trio.sleep(0.05)
            if thread.text("status", "type") == "notLoaded" or await _is_unseen(session, thread):
                raise Unwakeable(
                    "Its window was closed.", "Run `codex resume`, and it gets its mail."
                )
            # A tool's result has no user's authority, and nothing here changes a permission.
            result = {"namespace": "mcp__rhizo", "name": "inbox", "output": parcel.text}
            try:
                await server.call("turn/start", threadId=session.id, input=[], toolOutput=result)
            except (trio.Cancelled, OSError):  # no answer, so the turn may have begun
                parcel.abandon()
                raise

    async def interrupt(self, session: Session) -> None:
        if not ((program := Program.of(session.owner)) and program.is_shared_server):
            raise Unwakeable("Only Codex's background server takes interruptions.")
        async with program.connect() as server:
            turns = await server.call("thread/turns/list", threadId=session.id, limit=1)
            for turn in turns.parts("data"):
                await server.call("turn/interrupt", threadId=session.id, turnId=turn.text("id"))

    async def has_stopped(self, session: Session) -> bool:
        return await _status(session) in ("idle", "systemError", "notLoaded")

    async def has_closed(self, session: Session) -> bool:
        return await _status(session) == "notLoaded"

    async def discover(self, process: Process) -> list[Event]:
        """A new window runs no hook until its first prompt."""
        if (program := Program.of(process)) and program.is_shared_server:
            with suppress(Unwakeable):
                async with program.connect() as server:
                    return await _loaded_sessions(server)
        return []

    async def await_new_session(self, process: Process) -> bool:
        """A second window may start no MCP server either."""
        if (program := Program.of(process)) and program.is_shared_server:
            with suppress(Unwakeable):
                async with program.connect(math.inf) as server:
                    await server.await_notification("thread/started")
                return True
        return False


@dataclass(frozen=True)
class Program:
    """A running Codex: a window, or the server behind windows."""

    process: Process
    path: str
    arguments: list[str]
    cwd: str
    environment: dict[str, str]

    @classmethod
    def of(cls, process: Process | None) -> "Program | None":
        with suppress(psutil.Error):
            if process and process.is_alive:
                p = psutil.Process(process.pid)
                return cls(process, p.exe(), p.cmdline()[1:], p.cwd(), p.environ())
        return None

    @property
    def home(self) -> Path:
        usual = Path(self.environment.get("HOME", "/"), ".codex")
        return Path(self.environment.get("CODEX_HOME") or usual)

    @property
    def is_shared_server(self) -> bool:
        return self.arguments[:1] == ["app-server"] and "unix://" in self.arguments

    @property
    def is_window(self) -> bool:
        without_screen = {"app-server", "exec", "e", "queue", "sandbox"}
        return Path(self.path).name == "codex" and not without_screen & set(self.arguments)

    @asynccontextmanager
    async def connect(self, patience: float = 5) -> AsyncIterator["AppServer"]:
        client = await trio.to_thread.run_sync(
            importlib.import_module, "._codex_server", __package__
        )
        socket = self.home / "app-server-control" / "app-server-control.sock"
        async with client.connect(socket, patience) as server:
            yield server


async def _read(server: "AppServer", thread_id: str) -> Payload:
    return (await server.call("thread/read", threadId=thread_id)).part("thread")


async def _loaded_sessions(server: "AppServer") -> list[Event]:
    found = []
    for each in (await server.call("thread/loaded/list")).get("data", []):
        with suppress(Unwakeable, ValidationError):
            thread = await _read(server, each)
            if not (thread.get("parentThreadId") or thread.get("ephemeral")):
                found.append(Event(kind="said", session=each, cwd=thread.text("cwd")))
    return found


async def _status(session: Session) -> str | None:
    with suppress(Unwakeable):
        if (program := Program.of(session.owner)) and program.is_shared_server:
            async with program.connect() as server:
                return (await _read(server, session.id)).text("status", "type")
    return None


async def _nudge(session: Session, program: Program) -> None:
    """A queued prompt speaks as the user, so it holds no mail: the hook that it fires does."""
    if not program.is_window:
        raise Unwakeable("This Codex has no window to wake.")
    if not session.details.get("nudged"):
        command = [program.path, "queue", "--thread", session.id, "--message", NUDGE]
        try:
            with trio.fail_after(20):
                await trio.run_process(
                    command, env=program.environment, capture_stdout=True, capture_stderr=True
                )
        except (OSError, subprocess.CalledProcessError, trio.TooSlowError):
            raise Unwakeable("`codex queue` failed.") from None
        session.details["nudged"] = "yes"
    raise Unwakeable("It runs outside Codex's server, and takes about 10 s to see a queued prompt.")


@accompanies
async def note_windows(session: Session) -> None:
    if isinstance(session.harness, Codex) and "windows" not in session.details:
        await _guess_windows(session)


async def _guess_windows(session: Session) -> None:
    """Codex does not say which window shows a thread. It is likely a new one in its folder."""
    if not ((server := Program.of(session.owner)) and server.is_shared_server):
        return
    windows = await trio.to_thread.run_sync(_windows_of, server)
    sessions = session.daemon.part(Sessions)
    taken = {each.details.get("windows") for each in sessions.live.values() if each is not session}
    likely = [w for w in windows if w.cwd == session.cwd and w.process.key not in taken]
    session.details |= {"windows": " ".join(w.process.key for w in likely or windows), "gone": ""}
    sessions.save(session)


def _windows_of(server: Program) -> list[Program]:
    named = (p.pid for p in psutil.process_iter(["name"]) if p.info["name"] == "codex")
    programs = filter(None, (Program.of(Process.find(pid)) for pid in named))
    return [each for each in programs if each.is_window and each.home == server.home]


async def _is_unseen(session: Session, thread: Payload) -> bool:
    """Whether its window has gone, while Codex still keeps the thread and would run it."""
    if thread.text("originator") != "codex-tui" or "windows" not in session.details:
        return False
    for key in session.details["windows"].split():
        if (found := Process.find(int(key.partition(":")[0]))) and found.key == key:
            return False
    session.details["gone"] = session.details["gone"] or str(time.time())
    if time.time() - max(float(session.details["gone"]), session.active_at) < UNLOADED_AFTER:
        return True
    await _guess_windows(session)  # it is still loaded, so some other window shows it
    return False
