"""Starting OpenCode in a spawned agent's window."""

import json
import re
from dataclasses import replace
from typing import Any

import trio

from rhizoctl.common import platforms
from rhizod.base import children, disk, sandbox
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.core.config.team import UNATTENDED
from rhizod.harness.adapters.confined_tools import ConfinedTools, project_settings_left_out
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload

CONFIG = "OPENCODE_CONFIG_CONTENT"
PROJECT_SETTINGS = ("opencode.json", "opencode.jsonc", ".opencode")
_OWN_FOLDERS = {
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
}
_EDITS_ONLY_CHECKED = (
    "On macOS, OpenCode's edit tools are not in the sandbox. Their paths are checked, but a "
    "command in the background could swap a link after the check."
)


class OpenCodeStarter(Starter):
    program = "opencode"
    modes = ("auto", UNATTENDED)
    dialogs = {"Connect a provider": "log in to a provider"}
    resumes = True
    found_in_parents = (*PROJECT_SETTINGS, ".agents", "AGENTS.md")
    protected_folders = (".opencode/plugins",)  # its window loads them, whatever its settings say

    def __init__(self) -> None:
        self._is_first_version: dict[tuple[str, int], bool] = {}

    async def require_mode(self, start: Start) -> None:
        if start.mode == UNATTENDED and await self._is_opencode_1(start):
            message = (
                f"OpenCode 1 has no mode {UNATTENDED!r}: it would run what the agent puts in "
                "its project settings outside the sandbox."
            )
            raise Refused("no_sandbox", message, "Install OpenCode 2.")

    async def launch(self, start: Start) -> Launch:
        await self.require_mode(start)
        arguments = flags(session=start.resume)
        if start.mode:
            arguments.append("--auto")
        if start.prompt:
            arguments.append(f"--prompt={start.prompt}")
        config = _permitting(Payload.parse(start.env.get(CONFIG, "")), {"rhizo_*": "allow"})
        if await self._is_opencode_1(start):
            return Launch([*flags(model=start.model), *arguments], {CONFIG: json.dumps(config)})
        # Avoid the shared service: it has another run's API keys, and its turns outlive a window.
        arguments.insert(0, "--standalone")
        config |= {"model": start.model} if start.model else {}
        if start.confinement:
            return await _confined(start, start.confinement, arguments, config)
        return Launch(arguments, {CONFIG: json.dumps(config)})

    async def mode_in_force(self, start: Start, screen: str) -> str:
        return start.mode or "anything that its `permission` settings do not ask for or deny"

    async def _is_opencode_1(self, start: Start) -> bool:
        key = (start.program, (await trio.Path(start.program).stat()).st_mtime_ns)
        if key not in self._is_first_version:
            ran = await children.run([start.program, "--version"], env=start.env, timeout=60)
            self._is_first_version[key] = bool(re.match(rb"\D*1\.", ran.stdout))
        return self._is_first_version[key]


def _permitting(config: dict[str, Any], rules: dict[str, str]) -> dict[str, Any]:
    """Return the settings with more rules for tools. The last rule that matches decides."""
    given = config.get("permission") or {}
    return {**config, "permission": (given if isinstance(given, dict) else {"*": given}) | rules}


async def _confined(
    start: Start, confinement: Confinement, arguments: list[str], config: dict[str, Any]
) -> Launch:
    """Return the launch of an OpenCode whose commands run in the sandbox.

    Its edit tools cannot be moved there. So a plugin checks their paths, and OpenCode itself may
    write only to the same folders and to its own data.
    """
    own_plugin = start.site.folder("XDG_CONFIG_HOME", ".config") / "opencode/plugins/rhizo"
    shortfalls = sandbox.shortfalls(confinement) + await disk.read(
        start.folder, project_settings_left_out, start, own_plugin, PROJECT_SETTINGS
    )
    tools = await ConfinedTools.install(start, confinement, "opencode-sandbox.js")
    denied = ["question"] if confinement.network else ["question", "webfetch", "websearch"]
    config = _permitting(config, dict.fromkeys(denied, "deny")) | {
        "shell": str(tools.shell),
        "plugin": [*config.get("plugin", []), tools.plugin.as_uri()],
        "instructions": [*config.get("instructions", []), str(start.folder / "AGENTS.md")],
        # These run the project's programs, or git, outside the sandbox.
        **dict.fromkeys(("formatter", "lsp", "snapshot"), False),
    }
    libraries = tools.folder / "libraries"  # its runtime unpacks them, by default into /tmp
    variables = {
        CONFIG: json.dumps(config),
        "OPENCODE_CONFIG_PROJECT_DISABLE": "1",
        "TMPDIR": str(confinement.temporary),
        "BUN_TMPDIR": str(libraries),
    }
    own = [libraries, *(start.site.folder(*each) / "opencode" for each in _OWN_FOLDERS.items())]
    for folder in own:
        await trio.Path(folder).mkdir(parents=True, exist_ok=True)
    if platforms.current.sandbox == "sandbox-exec":  # where a sandbox cannot start another
        return Launch(arguments, variables, shortfalls=[*shortfalls, _EDITS_ONLY_CHECKED])
    limits = replace(confinement, writable=(*confinement.writable, *own))
    prefix = await sandbox.write_limiter(limits, start.env)
    return Launch(arguments, variables, prefix=prefix, shortfalls=shortfalls)
