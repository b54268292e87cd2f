"""One project's keys on one server, as one caller's settings see them."""

import hashlib
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, TypeVar

import trio
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from rhizod.base import names
from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.core.config.settings import DAY, Settings
from rhizod.core.store.scripts import Script
from rhizod.core.store.sealer import Forged, Sealer
from rhizod.core.store.server import Server

T = TypeVar("T")
Record = TypeVar("Record", bound=BaseModel)

SCHEMA = "v1"
LONGEST_LIFETIME = 30 * DAY
"""Seconds that anything but mail may be asked to last. Keys outlive their last write by more."""

_JOIN = Script("store/join")
_DIRECTORY = Script("store/directory")
_RUN_NUMBERS = count()
_NO_PROJECT = "*"


@dataclass(frozen=True)
class Again:
    """Returned by an attempt that must be retried: when the doorbell rings, or `after` seconds."""

    after: float = math.inf

    @classmethod
    def in_ms(cls, milliseconds: float | None) -> "Again":
        return cls() if milliseconds is None else cls(max(milliseconds, 1) / 1000)


@dataclass(frozen=True)
class Membership:
    """How a daemon is known in Redis: `daemon` outlives its restarts, and `boot` does not."""

    daemon: str
    boot: str


@dataclass(frozen=True, eq=False)
class Project:
    """A handle for running scripts, sealing records and waiting in one project."""

    name: str
    settings: Settings
    server: Server
    sealer: Sealer
    member: Membership

    @cached_property
    def root(self) -> str:
        """The key prefix that all projects under the configured `prefix` share."""
        prefix = self.settings.prefix
        return prefix if "{" in prefix else f"{{{prefix.removesuffix(':')}:"

    @cached_property
    def space(self) -> str:
        """The prefix of all this project's keys. It holds their Cluster hash tag."""
        end_of_tag = "" if "}" in self.root else "}"
        return f"{self.root}{self.name}{end_of_tag}:{SCHEMA}:"

    @cached_property
    def key(self) -> str:
        """An id for the project that is the same for every caller that shares its data."""
        identity = f"{self.server.url} {self.space} {self.sealer.fingerprint}"
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    @cached_property
    def channel(self) -> str:
        """The pub/sub channel that carries doorbell rings between daemons."""
        return f"{self.settings.prefix}{SCHEMA}:doorbell"

    def sibling(self, name: str) -> "Project":
        """Return the project called `name` with the same server, prefix and secret."""
        return self if name == self.name else replace(self, name=name)

    async def siblings(self) -> list["Project"]:
        """Every project under this prefix, this one first."""
        listed = await self.sibling(_NO_PROJECT)._run_unjoined(_DIRECTORY)
        valid = {name for name in listed if names.is_normal(name)}
        return [self, *map(self.sibling, sorted(valid - {self.name}))]

    def normalise(self, text: str, what: str) -> str:
        return names.normalise(text, what, self.settings.max_name_length)

    def member_named(self, text: str, what: str) -> str:
        """Like `normalise`, for an agent that may be a guest's."""
        parts = names.undecorate(text).split("@", 1)
        return "@".join(self.normalise(part, what) for part in parts)

    def check_size(self, text: str, what: str = "body") -> None:
        if (size := len(text.encode())) > (limit := self.settings.max_body_bytes):
            raise Refused(
                "too_large",
                f"The {what} has {size} bytes, and the limit is {limit}.",
                "Send a path instead, or raise max_body_bytes.",
            )

    def check_copies(self, text: str, copies: int) -> int:
        """Refuse if `copies` of `text` exceed the broadcast limit. Return the bytes in one copy."""
        size, limit = len(text.encode()), self.settings.max_broadcast_bytes
        if size * copies > limit:
            raise Refused(
                "too_large",
                f"{copies} copies take {size * copies} bytes, and the limit is {limit}.",
                "Send a path instead, choose fewer agents, or raise max_broadcast_bytes.",
            )
        return size

    def seal(self, record: BaseModel, place: str) -> str:
        """Sign a record for one place in this project, and encrypt it if so configured."""
        payload = record.model_dump_json()
        return self.sealer.seal(payload, self.space + place, encrypt=self.settings.encrypt)

    def unseal(self, model: type[Record], sealed: object, place: str) -> Record | None:
        """The record, or None if it is absent, forged or meant for another place."""
        try:
            return model.model_validate_json(self.sealer.open(sealed, self.space + place))
        except (Forged, ValidationError):
            return None

    async def run(self, script: Script, once: str | None = None, /, **arguments: Any) -> Any:
        """Run a script. Runs that share `once` take effect once, and get the same result.

        Arguments that are None are left out. Lua cannot tell an empty list from an empty table,
        so a result may hold `{}` in place of `[]`.
        """
        given = {name: value for name, value in arguments.items() if value is not None}
        while True:
            keys_and_argv = self._keys_and_argv(script, once, given, joined=True)
            reply = await self.server.evaluate(script, self.space, *keys_and_argv)
            if "stranger" not in reply:
                return reply.get("result")
            await self.join()

    def run_first(self, script: Script, /, **arguments: Any) -> None:
        """Queue a script ahead of all waiting commands. See `Server.evaluate_first`."""
        self.server.evaluate_first(
            script, self.space, *self._keys_and_argv(script, None, arguments)
        )

    def ring(self, *topics: str) -> None:
        """Wake this daemon's waiters."""
        self.server.doorbell.ring(self.space, list(topics))

    def ring_early(self, topic: str) -> None:
        """Ring `topic` early, for a script that runs next and will probably ring it.

        There must be no `await` before that script. The waiters' attempts then follow the script in
        the same batch, and share its disk sync.
        """
        self.ring(topic)

    async def wait(
        self,
        topics: Iterable[str],
        attempt: Callable[[], Awaitable[T | Again]],
        timeout: float = math.inf,
    ) -> T | None:
        """Call `attempt` until it returns something other than `Again`, sleeping on `topics`
        between.

        The waiter registers before each attempt, so no ring is missed. Returns None once `timeout`
        has passed, and never interrupts an attempt for that. An outage, or a full store, that
        begins after the first attempt is waited out.
        """
        deadline, begun, topics = trio.current_time() + timeout, False, list(topics)
        doorbell = self.server.doorbell
        while True:
            with doorbell.listening(self.space, topics) as rung:
                try:
                    outcome = await attempt()
                except RhizoError as error:
                    if not (begun and is_transient(error)) or trio.current_time() >= deadline:
                        raise
                    outcome, rung = Again(1), trio.Event()
                if not isinstance(outcome, Again):
                    return outcome
                begun = True
                pause = min(outcome.after, doorbell.reread_after)
                with trio.move_on_at(min(deadline, trio.current_time() + pause)):
                    await rung.wait()
            if trio.current_time() >= deadline:
                return None

    async def _run_unjoined(self, script: Script, **arguments: Any) -> Any:
        """Run a script whether or not this daemon has joined the project."""
        keys_and_argv = self._keys_and_argv(script, None, arguments)
        return (await self.server.evaluate(script, self.space, *keys_and_argv)).get("result")

    def _keys_and_argv(
        self, script: Script, once: str | None, arguments: dict[str, Any], *, joined: bool = False
    ) -> tuple[str | bytes, ...]:
        """Return a script's KEYS followed by its ARGV, as db.lua describes them."""
        request = once or f"{self.member.boot}.{next(_RUN_NUMBERS)}"
        result = f"{self.space}call:{script.name}:{request}"
        keys = script.keys_in(self.space)
        return (result, *keys, to_json(arguments), request, *self._context, str(int(joined)))

    @cached_property
    def _context(self) -> list[bytes]:
        """The arguments that every script gets, in the order that db.lua documents."""
        # The id includes the fingerprint, so that a caller with another secret has not joined.
        daemon = f"{self.member.daemon}.{self.sealer.fingerprint}"
        lifetime = (max(LONGEST_LIFETIME, self.settings.message_ttl) + 2 * DAY) * 1000
        context = (daemon, self.member.boot, self.channel, self.space, lifetime)
        return [str(each).encode() for each in context]

    async def join(self) -> None:
        """Register this daemon in the project, or raise `WrongSecret`.

        This happens on first use, after a restart, and whenever the server has lost its data.
        """
        ours = self.sealer.fingerprint
        ttl = self.settings.heartbeat_ttl * 1000
        found = await self._run_unjoined(_JOIN, fingerprint=ours, ttl=ttl)
        if found["fingerprint"] != ours:
            raise WrongSecret(self)
        await self.sibling(_NO_PROJECT)._run_unjoined(_DIRECTORY, project=self.name)


class WrongSecret(Refused):
    def __init__(self, project: Project) -> None:
        super().__init__(
            "wrong_secret",
            f"Project '{project.name}' on {project.server.url} uses a different secret.",
            "Copy the secret file from a host that uses it, or choose another project or prefix.",
        )
