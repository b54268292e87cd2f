"""Working out the routing service's URL, model and API key.

If a repository's routes file sets any of them, the user must have trusted that file.
"""

import hashlib
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from rhizod.base.rpc.errors import Refused
from rhizod.bus.routing import files, layers
from rhizod.bus.routing.files import BadRoutes, File
from rhizod.bus.routing.routes import Routes
from rhizod.core.agents.caller import Caller
from rhizod.core.config.routing import check_service_url
from rhizod.core.config.settings import Settings, redact_url
from rhizod.core.config.trust import needs_consent

DEFAULT_URL = "http://127.0.0.1:8100"
STORED_KEY = "route-api-key"
_VARIABLE = re.compile(r"\$\{(\w+)(?::-((?>(?:[^}$]|\$(?!\{))*)))?\}")


@dataclass(frozen=True)
class Endpoint:
    """Where and how to call the routing service."""

    url: str
    model: str | None = None
    key: str | None = field(default=None, repr=False)
    timeout: float = 5
    is_default: bool = False

    @property
    def is_on_this_host(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback
        return host == "localhost"


def configured_url(caller: Caller, routes: Routes) -> str | None:
    return caller.settings.service_url or _from_files(caller, routes, "url")


async def endpoint_for(caller: Caller, routes: Routes) -> Endpoint:
    settings, url = caller.settings, configured_url(caller, routes)
    key = settings.api_key or _from_files(caller, routes, "api_key")
    key = key or await caller.daemon.vault.get(STORED_KEY)
    file = _highest_to_set(routes, "timeout_seconds") or routes.files[0]
    return Endpoint(
        url=url or DEFAULT_URL,
        model=settings.model or _from_files(caller, routes, "model"),
        key=key and checked_key(key),
        timeout=settings.route_timeout or file.content.service.timeout_seconds,
        is_default=not url,
    )


def checked_key(key: str) -> str:
    """Return the API key without surrounding space, or raise if it cannot go in a header."""
    if not re.fullmatch(r"[!-~]+", key := key.strip()):
        message = "The API key is empty, or holds a space or a character that is not ASCII."
        raise Refused("bad_api_key", message, "Copy it again.")
    return key


def _highest_to_set(routes: Routes, key: str) -> File | None:
    """Return the highest layer that sets this key under `service`."""
    setters = (file for file in routes.files[::-1] if key in file.content.service.model_fields_set)
    return next(setters, None)


def _from_files(caller: Caller, routes: Routes, key: str) -> str | None:
    """Return a `service` setting from the routes files, with its variables expanded.

    Raise `untrusted_config` if the file that sets it lacks the user's consent.
    """
    if not (file := _highest_to_set(routes, key)):
        return None
    path, values = file.source.path, _needing_consent(file)
    if values and not caller.daemon.trust.covers(path, values):
        named = f" with RHIZO_ROUTES_FILE={path}" if caller.settings.routes_file else ""
        raise Refused(
            "untrusted_config",
            f"{path} sets {', '.join(values)}, which needs your consent: "
            "the service gets your tasks and your API key.",
            f"Read the file, then run `rhizoctl config trust`{named}.",
        )

    def expand(found: re.Match[str]) -> str:
        name, default = found.groups()
        if not name.startswith("RHIZO_"):
            raise ValueError(f"only RHIZO_* variables reach the daemon, and not {name}")
        if (value := caller.hello.env.get(name) or default) is None:
            raise ValueError(f"{name} is not set")
        return str(value)

    try:
        text = _VARIABLE.sub(expand, getattr(file.content.service, key))
        return check_service_url(text) if key == "url" else text
    except ValueError as error:
        raise BadRoutes([file.problem(("service", key), error)]) from None


def _needing_consent(file: File) -> dict[str, str]:
    """Return a file's `service` settings that need consent, with secrets as digests."""
    if file.source.is_users_own:
        return {}
    given = file.content.service.model_dump(include={"url", "model", "api_key"}, exclude_none=True)
    values = {}
    for key, value in given.items():
        shown = "[REDACTED]" if key == "api_key" else redact_url(value)
        digest = hashlib.sha256(value.encode()).hexdigest()[:32]
        values[f"service.{key}"] = value if shown == value else f"{shown} (sha256 {digest})"
    return values


@needs_consent
def services_named(cwd: Path, settings: Settings) -> dict[Path, dict[str, str]]:
    """Return, by file, the `service` settings that `config trust` asks about."""
    found = {}
    with suppress(Refused):  # a broken file is for `route lint` to report
        for source in layers.project_sources(cwd, settings):
            if values := _needing_consent(files.read(source)):
                found[source.path] = values
    return found
