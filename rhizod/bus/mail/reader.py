"""Delivery: a message is offered to one reader, and is delivered when that reader confirms.

An offered message stays in the inbox, and blocks other readers until it is confirmed or released. A
reader that waits for mail is a box's listener, and a box has at most one.
"""

import logging
import math
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import trio

from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.bus.mail import human_inbox, mailbox, scripts
from rhizod.bus.mail.message import Envelope
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again
from rhizod.core.store.slices import slices

log = logging.getLogger(__name__)


CLEANUP_TIMEOUT = 1


@dataclass(frozen=True)
class Box:
    """An agent's inbox or, with `answers`, just the replies to one of its requests."""

    agent: Agent
    answers: str | None = None


class OpenReaders(set[str]):
    """The service that holds the ids of this daemon's readers that have not closed."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


class MailReader:
    """A reader of mail, with the offers and listener slots that it holds.

    Closing the reader releases them all.
    """

    def __init__(self, daemon: Daemon, pid: int | None = None) -> None:
        self._daemon = daemon
        self._pid = pid
        self._id = secrets.token_hex(6)
        self._offered: dict[str, Box] = {}
        self._used_boxes: set[Box] = set()
        self._waiting: set[Box] = set()
        self._open_readers = daemon.service(OpenReaders)
        self._open_readers.add(self._id)

    async def take(self, box: Box, count: int, only: list[str] | None = None) -> list[Envelope]:
        """Take up to `count` waiting messages, without blocking. `only` limits them by id."""
        taken = await self._take_from(box, count, only)
        return taken if taken or only else await self._take_from_other_inboxes(box, count)

    async def _take_from_other_inboxes(self, box: Box, count: int) -> list[Envelope]:
        """Take the person's mail from the first other project that has any."""
        for other in (
            [] if box.answers else await human_inbox.other_inboxes(self._daemon, box.agent)
        ):
            if taken := await self._take_from(Box(other), count, None):
                return [human_inbox.seen_by(box.agent, other, each) for each in taken]
        return []

    async def _take_from(self, box: Box, count: int, only: list[str] | None) -> list[Envelope]:
        async with self._releasing_on_failure(box) as request:
            taken = await self._take(box, count, request, None, only)
        return [] if isinstance(taken, Again) else taken

    async def wait(
        self, box: Box, timeout: float, *, force: bool = False, stay: bool = False
    ) -> Envelope | None:
        """Wait for the next message as the box's listener. Return None on timeout.

        `force` replaces another listener. With `stay`, this reader remains the listener afterwards.
        """
        if box in self._waiting:
            raise _listener_active(box.agent, "on this connection")
        listener = scripts.Listener(pid=self._pid, force=force, stays=stay)
        topics = [mailbox.topic_of(box.agent)]
        self._waiting.add(box)
        try:
            async with self._releasing_on_failure(box) as request:
                with self._daemon.service(Presence).waiting(box.agent):
                    attempt = partial(self._listen, box, request, listener)
                    taken = await box.agent.project.wait(topics, attempt, timeout)
                if not taken and not stay:
                    await self.stop_listening(box)
                return taken[0] if taken else None
        finally:
            self._waiting.discard(box)

    async def _listen(
        self, box: Box, request: str, listener: scripts.Listener
    ) -> list[Envelope] | Again:
        taken = await self._take(box, 1, request, listener)
        if isinstance(taken, Again) and (found := await self._take_from_other_inboxes(box, 1)):
            if not listener["stays"]:
                await self.stop_listening(box)
            return found
        return taken

    async def reserve(self, box: Box) -> None:
        """Become a box's listener without taking anything yet."""
        self._used_boxes.add(box)
        await self._offer(box, 0, None, scripts.Listener(pid=self._pid, force=True, stays=True))

    async def stop_listening(self, box: Box) -> None:
        await self._clean_up(box, listener=True)

    async def confirm(self, agent: Agent, ids: list[str], *, settle: bool) -> list[str]:
        """Mark offered mail as delivered, and return each message's state."""
        for message_id in ids:
            self._offered.pop(message_id, None)
        try:
            return await confirm(agent, ids, settle=settle)
        except RhizoError as error:
            if is_transient(error):  # the client has the mail, so it must not stay on offer
                self._daemon.run_with_retries(partial(confirm, agent, ids, settle=settle))
            raise

    async def give_back(self, ids: list[str]) -> None:
        """Release mail that nobody saw, without counting the delivery attempt."""
        for box in {self._offered.pop(each) for each in ids if each in self._offered}:
            await self._clean_up(box, ids=ids, unseen=True)

    def recipient_of(self, message_id: str) -> Agent | None:
        """Return the agent from whose inbox this reader was offered a message, if it was."""
        return box.agent if (box := self._offered.get(message_id)) else None

    @asynccontextmanager
    async def _releasing_on_failure(self, box: Box) -> AsyncIterator[str]:
        """Yield a request id, and release what that request took if the block raises.

        A script may run on the server even though its call was cancelled or failed.
        """
        request = secrets.token_hex(6)
        self._used_boxes.add(box)
        try:
            yield request
        except BaseException:
            await self._clean_up(box, listener=True, request=request, unseen=True)
            raise

    async def _take(
        self,
        box: Box,
        count: int,
        request: str,
        listener: scripts.Listener | None,
        only: list[str] | None = None,
    ) -> list[Envelope] | Again:
        """Take verified mail, or return `Again` if there is none."""
        agent = box.agent
        while True:
            found = await self._offer(box, count, request, listener, only)
            if "closed" in found:
                hint = f"Run `rhizoctl open {agent.name}` to come back."
                raise Refused("agent_closed", f"Agent '{agent.name}' was closed.", hint)
            other_listener = found.get("other_listener")
            if other_listener and not (
                other_listener["here"] and other_listener["reader"] not in self._open_readers
            ):
                host = "this host" if other_listener["here"] else "another host"
                raise _listener_active(agent, f"PID {other_listener.get('pid')} on {host}")
            if listener:
                # The caller's `force` applies once. Any other listener at this point is a closed
                # reader whose release is still pending, so replace it.
                listener["force"] = bool(other_listener)
            if other_listener:
                continue
            if not found["mail"]:
                return Again.in_ms(found.get("retry_in"))
            if envelopes := [e for row in found["mail"] if (e := await self._verify(box, row))]:
                return envelopes

    async def _verify(self, box: Box, row: scripts.Offered) -> Envelope | None:
        """Return an offered message's envelope, or quarantine the message and return None."""
        agent = box.agent
        message = mailbox.unseal(agent, row["id"], row["record"])
        if message and not message.is_expired:
            self._offered[message.id] = box
            return Envelope(**Envelope.fields_for(message, row["record"], row["attempt"]))
        reason = "replay" if message else "signature"
        await scripts.reject(agent.project, agent=agent.name, member=row["member"], reason=reason)
        await self._release(box, ids=[row["id"]], unseen=True)
        await self._warn(
            "[RHIZO SECURITY] A message failed verification: see `rhizoctl quarantine list`."
        )
        return None

    async def _offer(
        self,
        box: Box,
        count: int,
        request: str | None,
        listener: scripts.Listener | None,
        only: list[str] | None = None,
    ) -> scripts.Taken:
        return await scripts.take(
            box.agent.project,
            request,
            agent=box.agent.name,
            answers=box.answers,
            reader=self._id,
            count=count,
            bytes=mailbox.BATCH_BYTES,
            listener=listener,
            only=dict.fromkeys(only, True) if only else None,
        )

    async def _release(self, box: Box, **options: Unpack[scripts.ReleaseOptions]) -> None:
        project, name = box.agent.project, box.agent.name
        await scripts.release(project, agent=name, answers=box.answers, reader=self._id, **options)

    async def _clean_up(self, box: Box, **options: Unpack[scripts.ReleaseOptions]) -> None:
        """Release holds now if the store answers in time, or else in the background.

        Trying now means that the caller's next request finds them released.
        """
        release = partial(self._release, box, **options)
        with trio.move_on_after(CLEANUP_TIMEOUT, shield=True):
            try:
                await release()
                return
            except RhizoError as error:
                if not is_transient(error):
                    raise
        self._daemon.run_with_retries(release)

    def close(self) -> None:
        self._open_readers.discard(self._id)
        for box in self._used_boxes:
            self._daemon.run_with_retries(partial(self._release, box, listener=True, all=True))

    async def _warn(self, text: str) -> None:
        log.warning("%s", text)


