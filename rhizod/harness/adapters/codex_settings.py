"""The settings of a spawned Codex's thread, which outrank those in its user's files."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.core.config.team import UNATTENDED
from rhizod.harness.adapters._codex_window import is_rhizo_hook
from rhizod.harness.adapters.confined_tools import project_settings_left_out
from rhizod.harness.sessions.launch import Start
from rhizod.harness.sessions.payload import Payload

PROFILE = "rhizo-spawned"
"""The name of the permission profile that Rhizo defines for the thread."""
_FROM_PROJECT = ("model", "model_reasoning_effort", "model_verbosity")
_OTHER_LOGINS = ("model_provider", "cli_auth_credentials_store")
_MAX_INSTRUCTIONS_BYTES = 32 * 1024  # as Codex reads by default
_PROTECTED = (".codex", ".agents", ".aws")
"""What Codex keeps read-only in a writable folder, unless a profile names it."""
_UNCONFINED_FEATURES = (
    *("apps", "plugins", "browser_use", "computer_use", "image_generation", "tool_suggest"),
    *("skill_mcp_dependency_install", "default_mode_request_user_input", "use_legacy_landlock"),
    *("request_permissions_tool", "exec_permission_approvals", "config_tools"),
)
"""Features that act outside the sandbox, weaken it or ask the user."""
_PROXIED_NETWORK = {
    "enabled": True,
    "domains": {"*": "allow"},
    "allow_local_binding": True,
    "transparent_tcp": True,
}
"""All of the network, through Codex's proxy. Direct access would also open every Unix socket."""


@dataclass(frozen=True)
class ThreadSettings:
    config: dict[str, Any]
    """Keys of `config.toml`."""
    approval_policy: Any
    """When Codex asks its user. None leaves that to Codex."""
    shortfalls: list[str]


def for_thread(start: Start) -> ThreadSettings:
    """Return the settings for a start's thread. Reads the disk, so call it in a thread."""
    home = start.site.folder("CODEX_HOME", ".codex")
    user = _read(home / "config.toml")
    level = _trust_level(start, user)
    if start.mode == UNATTENDED:
        assert start.confinement and start.checkout
        config = _unattended(start, start.confinement, user, _project(start.checkout, level))
        return ThreadSettings(config, "never", _shortfalls(start, start.confinement, home, user))
    project = _project(start.folder, level)
    config = _sandbox(start, Payload(user | project))
    if start.has_own_worktree:
        config["projects"] = {str(start.folder): {"trust_level": level}}
        config["hooks"] = {"state": _trusted_hooks(start, user)}
    if user.part("mcp_servers", "rhizo") or project.part("mcp_servers", "rhizo"):
        config["mcp_servers"] = {"rhizo": _rhizo_server()}
    # A resumed thread would keep the policy that it had, which may be that of `unattended`.
    policy = (user | project).get("approval_policy", "on-request") if start.resume else None
    return ThreadSettings(config, policy, [])


def writes_in_sandbox(start: Start) -> bool:
    """Whether Codex will run in `workspace-write`, or a profile like it. Reads the disk."""
    user = _read(start.site.folder("CODEX_HOME", ".codex") / "config.toml")
    project = _project(start.folder, _trust_level(start, user))
    return _writes_in_sandbox(start, Payload(user | project))


def _writes_in_sandbox(start: Start, settings: Payload) -> bool:
    if start.mode or not (name := settings.text("default_permissions")):
        return (start.mode or settings.text("sandbox_mode")) in ("", "workspace-write")
    profiles = dict(settings.part("permissions"))
    while isinstance(found := profiles.pop(name, None), dict):
        rules = Payload(found).part("filesystem").values()
        if any("write" in (e.values() if isinstance(e, dict) else [e]) for e in rules):
            return True
        name = Payload(found).text("extends")
    return bool(name) and name not in (":read-only", ":danger-full-access")


def _project(folder: Path, trust_level: str) -> Payload:
    return _read(folder / ".codex/config.toml") if trust_level == "trusted" else Payload()


def _read(file: Path) -> Payload:
    try:
        return Payload(tomllib.loads(file.read_text()))
    except (OSError, ValueError):  # Codex itself reports a broken config
        return Payload()


def unanswered(start: Start) -> list[str]:
    """Return what Codex has yet to ask its user, other than about hooks. Reads the disk."""
    home = start.site.folder("CODEX_HOME", ".codex")
    user = _read(home / "config.toml")
    # Another provider has its own key, and a keyring's login cannot be seen from here.
    has_login = (home / "auth.json").exists() or any(map(user.get, _OTHER_LOGINS))
    is_due = {"log in": not has_login, "trust this repository": not _decided_trust(start, user)}
    return [question for question in is_due if is_due[question]]


def _decided_trust(start: Start, user: Payload) -> str:
    folders = filter(None, (start.folder, start.checkout))
    spellings = (spelling for each in folders for spelling in (each.resolve(), each))
    levels = (user.text("projects", str(each), "trust_level") for each in spellings)
    return next(filter(None, levels), "")


def _trust_level(start: Start, user: Payload) -> str:
    """Return what the user decided for the agent's folder or else its main checkout, or refuse.

    Codex does not ask about a thread that it is given, and would record its folder as trusted.
    """
    if level := _decided_trust(start, user):
        return level
    raise Refused(
        "start_failed",
        f"Codex has not been told whether to trust {start.checkout or start.folder}, so "
        f"'{start.name}' did not start.",
        "Run `codex` in this repository yourself, trust this repository, and try again.",
    )


