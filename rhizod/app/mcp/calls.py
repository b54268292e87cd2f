"""One MCP tool call, and what must happen once its result is or is not written out."""

import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any

import trio

from rhizoctl.common.text import escape_for_prompt
from rhizod.base.rpc import registry
from rhizod.base.rpc.errors import RhizoError
from rhizod.core.agents.caller import Caller, owner_gone
from rhizod.core.agents.spawned import ConfinedAgent
from rhizod.core.agents.wording import Wording
from rhizod.core.store.project import Project
from rhizod.harness.sessions.session import Session

log = logging.getLogger(__name__)

Step = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Result:
    texts: list[str]
    is_error: bool = False


class Call(Caller):
    """The `Caller` of a single tool call.

    The steps in `once_written` run when the result has reached the MCP client, and those in
    `unless_written` if it never does. `hooked` is the caller's session, if hooks have reported it.
    `wants_prose` is set if the client is a harness, whose model reads the result, not a program.
    """

    chooses_variables = False  # the harness's settings choose them, not the model

    def __init__(self, server: Caller, request_id: str) -> None:
        super().__init__(server.daemon, server.connection, server.hello)
        self.once_written: list[Step] = []
        self.unless_written: list[Step] = []
        self.hooked: Session | None = None
        self.confined: ConfinedAgent | None = None
        self.wants_prose = False
        self.arguments: Collection[str] = ()
        self._request_id = request_id
        self._warnings: list[str] = []
        self._abandoned = trio.Event()
        self._is_running = False
        self.on_close.callback(self._undo)

    @property
    def needs_confirming(self) -> bool:
        return bool(self.once_written or self.unless_written)

    @property
    def wording(self) -> Wording:
        return Wording(uses_tools=True, is_confined=bool(self.confined), arguments=self.arguments)

    async def project(self) -> Project:
        """Prefer the session's project: Codex gives MCP servers fewer variables than hooks."""
        return self.hooked.agent.project if self.hooked else await super().project()

    async def warn(self, text: str) -> None:
        self._warnings.append(self.wording(text))

    async def invoke(self, name: str, params: dict[str, Any]) -> Any:
        """Call an RPC method. A waiting method ends if the call is abandoned or its owner dies."""
        method = registry.find(name)
        params = params | {"request_id": self._request_id}
        if not method.waits:
            return await method(self, params)
        outcome: Any = owner_gone("This call's session")
        async with trio.open_nursery() as nursery:

            async def end_with(wait: Step) -> None:
                await wait()
                nursery.cancel_scope.cancel()

            nursery.start_soon(end_with, self._abandoned.wait)
            if self.owner:
                nursery.start_soon(end_with, self.owner.wait_for_exit)
            try:
                outcome = await method(self, params)
            except RhizoError as error:  # the nursery would wrap it in a group
                outcome = error
            nursery.cancel_scope.cancel()
        if isinstance(outcome, RhizoError):
            raise outcome
        return outcome

    async def run(self, work: Callable[[], Awaitable[list[str]]]) -> Result:
        """Run `work` in a task of its own, so that a cancelled call leaves no change half made."""
        send, receive = trio.open_memory_channel[Result](1)

        async def finish() -> None:
            send.send_nowait(await self._attempt(work))
            self._is_running = False
            if self._abandoned.is_set():
                self.on_close.close()

        self._is_running = True
        self.daemon.spawn(finish)
        return await receive.receive()

    async def confirm(self) -> None:
        self.unless_written.clear()
        with self.on_close:
            for step in self.once_written:
                await step()

    def abandon(self) -> None:
        self._abandoned.set()
        if not self._is_running:
            self.on_close.close()

    def _undo(self) -> None:
        if not self.daemon.stopping.is_set():  # after a restart, the retry gets the same result
            for step in self.unless_written:
                self.daemon.spawn(step)

    async def _attempt(self, work: Callable[[], Awaitable[list[str]]]) -> Result:
        try:
            return Result([*await work(), *map(escape_for_prompt, self._warnings)])
        except RhizoError as error:
            reason = f"{error.message} {self.wording(error.hint)} [{error.code}]"
        except Exception:
            log.exception("a tool call failed")
            reason = self.wording("Internal error. See `rhizoctl daemon logs`. [internal_error]")
        self.once_written.clear()
        return Result(
            [escape_for_prompt(reason), *map(escape_for_prompt, self._warnings)], is_error=True
        )
