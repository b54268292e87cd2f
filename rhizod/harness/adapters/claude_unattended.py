"""Claude Code in the mode `unattended`.

Its commands run in Rhizo's sandbox, through `CLAUDE_CODE_SHELL_PREFIX`. Claude Code's own sandbox
leaves hooks outside, though they often run the worktree's scripts. It also makes files such as
`.gitmodules` and `.vscode` read-only, which breaks a rebase across a change to them.

`--restricted` keeps the edit tools in the worktree. It also loads no settings file, so those
settings that cannot widen the sandbox are passed as a flag.
"""

import json
import os
import shlex
import shutil
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rhizoctl.common.files import write_atomically
from rhizod.base import disk, sandbox
from rhizod.base.sandbox import Confinement
from rhizod.harness.adapters.claude_settings import Settings
from rhizod.harness.sessions.launch import Launch, Start, flags
from rhizod.harness.sessions.payload import Payload

# The shell prefix runs Rhizo's programs for these two words. They are not commands, so a Claude
# Code that ignored the prefix would never report, and its start would fail.
HOOK, SERVER = "rhizo:hook", "rhizo:mcp"
TOOLS = ("Agent", "Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "TaskStop", "Write")
WEB_TOOLS = ("WebFetch", "WebSearch")
_DENIED = ("Agent(isolation:*)",)  # such a subagent works in another folder, or on another machine
_LEFT_OUT = {
    *("permissions", "sandbox", "env", "hooks", "disableAllHooks", "agent"),
    *("enabledPlugins", "extraKnownMarketplaces", "fileSuggestion", "autoMemoryDirectory"),
}
"""The user's settings that are not passed on as they are."""
_FROM_PROJECT = ("model", "effortLevel", "attribution", "includeCoAuthoredBy", "language")
_NOT_LOADED = (".mcp.json", ".claude/agents", ".claude/commands", ".claude/skills")
_OWN_VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_*", "AWS_*", "CLOUD_ML_*", "GOOGLE_*", "VERTEX_*", "OTEL_*"),
    *("*_PROXY", "*_proxy", "NODE_EXTRA_CA_CERTS", "DISABLE_*", "DO_NOT_TRACK", "MAX_*", "*_MS"),
)
"""What is kept of the `env` setting. The rest may be a forge's token, or lead into the worktree."""


async def launch(start: Start, confinement: Confinement, settings: Settings) -> Launch:
    """Return the arguments and variables that confine Claude Code, and write the files for that."""
    temporary = confinement.temporary
    assert temporary and start.scratch
    wrapper, shell = await sandbox.wrapper(confinement, start.env), _shell(start)
    files = {
        "prefix": _prefix(start, [*wrapper, shell, "-c"]),
        # Each command first takes on the PATH that the user's shell had outside the sandbox.
        "environment": f'export PATH={shlex.quote(confinement.variables["PATH"])}:"$PATH"\n',
        "instructions": settings.instructions,
    }
    folder = start.scratch / "claude"
    await disk.read(start.folder, _write, folder, files)
    tools = ",".join(TOOLS + WEB_TOOLS if confinement.network else TOOLS)
    server = {"type": "stdio", "command": SERVER, "alwaysLoad": True}
    options = flags(
        permission_mode="dontAsk",
        tools=tools,
        allowed_tools=tools,
        add_dir=str(start.folder),  # for its CLAUDE.md
        append_system_prompt_file=str(folder / "instructions"),
        mcp_config=json.dumps({"mcpServers": {"rhizo": server}}),
        settings=json.dumps(confined_settings(settings)),
    )
    variables = own_variables(settings) | {
        "CLAUDE_CODE_SHELL": shell,
        "CLAUDE_CODE_SHELL_PREFIX": str(folder / "prefix"),
        "CLAUDE_ENV_FILE": str(folder / "environment"),
        "CLAUDE_CODE_TMPDIR": str(temporary),
        "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
        "ENABLE_TOOL_SEARCH": "false",
        "MCP_CONNECT_TIMEOUT_MS": "30000",  # or a busy machine's first request lacks the tools
    }
    arguments = ["--restricted", "--strict-mcp-config", "--no-chrome", *options]
    left_out = await disk.read(start.folder, _left_out, start, settings)
    return Launch(arguments, variables, shortfalls=[*sandbox.shortfalls(confinement), *left_out])


