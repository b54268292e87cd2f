"""Reads Codex's dialogs and failed turns from its app-server, because no hook reports them."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import trio

from rhizod.harness.adapters.codex_background import is_within, running
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import SessionView
from rhizod.harness.sessions.obstacles import (
    Cause,
    Decision,
    Dialog,
    Failure,
    describe_call,
    describe_questions,
)
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.state import Unwakeable

if TYPE_CHECKING:
    from rhizod.harness.adapters._codex_server import AppServer

TURN_BEGINS_WITHIN = 5
COMMAND = "item/commandExecution/requestApproval"
FILE_CHANGE = "item/fileChange/requestApproval"
PERMISSIONS = "item/permissions/requestApproval"
QUESTION = "item/tool/requestUserInput"
FORM = "mcpServer/elicitation/request"
_HIDDEN_PARAMS = {
    *("kind", "threadId", "turnId", "itemId", "approvalId", "environmentId", "startedAtMs"),
    *("commandActions", "availableDecisions", "mode", "requestedSchema"),
    *("proposedExecpolicyAmendment", "proposedNetworkPolicyAmendments"),
}


async def follow(server: "AppServer", session: SessionView) -> None:
    """Report what the server says about a session. Returns once its thread has been unloaded."""
    follower = _ThreadFollower(server, session)
    for dialog in session.dialogs:  # the server resends dialogs that are still open
        await follower.close(dialog.ref)
    await follower.on_status(session.id, await server.status_of(session.id))
    while follower.is_loaded:
        message = await server.next_message()
        params = message.part("params")
        match message.text("method"):
            case "thread/status/changed":
                with suppress(Unwakeable):  # a subagent's thread may be gone again
                    await follower.on_status(params.text("threadId"), params.part("status"))
            case "serverRequest/resolved":
                await follower.close(f"{params.text('threadId')} {params.get('requestId')}")
            case method if method in (COMMAND, FILE_CHANGE, PERMISSIONS, QUESTION, FORM):
                await follower.open(message)


class _ThreadFollower:
    """Turns the server's messages about a thread and its subagents into session events."""

    def __init__(self, server: "AppServer", session: SessionView) -> None:
        self._server, self._session = server, session
        self._subscribed: set[str] = set()
        self.is_loaded = True

    async def on_status(self, thread: str, status: Payload) -> None:
        """Handle a thread's new status: subscribe or unsubscribe, and report what has ended.

        Dialogs are sent only to subscribers. But a subscription keeps a thread loaded after its
        window closes, so it is held only while a dialog is open.
        """
        server, session = self._server, self._session
        if thread == session.id:
            self.is_loaded = status.text("type") != "notLoaded"
        if status.get("activeFlags"):
            if thread not in self._subscribed and await is_within(server, thread, session.id):
                await server.call("thread/resume", threadId=thread, excludeTurns=True)
                self._subscribed.add(thread)
            return
        for dialog in session.dialogs:
            if dialog.ref.startswith(thread):
                await self.close(dialog.ref)
        if thread in self._subscribed:
            self._subscribed.remove(thread)
            await server.call("thread/unsubscribe", threadId=thread)
        if thread == session.id and session.busy and status.text("type") != "active":
            seen_at = session.active_at
            if (event := await turn_end_event(server, session)) and session.active_at == seen_at:
                await session.report(event)

    async def open(self, request: Payload) -> None:
        """Report the dialog for a server request, unless the session already has it."""
        if any(each.id == _id_of(request) for each in self._session.dialogs):
            return
        is_edit = request.text("method") == FILE_CHANGE
        dialog = _dialog(request, await self._changes(request) if is_edit else {})
        await self._session.report(
            Event(kind="dialog_opened", session=self._session.id, dialog=dialog)
        )

    async def close(self, ref: str) -> None:
        await self._session.report(
            Event(kind="dialog_closed", session=self._session.id, closes=ref)
        )

    async def _changes(self, request: Payload) -> dict[str, str]:
        """Return the diffs that a file-change request asks to apply, keyed by a title for each.

        The request has only an item id, and only the reply to `thread/resume` includes unfinished
        items.
        """
        with suppress(Unwakeable):
            thread = request.text("params", "threadId")
            resumed = await self._server.call("thread/resume", threadId=thread)
            for turn in resumed.parts("thread", "turns")[-1:]:
                for item in turn.parts("items"):
                    if item.text("id") == request.text("params", "itemId"):
                        return dict(map(_describe_change, item.parts("changes")))
        return {}


