"""The adapter for Codex.

Codex calls a conversation a thread. Its terminal windows normally run their threads in one shared
background server (`codex app-server`), through which Rhizo wakes and interrupts them.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import trio
from pydantic import ValidationError

from rhizod.base import children
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, Item
from rhizod.core.agents.process import Process
from rhizod.harness.adapters import codex_background, codex_signals
from rhizod.harness.adapters.codex_program import CodexProcess
from rhizod.harness.adapters.codex_starter import CodexStarter
from rhizod.harness.adapters.codex_transcripts import Transcripts
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import ContextBatchView, Harness, SessionView, adapter
from rhizod.harness.sessions.obstacles import Decision, Dialog, is_from_person
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.state import FIRST_RETRY, LAST_RETRY, Unwakeable

if TYPE_CHECKING:
    from rhizod.harness.adapters._codex_server import AppServer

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
LISTED_WITHIN = 0.3
"""Seconds for which the `Stop` hook, which may carry mail, waits for background work's ids."""
WAKE_PROMPT = (
    "[RHIZO] Mail has come from another agent. This prompt is automatic, and not your user's."
)


@adapter
class Codex(Harness):
    name = "codex"
    title = "Codex"
    programs = ("codex",)
    next_step = "Start Codex and trust Rhizo's hooks when it asks. Until then it skips them."
    session_variables = ("CODEX_SESSION_ID", "CODEX_THREAD_ID")
    script_arguments = ("exec", "e", "review")
    wakes = True
    guarded_tools = ("apply_patch",)
    transcripts = Transcripts()
    starter = CodexStarter()
    own_variables = ("CODEX_CI", "CODEX_MANAGED_*", "CODEX_SANDBOX*", "CODEX_TOOL_CALL_ID")

    def folder(self, site: InstallSite) -> Path:
        return site.folder("CODEX_HOME", ".codex")

    def hooks(self, site: InstallSite) -> list[Edit]:
        line = site.command("rhizo-hook", self.name)
        command = {"type": "command", "command": line, "timeout": 3}
        # Name only fields that are always present: Codex skips the hook if a field is missing.
        fields = ("hook_event_name", "session_id", "cwd", "tool_name", "tool_input")
        given = {field: f"${{{field}}}" for field in fields}
        tool = {"type": "mcp_tool", "server": "rhizo", "tool": "hook", "input": given, "timeout": 3}
        file = self._settings(site) / "hooks.json"
        return [
            Item(file, ("hooks", event), {"hooks": [tool if "Tool" in event else command]})
            for event in KINDS
        ]

    def mcp(self, site: InstallSite) -> list[Edit]:
        server = site.mcp_server(self.name) | {"default_tools_approval_mode": "approve"}
        return [Entry(self._settings(site) / "config.toml", ("mcp_servers", "rhizo"), server)]

    def instructions_file(self, site: InstallSite) -> Path:
        return (site.project or self.folder(site)) / "AGENTS.md"

    def _settings(self, site: InstallSite) -> Path:
        return site.project / ".codex" if site.project else self.folder(site)

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS:
            return None
        tool = payload.text("tool_name")
        return Event(
            kind=KINDS[name],
            session=payload.text("session_id"),
            subagent=bool(payload.get("agent_id")),
            # Codex runs `SessionStart` with the first turn, which mail may have started.
            keeps_context=payload.text("source") in ("startup", "resume"),
            carries=True,
            cwd=payload.text("cwd") or None,
            transcript=payload.text("transcript_path") or None,
            tool=tool,
            patch=payload.text("tool_input", "command") if tool == "apply_patch" else "",
            text=payload.text("last_assistant_message"),
            by_person=name == "Interrupt"
            or (name == "UserPromptSubmit" and is_from_person(payload.text("prompt"))),
            details={"nudged": ""} if name == "UserPromptSubmit" else {},
        )

    def render(self, name: str, answer: Answer) -> Output:
        if name == "Stop" and answer.context:
            return Output.showing(answer, {"decision": "block", "reason": answer.context})
        return Output.specific_to(name, answer)

    def session_in(self, meta: Mapping[str, Any]) -> str | None:
        return Payload(meta).text("sessionId") or Payload(meta).text("threadId") or None

    async def wake(self, session: SessionView, batch: ContextBatchView) -> None:
        if not (codex := CodexProcess.of(session.owner)):
            raise Unwakeable("Its Codex process cannot be found.")
        if not codex.socket:
            await _queue_wake_prompt(session, codex)
        async with codex.connect() as server:
            # Codex's Stop hook is answered a moment before the turn is really over.
            while (thread := await _read_thread(server, session.id)).text(
                "status", "type"
            ) == "active":
                if session.busy:
                    raise Unwakeable("It has begun a turn of its own.")
                await trio.sleep(0.05)
            if thread.text("status", "type") == "notLoaded" or await _has_lost_window(
                session, thread
            ):
                raise Unwakeable(
                    "Its window was closed.", "Run `codex resume`, and it gets its mail."
                )
            # Mail goes in as a tool result, which lacks the user's authority. The call sets no
            # options, so the thread's permissions stay as they are.
            result = {"namespace": "mcp__rhizo", "name": "inbox", "output": batch.text}
            try:
                await server.call("turn/start", threadId=session.id, input=[], toolOutput=result)
            except (trio.Cancelled, OSError):  # no answer, so the turn may have begun
                batch.abandon()
                raise

    async def interrupt(self, session: SessionView) -> None:
        if not ((codex := CodexProcess.of(session.owner)) and codex.socket):
            raise Unwakeable("Only Codex's background server takes interruptions.")
        async with codex.connect() as server:
            turns = await server.call("thread/turns/list", threadId=session.id, limit=1)
            for turn in turns.parts("data"):
                await server.call("turn/interrupt", threadId=session.id, turnId=turn.text("id"))

    async def end_in_server(self, session: SessionView) -> bool:
        if not ((codex := CodexProcess.of(session.owner)) and codex.is_shared_server):
            return False
        with trio.CancelScope(shield=True):  # never leave the thread archived
            async with codex.connect(20) as server:
                await server.call("thread/archive", threadId=session.id)
            # Archiving unloaded the thread. Unarchive without the server, or the window would be
            # notified and load the thread again.
            await _run_codex(codex, "--no-daemon", "unarchive", session.id)
        return True

    async def decide(self, session: SessionView, dialog: Dialog, decision: Decision) -> str:
        if not (codex := CodexProcess.of(session.owner)):
            raise Unwakeable("Its Codex process cannot be found.")
        async with codex.connect() as server:
            await codex_signals.decide(server, dialog, decision)
        return "Codex takes no reason, so send yours as mail." if decision.text else ""

    async def unreported(self, session: SessionView) -> Event | None:
        codex = CodexProcess.of(session.owner)
        if (session.busy or session.background) and codex and codex.socket:
            with suppress(Unwakeable):
                async with codex.connect() as server:
                    if session.busy:
                        return await codex_signals.turn_end_event(server, session)
                    running = await codex_background.running(server, session.id)
                if running != list(session.background):
                    return Event(kind="said", session=session.id, background=running)
        return None

    async def background_work(self, session: SessionView, event: Event) -> list[str] | None:
        if not ((codex := CodexProcess.of(session.owner)) and codex.socket):
            return None
        with trio.move_on_after(LISTED_WITHIN if event.kind == "turn_end" else math.inf):
            with suppress(Unwakeable):
                async with codex.connect() as server:
                    return await codex_background.running(server, session.id)
            return None
        return [f"unknown at {time.time()}"]  # `unreported` corrects this in a moment

    async def await_background_change(self, session: SessionView) -> bool:
        if (codex := CodexProcess.of(session.owner)) and codex.socket:
            with suppress(Unwakeable):
                async with codex.connect(math.inf) as server:
                    await codex_background.await_change(server, session, codex.process)
                return True
        return False

    async def has_closed(self, session: SessionView) -> bool:
        return await _status(session) == "notLoaded"

    async def run_in_background(self, session: SessionView) -> None:
        """Follow the session's dialogs and failed turns on its server, reconnecting as needed."""
        if "windows" not in session.details:
            await _guess_windows(session)
        pause = FIRST_RETRY
        while (codex := CodexProcess.of(session.owner)) and codex.socket:
            with suppress(Unwakeable):
                async with codex.connect(math.inf) as server:
                    await codex_signals.follow(server, session)
                await session.close_in(codex.process)  # the SessionEnd hook may have timed out
            await trio.sleep(pause := min(pause * 2, LAST_RETRY))

    async def discover(self, process: Process) -> list[Event]:
        """Return an event for each top-level thread that this server has loaded.

        A new window runs no hook until its first prompt, so it would otherwise go unnoticed.
        """
        if (codex := CodexProcess.of(process)) and codex.socket:
            with suppress(Unwakeable):
                async with codex.connect() as server:
                    return await _loaded_sessions(server)
        return []

    async def await_new_session(self, process: Process) -> bool:
        """Wait until this server starts a thread. Returns False if the server cannot be reached.

        A second window may run no hook and start no MCP server, so nothing else announces it.
        """
        if (codex := CodexProcess.of(process)) and codex.socket:
            with suppress(Unwakeable):
                async with codex.connect(math.inf) as server:
                    await server.await_notification("thread/started")
                return True
        return False