def _left_out(start: Start, settings: Settings) -> list[str]:
    """Return a sentence on whatever the user has set up and this start lacks. Reads the disk."""
    checkout = start.checkout or start.folder
    found = [f"the project's {name}" for name in _NOT_LOADED if (checkout / name).exists()]
    if any(layer.get("enabledPlugins") for layer in settings.layers):
        found.append("plugins")
    hooks = (hook for _, group in _groups(settings.layers) for hook in group.parts("hooks"))
    if not all(map(_confined_hook, hooks)):
        found.append("hooks other than shell commands and prompts")
    return (
        [f"It goes without {', '.join(found)}, which could act outside the sandbox."]
        if found
        else []
    )


def confined_settings(settings: Settings) -> dict[str, Any]:
    """Return the user's and the project's settings, without any that would widen the sandbox."""
    kept = {key: value for key, value in settings.user.items() if key not in _LEFT_OUT}
    denied: list[str] = [*_DENIED]
    for layer in settings.project:
        kept |= {key: layer[key] for key in _FROM_PROJECT if key in layer}
    for layer in settings.layers:
        rules = layer.find("permissions", "deny")
        denied += rules if isinstance(rules, list) else []
    permissions = {"allow": ["mcp__rhizo"], "deny": denied}
    return kept | {"permissions": permissions, "hooks": _hooks(settings.layers)}


def own_variables(settings: Settings) -> dict[str, str]:
    """Return the variables of the `env` setting that are meant for Claude Code itself."""
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for layer in settings.layers
        for name, value in layer.part("env").items()
        if any(fnmatchcase(name, each) for each in _OWN_VARIABLES)
    }


def _hooks(layers: Iterable[Payload]) -> dict[str, list[dict[str, Any]]]:
    # The first prompt would not wait for Rhizo's tools, but it waits for a hook that calls one.
    wait = {"type": "mcp_tool", "server": "rhizo", "tool": "hook", "input": {}, "timeout": 30}
    found: dict[str, list[dict[str, Any]]] = {"UserPromptSubmit": [{"hooks": [wait]}]}
    for event, group in _groups(layers):
        hooks = list(filter(None, map(_confined_hook, group.parts("hooks"))))
        if hooks and (kept := group | {"hooks": hooks}) not in found.get(event, ()):
            found.setdefault(event, []).append(kept)
    return found


def _groups(layers: Iterable[Payload]) -> Iterator[tuple[str, Payload]]:
    for layer in layers:
        for event in layer.part("hooks"):
            yield from ((event, group) for group in layer.parts("hooks", event))


def _confined_hook(hook: Payload) -> dict[str, Any] | None:
    """Return a hook as it must be given, or None if it would act outside the sandbox."""
    match hook.text("type"):
        case "command" if "/rhizo-hook" in hook.text("command"):
            return hook | {"command": HOOK}
        case "command" if "args" not in hook and hook.text("shell") in ("", "bash"):
            return hook  # only these go through the shell prefix
        case "mcp_tool" if hook.text("server") == "rhizo":
            return hook
        case "prompt":
            return hook
    return None


def _shell(start: Start) -> str:
    """Return the user's shell if Claude Code can use it, and otherwise bash."""
    chosen = Path(start.env.get("CLAUDE_CODE_SHELL") or start.env.get("SHELL", ""))
    if chosen.is_absolute() and chosen.name in ("bash", "zsh"):
        return str(chosen)
    return shutil.which("bash", path=os.defpath) or "bash"


def _prefix(start: Start, confined_shell: list[str]) -> str:
    """Return the script to which Claude Code gives each command line that it wants to run."""
    return (
        '#!/bin/sh\ncase "$1" in\n'
        f"{HOOK}) exec {shlex.join(start.site.argv('rhizo-hook', 'claude'))} ;;\n"
        f"{SERVER}) exec {shlex.join(start.site.mcp_argv('claude'))} ;;\n"
        f'esac\nexec {shlex.join(confined_shell)} "$1"\n'
    )


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        write_atomically(folder / name, text, mode=0o700)