def _trusted_hooks(start: Start, user: Payload) -> dict[str, Any]:
    """Return the user's decisions on the checkout's hooks, for the worktree's copies of them.

    Each has the hash of its hook, so a copy that has been changed is not trusted.
    """
    theirs, ours = (f"{each}/.codex/" for each in (start.checkout, start.folder))
    decisions = user.part("hooks", "state").items()
    return {ours + k.removeprefix(theirs): v for k, v in decisions if k.startswith(theirs)}


def _rhizo_server() -> dict[str, Any]:
    """Return what gives the model Rhizo's tools with no search for them, and no dialog."""
    return {"default_tools_approval_mode": "approve", "omit_tools_from": ["deferred"]}


def _sandbox(start: Start, settings: Payload) -> dict[str, Any]:
    """Return the sandbox for one of Codex's own modes. One that may write can also commit."""
    if not (start.confinement and _writes_in_sandbox(start, settings)):
        return {"sandbox_mode": start.mode} if start.mode else {}
    paths = _paths(start.confinement)
    if not start.mode and (own_profile := settings.text("default_permissions")):
        return _with_profile({"extends": own_profile, "filesystem": paths})
    # Only a profile can keep git's config and hooks read-only inside a writable folder.
    own = settings.part("sandbox_workspace_write")
    temporary = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
    roots = [str(start.folder), *own.get("writable_roots", [])]
    roots += [root for root, exclusion in temporary.items() if not own.get(exclusion)]
    filesystem = {":root": "read"} | dict.fromkeys(roots, "write") | paths
    network = {"enabled": bool(own.get("network_access"))}
    return _with_profile({"filesystem": filesystem, "network": network})


def _paths(confinement: Confinement) -> dict[str, str]:
    writable = dict.fromkeys(map(str, confinement.writable), "write")
    return writable | dict.fromkeys(map(str, confinement.read_only), "read")


def _with_profile(profile: dict[str, Any]) -> dict[str, Any]:
    return {"default_permissions": PROFILE, "permissions": {PROFILE: profile}}


def _unattended(
    start: Start, confinement: Confinement, user: Payload, project: Payload
) -> dict[str, Any]:
    """Return the settings under which Codex asks nothing, and stays inside a confinement.

    The worktree is not trusted, since the agent can change its settings. So these need no
    protection, which would break a rebase across a change to them.
    """
    filesystem = {":root": "read"} | {str(start.folder / name): "write" for name in _PROTECTED}
    # With a denied path, Codex also confines the commands that the user's rules allow.
    closed = (*confinement.socket_folders, *confinement.unreadable(start.env))
    denied = dict.fromkeys(map(str, closed), "deny")
    profile = {
        "filesystem": filesystem | _paths(confinement) | denied,
        "network": _PROXIED_NETWORK if confinement.network else {"enabled": False},
    }
    proxy = {"enabled": confinement.network, "dangerously_allow_all_unix_sockets": False}
    servers: dict[str, Any] = {name: {"enabled": False} for name in user.part("mcp_servers")}
    if "rhizo" in servers:
        servers["rhizo"] = _rhizo_server()
    return {
        **{key: project[key] for key in _FROM_PROJECT if key in project},
        **_with_profile(profile),
        "projects": {str(start.folder): {"trust_level": "untrusted"}},
        "developer_instructions": _instructions(start.folder, Payload(user | project)),
        "shell_environment_policy": {"set": dict(confinement.variables)},
        "features": dict.fromkeys(_UNCONFINED_FEATURES, False) | {"network_proxy": proxy},
        "notify": [],
        "mcp_servers": servers,
        **({} if confinement.network else {"web_search": "disabled"}),
    }


def _instructions(folder: Path, settings: Payload) -> str:
    """Return the user's instructions and `AGENTS.md`, which Codex skips in an untrusted folder."""
    parts = [settings.text("developer_instructions")]
    files = (folder / name for name in ("AGENTS.override.md", "AGENTS.md"))
    if file := next(filter(Path.is_file, files), None):
        with file.open("rb") as opened:
            text = opened.read(_MAX_INSTRUCTIONS_BYTES).decode(errors="ignore")
        parts.append(f"The repository's {file.name} says:\n\n{text}")
    return "\n\n".join(filter(None, parts))


def _shortfalls(start: Start, confinement: Confinement, home: Path, user: Payload) -> list[str]:
    found = project_settings_left_out(start, home / "hooks.json", [".codex"])
    files = (user, Payload.parse((home / "hooks.json").read_text(errors="replace")))
    groups = (g for each in files for name in each.part("hooks") for g in each.parts("hooks", name))
    has_hooks = not all(is_rhizo_hook(hook) for group in groups for hook in group.parts("hooks"))
    if has_hooks or user.get("notify") or user.part("mcp_servers").keys() - {"rhizo"}:
        found.append(
            "Your own hooks, `notify` program and MCP servers are off, since Codex would run them "
            "outside the sandbox."
        )
    found.append(
        "Its commands reach the network through Codex's proxy, and have a loopback of their own."
        if confinement.network
        else "Its commands can open no socket, so a test that starts a server fails. With "
        "`network`, they can listen on a port."
    )
    return found