class Reader(MailReader):
    """The reader of one client connection. It closes when the connection does."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(caller.daemon, caller.connection.pid)
        self._caller = caller
        caller.on_close.callback(self.close)

    async def _warn(self, text: str) -> None:
        await self._caller.warn(text)


async def settle_unread(daemon: Daemon, agent: Agent, message_id: str) -> None:
    """Take a message and settle it at once. The person reads mail without taking it first."""
    holds = MailReader(daemon)
    try:
        await holds.take(Box(agent), 1, [message_id])
        await holds.confirm(agent, [message_id], settle=True)
    finally:
        holds.close()


async def confirm(agent: Agent, ids: list[str], *, settle: bool, ack: bool = False) -> list[str]:
    """Mark offered mail as delivered, or with `settle` as settled. Return each message's state."""
    states = []
    for batch in slices(ids):
        states += await scripts.confirm(
            agent.project, agent=agent.name, ids=batch, settle=settle, ack=ack
        )
    return states


def seconds_to_wait(caller: Caller, timeout: float | None, default: float = 0) -> float:
    """Return `timeout`, else `listen_timeout`, else `default`, with zero turned into infinity."""
    if timeout is None:
        timeout = caller.settings.listen_timeout or default
    return timeout or math.inf


def _listener_active(agent: Agent, where: str) -> Refused:
    return Refused(
        "listener_active",
        f"Listener already active for agent '{agent.name}' ({where}).",
        "Stop that one, or replace it with --force.",
    )