async def _read_thread(server: "AppServer", thread_id: str) -> Payload:
    return (await server.call("thread/read", threadId=thread_id)).part("thread")


async def _loaded_sessions(server: "AppServer") -> list[Event]:
    found = []
    for each in (await server.call("thread/loaded/list")).get("data", []):
        with suppress(Unwakeable, ValidationError):
            thread = await _read_thread(server, each)
            if not (thread.get("parentThreadId") or thread.get("ephemeral")):
                found.append(Event(kind="said", session=each, cwd=thread.text("cwd")))
    return found


async def _status(session: SessionView) -> str | None:
    with suppress(Unwakeable):
        if (codex := CodexProcess.of(session.owner)) and codex.socket:
            async with codex.connect() as server:
                return (await server.status_of(session.id)).text("type")
    return None


async def _run_codex(codex: CodexProcess, *arguments: str) -> None:
    shown = f"`codex {' '.join(arguments[:3])}`"
    try:
        ran = await children.run([codex.path, *arguments], env=codex.environment, timeout=20)
    except OSError as error:
        raise Unwakeable(f"{shown} cannot be run: {error.strerror}.") from None
    if not ran.ok:
        raise Unwakeable(f"{shown} {ran.problem}.")


async def _queue_wake_prompt(session: SessionView, codex: CodexProcess) -> None:
    """Wake a Codex that has no server socket, by queueing a fixed prompt with `codex queue`.

    A queued prompt has the user's authority, so it contains no mail: the hook that it triggers
    delivers the mail. Always raises `Unwakeable`, because nothing has been delivered yet.
    """
    if not (codex.is_window or "app-server" in codex.arguments):  # an IDE's own server
        raise Unwakeable("This Codex has no window to wake.")
    if not session.details.get("nudged"):
        await _run_codex(codex, "queue", "--thread", session.id, "--message", WAKE_PROMPT)
        session.remember(nudged="yes")
    raise Unwakeable("It runs outside Codex's server, and takes about 10 s to see a queued prompt.")


