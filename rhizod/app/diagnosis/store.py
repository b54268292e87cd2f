"""Checks of the Redis server: its version, persistence and eviction policy.

Everything but `appendfsync` comes from INFO, since managed servers block CONFIG.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from rhizoctl.common.findings import Check, Finding
from rhizod.base.rpc.errors import RhizoError
from rhizod.core.store import datafiles
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Script
from rhizod.core.store.server_programs import OLDEST

_SERVER = Script("diagnosis/server")

STORE = Check("store")
NEARLY_FULL = 0.9


async def check(project: Project) -> list[Finding]:
    found = await project.run(_SERVER, channel=project.channel)
    # INFO is not signed, so only values that are one short word are accepted.
    info = dict(re.findall(r"^(\w+):([\w.-]{1,40})\r?$", found["info"], re.MULTILINE))
    report = _Report(project, info, await _sync_policy(project) if found["has_config"] else None)
    problems = list(report.problems() if "redis_version" in info else report.unchecked())
    if not found["may_publish"]:
        message = f"This user may not use the channel {project.channel}, so the daemon polls."
        command = report.cli("ACL", "SETUSER", report.user, f"&{project.channel}", "+@pubsub")
        problems.append(STORE.warning("store_no_pubsub", message, "Allow it.", *command))
    private = project.server.private
    if private and (copies := datafiles.damaged_copies(private.folder)):
        message = (
            "The end of its file was damaged and cut off, so the last changes before that may be "
            f"lost. The whole file is kept as {copies[-1]}."
        )
        fix = "Check the work that was under way then, and remove the copy."
        problems.append(STORE.warning("store_repaired", message, fix, "rm", *copies))
    return problems or [report.summary()]


async def _sync_policy(project: Project) -> str | None:
    if not project.settings.cluster:  # in a cluster, another node might answer
        with suppress(RhizoError):
            reply = await project.server.execute("CONFIG", "GET", "appendfsync")
            return next((w for w in ("always", "everysec", "no") if w.encode() in reply), None)
    return None


class _Report:
    """Turns a server's INFO fields into findings."""

    def __init__(self, project: Project, info: dict[str, str], sync: str | None) -> None:
        self._server, self._info, self._sync = project.server, info, sync
        self._kind = "valkey" if "valkey_version" in info else "redis"
        self._url = urlsplit(project.server.url)
        self.user = self._url.username or "default"

    @property
    def _version(self) -> str:
        return self._info[f"{self._kind}_version"]

    def cli(self, *command: str) -> list[str]:
        """Build a command line for the server's administrator. It carries no credentials."""
        url = self._url
        address = f"{url.scheme.replace('valkey', 'redis')}://{url.netloc.rpartition('@')[2]}"
        place = ["-s", unquote(url.path)] if url.scheme == "unix" else ["-u", address]
        return [f"{self._kind}-cli", *place, *command]

    def _set(self, key: str, value: object) -> list[str]:
        if self._server.private:  # a restart resets the private server's settings
            return ["rhizoctl", "daemon", "restart"]
        return self.cli("CONFIG", "SET", key, str(value))

    def unchecked(self) -> Iterator[Finding]:
        message = "INFO is blocked, so its version, persistence and eviction policy are unknown."
        command = self.cli("ACL", "SETUSER", self.user, "+info")
        yield STORE.warning("store_unchecked", message, "Allow it.", *command)

    def problems(self) -> Iterator[Finding]:
        info = self._info
        fix = "Change it there, and in the server's own settings."
        if not self._sync:
            fix = "Change it in the server's settings, or your provider's, or as an administrator."
        if tuple(map(int, re.findall(r"\d+", self._version)[:2])) < OLDEST:
            message = f"The server is version {self._version}, and Rhizo needs 6.2 or later."
            upgrade = "Upgrade it, or unset redis_url to use the private server."
            yield STORE.failure("store_too_old", message, upgrade, "rhizoctl", "config", "show")

        limit, used = (_number(info.get(key, "")) for key in ("maxmemory", "used_memory"))
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            when = "when it is full" if limit else "if it is ever given a maxmemory"
            message = f"Its policy is {policy}, so it drops mail and locks {when}."
            found = STORE.failure if limit else STORE.warning
            yield found("store_evicts", message, fix, *self._set("maxmemory-policy", "noeviction"))
        if limit and used > NEARLY_FULL * limit:
            message = f"It uses {used / limit:.0%} of its maxmemory, past which it refuses writes."
            command = self._set("maxmemory", 2 * used)
            yield STORE.warning("store_nearly_full", message, "Give it more.", *command)

        if info.get("aof_enabled") == "0":
            message = "It keeps no append-only file, so a crash loses all since its last snapshot."
            yield STORE.warning("store_not_durable", message, fix, *self._set("appendonly", "yes"))
        elif self._sync == "no":
            message = "It never syncs its file, so a power cut can lose half a minute of writes."
            yield STORE.warning("store_no_sync", message, fix, *self._set("appendfsync", "always"))

    def summary(self) -> Finding:
        syncs = {"always": "syncs every write", "everysec": "syncs every second"}
        kept = syncs.get(self._sync or "", "keeps an append-only file (appendfsync cannot be read)")
        where = "(private)" if self._server.private else f"at {self._server.url}"
        return STORE.ok(f"{self._kind.title()} {self._version} {where} {kept}, and evicts nothing.")


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0
