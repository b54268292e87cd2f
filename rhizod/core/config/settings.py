"""Every setting, with its default, its meaning and who may set it."""

import json
import re
import socket
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator

from rhizod.base import names
from rhizod.core.config.activity import ActivityKeys
from rhizod.core.config.declarations import DAEMON as DAEMON
from rhizod.core.config.declarations import HARMLESS as HARMLESS
from rhizod.core.config.declarations import SECONDS, setting
from rhizod.core.config.declarations import SECRET as SECRET
from rhizod.core.config.declarations import TEAM as TEAM
from rhizod.core.config.harnesses import HarnessKeys
from rhizod.core.config.peers import PeerKeys
from rhizod.core.config.routing import RoutingKeys
from rhizod.core.config.team import TeamKeys

MIB = 1024 * 1024
DAY = 24 * 60 * 60
SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix")


class Settings(ActivityKeys, HarnessKeys, PeerKeys, RoutingKeys, TeamKeys):
    """All settings. A dotted key, such as `gate.command`, is a field's alias and a TOML table."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    redis_url: str | None = setting(
        None, "The URL of the Redis server. If unset, Rhizo runs a private server."
    )
    cluster: bool = setting(False, "The server is a Redis Cluster.")
    prefix: str = setting(
        "rhizo:", "The prefix of every Redis key. It may hold a Cluster hash tag of your own."
    )
    project: Annotated[str | None, HARMLESS] = setting(
        None, "The project's name. The default is the repository's name."
    )
    agent_name: str | None = setting(None, "The name to act under.")
    session_id: str | None = setting(None, "The harness session, as `harness:id`.", max_length=200)
    hostname: str = Field(
        default_factory=socket.gethostname,
        description="This host's name, which recipients of its mail see.",
        max_length=255,
    )
    secret: Annotated[str | None, SECRET] = setting(
        None, "The bus secret, which signs stored records. It overrides `secret_file`."
    )
    secret_file: str | None = setting(
        None, "The file with the bus secret. The default is `secret` in the config folder."
    )
    encrypt: bool = setting(False, "Encrypt all users' text in Redis with AES-256-GCM.")
    gate_command: str | None = setting(
        None,
        "The gate: the shell command, such as your tests, that work must pass. If "
        "unset, a folder with a `.vine.json` uses `vine gate`.",
        alias="gate.command",
    )
    notify_command: Annotated[str | None, DAEMON] = setting(
        None,
        "A shell command to run when something needs you. It gets the item as JSON.",
        alias="notify.command",
    )

    heartbeat_ttl: Annotated[int, HARMLESS, SECONDS] = setting(
        150, "Seconds that an agent lives without a heartbeat.", ge=1, le=7 * DAY
    )
    stalled_after: Annotated[int, HARMLESS, SECONDS] = setting(
        900,
        "Seconds that an agent may be silent, or in one tool, before you are told.",
        ge=1,
        le=7 * DAY,
    )
    message_ttl: Annotated[int, HARMLESS, SECONDS] = setting(
        7 * DAY,
        "Seconds until mail expires if its reader has not finished with it.",
        ge=1,
        le=365 * DAY,
    )
    listen_timeout: Annotated[int, HARMLESS, SECONDS] = setting(
        0,
        "Seconds that a command such as `listen` waits by default. 0 is for ever.",
        ge=0,
        le=365 * DAY,
    )

    max_body_bytes: Annotated[int, HARMLESS] = setting(
        4 * MIB, "The largest size of a message's body, in bytes.", ge=1
    )
    max_inbox_messages: Annotated[int, HARMLESS] = setting(
        10_000, "The most messages that one inbox may hold.", ge=1
    )
    max_broadcast_bytes: Annotated[int, HARMLESS] = setting(
        256 * MIB, "The largest total size of all copies of one broadcast, in bytes.", ge=1
    )
    max_settled_bytes: Annotated[int, HARMLESS] = setting(
        32 * MIB,
        "Bytes of large, settled messages that a project keeps whole. Older ones are shortened.",
        ge=0,
    )
    max_queue_tasks: Annotated[int, HARMLESS] = setting(
        100_000, "The most tasks that one queue may hold.", ge=1
    )
    max_attempts: Annotated[int, HARMLESS] = setting(
        3,
        "Times that a queue's task may be claimed before it becomes a dead letter.",
        ge=1,
        le=1000,
    )
    max_name_length: Annotated[int, HARMLESS] = setting(
        128, "The most characters that a name may have.", ge=16, le=names.LONGEST
    )
    max_frame_bytes: Annotated[int, DAEMON] = setting(
        32 * MIB, "The largest size of a request to the daemon, in bytes.", ge=4096
    )
    max_json_depth: Annotated[int, DAEMON] = setting(
        32, "The deepest nesting of JSON in a request to the daemon.", ge=8, le=200
    )

    durability: Annotated[Literal["always", "everysec"], DAEMON] = setting(
        "always", "When the private server syncs to disk: `always` or `everysec`."
    )
    fetch_server: Annotated[bool, DAEMON] = setting(
        True, "Fetch Valkey, tmux, gh, bubblewrap or socat if it is needed and not on PATH."
    )

    @field_validator("redis_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        scheme, _, rest = url.strip().partition("://")
        if scheme.lower() not in SCHEMES or not rest:
            raise ValueError(f"must begin with {', '.join(f'{each}://' for each in SCHEMES)}")
        url = f"{scheme.lower()}://{rest}"
        try:
            urlsplit(url).port  # noqa: B018 - validates the port; its error may quote a password
        except ValueError:
            raise ValueError("has a bad host or port; percent-encode any password") from None
        return url

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, prefix: str) -> str:
        if not re.fullmatch(r"[\w.:/-]+|[\w.:/-]*\{[\w.:/-]+\}[\w.:/-]*", prefix):
            raise ValueError("takes letters, digits, . : / - _ and at most one {hash tag}")
        return prefix


KEYS = {field.alias or name: field for name, field in Settings.model_fields.items()}
SYNONYMS = {"valkey_url": "redis_url"}
_OTHER_VARIABLES = {
    "redis_url": ("RHIZO_VALKEY_URL", "VALKEY_URL"),
    "service_url": ("RHIZO_SYSTEMONE_URL",),
    "model": ("RHIZO_SYSTEMONE_MODEL",),
    "route_timeout": ("RHIZO_SYSTEMONE_TIMEOUT",),
}
_PREFERRED_VARIABLES = {"prefix": ("RHIZO_REDIS_PREFIX",)}


def variables_of(key: str) -> tuple[str, ...]:
    """Return the environment variables that set `key`. The first one that is set wins."""
    own = f"RHIZO_{key.replace('.', '_').upper()}"
    return (*_PREFERRED_VARIABLES.get(key, ()), own, *_OTHER_VARIABLES.get(key, ()))


def is_harmless(key: str, value: Any) -> bool:
    """Whether a repository's file may set this value without `config trust`."""
    return HARMLESS in KEYS[key].metadata or (key == "encrypt" and value is True)


def is_for_team(key: str) -> bool:
    """Whether landing and spawning read a key from `TrustedSettings`, and not from the caller."""
    return TEAM in KEYS[key].metadata or key == "gate.command"


def redact_url(url: str) -> str:
    url = re.sub(r"(?<=://)([^:/@]*):.*@", r"\1:***@", url)
    return re.sub(r"(password=)[^&]*", r"\1***", url)


def display(key: str, value: Any) -> str:
    """Format a value for output, with secrets and passwords masked."""
    if value is None:
        return ""
    if SECRET in KEYS[key].metadata:
        return "[REDACTED]"
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else redact_url(str(value))