def _describe_change(change: Payload) -> tuple[str, str]:
    moved_to = change.text("kind", "move_path")
    title = f"{change.text('kind', 'type')} {change.text('path')}"
    return f"{title} -> {moved_to}" if moved_to else title, f"\n{change.text('diff')}"


def _ref_of(request: Payload) -> str:
    """Return the key by which `serverRequest/resolved` closes this request's dialog."""
    return f"{request.text('params', 'threadId')} {request.get('id')}"


def _id_of(request: Payload) -> str:
    """Return a dialog id that stays the same if the request is resent, as after a restart."""
    return f"{request.text('params', 'turnId')} {request.get('id')}"


def _dialog(request: Payload, changes: dict[str, str]) -> Dialog:
    method, params = request.text("method"), request.part("params")
    names: dict[str, Any] = {"ref": _ref_of(request), "id": _id_of(request)}
    if isinstance(began := params.get("startedAtMs"), int):
        names["since"] = began / 1000
    if method == QUESTION:
        questions = params.parts("questions")
        text = describe_questions(questions)
        is_plain = len(questions) == 1 and not questions[0].get("isSecret")
        return Dialog(kind="question", text=text, answerable=is_plain, **names)
    shown = {name: value for name, value in params.items() if value and name not in _HIDDEN_PARAMS}
    title, answerable = {
        COMMAND: ("Run a command", True),
        FILE_CHANGE: ("Change files", bool(changes)),
        PERMISSIONS: ("Widen its sandbox", False),
        FORM: ("An MCP server's request", False),
    }[method]
    text = describe_call(title, shown | changes)
    return Dialog(kind="permission", text=text, answerable=answerable, **names)


async def decide(server: "AppServer", dialog: Dialog, decision: Decision) -> None:
    """Answer an open dialog.

    Codex resends a pending request to each new subscriber and accepts the first response, so this
    subscribes, waits for the request and responds.
    """
    await server.call("thread/resume", threadId=dialog.ref.split()[0], excludeTurns=True)
    while _id_of(request := await server.next_message()) != dialog.id:
        pass
    if request.text("method") == QUESTION:
        question = request.text("params", "questions", 0, "id")
        await server.respond(request, answers={question: {"answers": [decision.text]}})
    else:
        await server.respond(request, decision="accept" if decision.allow else "decline")
    await server.call("thread/unsubscribe", threadId=request.text("params", "threadId"))


async def turn_end_event(server: "AppServer", session: SessionView) -> Event | None:
    """Return an event that says how the session's last turn ended, or None if it is running.

    Codex runs the `Stop` hook only for a turn that succeeds, so other endings must be asked for.
    """
    status = (await server.status_of(session.id)).text("type")
    if status == "active":
        return None
    turn = Payload()
    tries = 0 if status == "notLoaded" else 20
    for _ in range(tries):
        with suppress(Unwakeable):  # a thread has no turns before its first
            turns = await server.call("thread/turns/list", threadId=session.id, limit=1)
            turn = next(iter(turns.parts("data")), turn)
        if status != "systemError" or turn.part("error"):
            break
        await trio.sleep(0.05)  # the status changes before the turn has its error
    if turn.text("status") == "inProgress" and status != "systemError":
        return None
    # For a moment after its start, a turn is listed as interrupted, with no time of completion.
    is_recent = time.time() < session.active_at + TURN_BEGINS_WITHIN
    if turn.text("status") == "interrupted" and not turn.get("completedAt") and is_recent:
        return None
    background = await running(server, session.id)
    # A successful turn can miss its hook too, for example if the session's folder is gone.
    if turn.text("status") == "completed" and status == "idle":
        return Event(kind="turn_end", session=session.id, background=background)
    return Event(
        kind="interrupted",
        session=session.id,
        background=background,
        by_person=turn.text("status") == "interrupted",
        failure=_failure(turn.part("error")) if status == "systemError" else None,
    )


def _failure(error: Payload) -> Failure:
    info = str(error.get("codexErrorInfo"))
    cause: Cause = "api_error"
    if info == "contextWindowExceeded":
        cause = "overflow"
    elif info == "usageLimitExceeded" or info.endswith("SpendLimitExceeded"):
        cause = "quota"
    elif info == "rateLimitExceeded" or "429" in info:
        cause = "rate_limit"
    return Failure(cause=cause, text=error.text("message"))
