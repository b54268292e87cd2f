"""Finds sessions and answers hooks for the MCP server. `caller` is `rhizo-mcp`'s connection."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import trio
from pydantic import ValidationError

from rhizoctl.common.session_files import note_missed_check
from rhizod.base.rpc.errors import RhizoError
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon, with_retries
from rhizod.harness.sessions import owners
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.interface import HARNESSES, Harness
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.transports import hooks
from rhizod.harness.sessions.transports.hooks import HookReply

__all__ = ["connected", "hook", "session_of"]

log = logging.getLogger(__name__)


def _parent(caller: Caller) -> Process | None:
    return owners.above(caller.connection.pid)


def _owner(caller: Caller, harness: Harness) -> Process | None:
    return owners.named_in(caller.hello.env, harness) or caller.service(_parent)


def _member_of(session: Session, caller: Caller) -> Process | None:
    """Return the session's process that runs this MCP server, or None.

    The parent process is tried first, since a nested harness inherits the outer harness's pid
    variable.
    """
    if (parent := caller.service(_parent)) in session.processes:
        return parent
    named = owners.named_in(caller.hello.env, session.harness)
    return named if named in session.processes else None


async def _session_for(caller: Caller, harness: Harness, event: Event) -> Session | None:
    """Return an event's session, registering the session if need be.

    The MCP server may belong to a shared service, so its process never joins a known session.
    """
    known = caller.daemon.service(Sessions).live.get(f"{harness.name}:{event.session}")
    process = _member_of(known, caller) if known and known.owner else _owner(caller, harness)
    return await hooks.session_for(caller, harness, event, process, guest=True)


class WatchedProcesses(set[Process]):
    """The harness processes that are being watched for new sessions."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


async def connected(caller: Caller, harness: str) -> None:
    """Register the sessions that a harness has opened and not yet reported, now and later."""
    if not ((adapter := HARNESSES.get(harness)) and (owner := _owner(caller, adapter))):
        return
    sessions, watched = caller.daemon.service(Sessions), caller.daemon.service(WatchedProcesses)

    def is_new(event: Event) -> bool:
        """A session that Rhizo is resuming is still live, but has yet to join its new process."""
        is_awaited = any(each.is_for(adapter, event, owner) for each in sessions.awaited)
        return is_awaited or f"{harness}:{event.session}" not in sessions.live

    async def discover(*pauses: float) -> None:
        for pause in pauses:  # the harness may still be creating the session
            await trio.sleep(pause)
            if new := list(filter(is_new, await adapter.discover(owner))):
                for event in new:
                    await with_retries(sessions.admit, adapter, event, caller, owner)
                return

    caller.daemon.spawn(discover, 0, 0.25, 1, 4)
    if owner not in watched:
        watched.add(owner)
        try:
            while await adapter.await_new_session(owner):
                caller.daemon.spawn(discover, 0, 1)
        finally:
            watched.discard(owner)


async def session_of(caller: Caller, harness: str, meta: Mapping[str, Any] | None) -> str | None:
    """Return the key (`harness:id`) of the session that a tool call comes from."""
    if not (adapter := HARNESSES.get(harness)):
        return None
    sessions = caller.daemon.service(Sessions)
    if not (session_id := adapter.session_in(meta or {})):
        for process in (caller.service(_parent), _owner(caller, adapter)):
            if session := sessions.in_process(adapter, process):
                return session.key
        session_id = next(filter(None, map(caller.hello.env.get, adapter.session_variables)), None)
    with suppress(ValidationError):
        event = Event(kind="said", session=session_id or "")
        if session := await _session_for(caller, adapter, event):
            return session.key
    return None


async def hook(
    caller: Caller, harness: str, arguments: Mapping[str, Any], meta: Mapping[str, Any] | None
) -> HookReply:
    """Answer an `mcp_tool` hook. Whatever goes wrong, the answer is one that changes nothing."""
    if not (adapter := HARNESSES.get(harness)):
        return HookReply()
    payload, given = Payload(arguments), Answer()
    name = payload.text("hook_event_name")
    try:
        if event := hooks.translate(adapter, name, payload):
            given = await _answer(caller, adapter, event, adapter.session_in(meta or {}))
    except RhizoError as error:
        log.warning("a hook of %s went unanswered: %s", adapter.title, error.code)
        note_missed_check(caller.daemon.home, payload)
    return hooks.reply(adapter, name, given)


async def _answer(caller: Caller, harness: Harness, event: Event, thread: str | None) -> Answer:
    # A model can call this tool too, so the session in its arguments proves nothing.
    known = caller.daemon.service(Sessions).live.get(f"{harness.name}:{event.session}")
    if known and known.owner and not _member_of(known, caller):
        return Answer()
    event.subagent |= thread not in (None, event.session)
    session = await _session_for(caller, harness, event)
    return await hooks.answer(caller, session, event)