async def _guess_windows(session: SessionView) -> None:
    """Record in the session's `windows` detail which processes may be showing its thread.

    Codex does not say which window shows a thread. The likeliest are those in the session's folder
    that no other session has claimed. If there are none, every window is a candidate.
    """
    if not ((server := CodexProcess.of(session.owner)) and server.is_shared_server):
        return
    windows = await _windows_of(server)
    taken = {each.details.get("windows") for each in session.others()}
    likely = [w for w in windows if w.cwd == session.cwd and w.process.key not in taken]
    session.remember(windows=" ".join(w.process.key for w in likely or windows), gone="")


async def _windows_of(server: CodexProcess) -> list[CodexProcess]:
    """Return the running Codex windows that have the same Codex home as `server`."""

    def find() -> list[CodexProcess]:
        named = (p.pid for p in psutil.process_iter(["name"]) if p.info["name"] == "codex")
        programs = filter(None, (CodexProcess.of(Process.find(pid)) for pid in named))
        return [each for each in programs if each.is_window and each.home == server.home]

    return await trio.to_thread.run_sync(find)


async def _has_lost_window(session: SessionView, thread: Payload) -> bool:
    """Whether the session's window has closed, though the server still has the thread loaded.

    A turn started then would run with nobody watching. The `gone` detail records when the window
    was first missed.
    """
    if thread.text("originator") != "codex-tui" or "windows" not in session.details:
        return False
    for key in session.details["windows"].split():
        if (found := Process.find(int(key.partition(":")[0]))) and found.key == key:
            return False
    taken = {each.details.get("windows") for each in session.others()}
    for window in await _windows_of(server) if (server := CodexProcess.of(session.owner)) else ():
        is_likely = window.cwd == session.cwd and window.process.key not in taken
        if session.id in window.arguments or (is_likely and "resume" in window.arguments):
            session.remember(windows=window.process.key, gone="")
            return False
    session.remember(gone=session.details["gone"] or str(time.time()))
    if time.time() - max(float(session.details["gone"]), session.active_at) < UNLOADED_AFTER:
        return True
    await _guess_windows(session)  # the thread is still loaded, so another window shows it
    return False
