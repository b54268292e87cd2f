"""Starting Claude Code in a spawned agent's window."""

import os
from dataclasses import replace

from rhizoctl.common import preapproval
from rhizod.base import children, disk, private_repositories
from rhizod.base.repository import Repository
from rhizod.core.config.team import UNATTENDED
from rhizod.harness.adapters import claude_unattended
from rhizod.harness.adapters.claude_settings import LOCAL_SETTINGS, Settings, state_of
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload

TRUSTED = "CLAUDE_CODE_SANDBOXED"
_KEY_SUFFIX = 20
"""How many of an API key's last characters Claude Code records with its user's answer."""
_ALLOWED = ("mcp__rhizo", *(f"Bash(rhizoctl {each} *)" for each in preapproval.COMMANDS))


class ClaudeStarter(Starter):
    program = "claude"
    modes = (
        *("manual", "default", "acceptEdits", "auto", "dontAsk", "plan", "bypassPermissions"),
        UNATTENDED,
    )
    dialogs = {
        "Yes, I trust this folder": "trust this repository",
        "New MCP server": "decide on this repository's MCP servers",
        "new MCP servers": "decide on this repository's MCP servers",
        "running in Bypass Permissions mode": "accept the mode bypassPermissions",
        "Detected a custom API key": "decide on the API key",
        "Choose the text style": "finish its first start",
        "Select login method": "log in",
        "Not logged in": "log in",
    }
    resumes = True
    found_in_parents = (".mcp.json", "CLAUDE.local.md")
    protected_temporary_folders = (f"claude-host-{os.getuid()}",)
    _SHOWN_MODES = {
        "manual mode on": "manual",
        "accept edits on": "acceptEdits",
        "auto mode on": "auto",
        "don't ask on": "dontAsk",
        "plan mode on": "plan",
        "bypass permissions on": "bypassPermissions",
    }

    async def first_dialogs(self, start: Start) -> list[str]:
        settings = await disk.read(start.folder, Settings.read, start)
        state = await disk.read(start.folder, state_of, start)
        key = start.env.get("ANTHROPIC_API_KEY", "")[-_KEY_SUFFIX:]
        is_due = {
            "finish its first start": state.get("hasCompletedOnboarding") is not True,
            "log in": await _is_logged_out(start),
            "decide on the API key": key and key not in str(state.get("customApiKeyResponses")),
            "trust this repository": not settings.is_trusted,
        }
        return [question for question in is_due if is_due[question]]

    async def launch(self, start: Start) -> Launch:
        settings = await disk.read(start.folder, Settings.read, start)
        if start.mode == UNATTENDED:
            assert start.confinement
            launch = await claude_unattended.launch(start, start.confinement, settings)
        else:
            options = flags(permission_mode=start.mode, allowed_tools=",".join(_ALLOWED))
            options += await disk.read(start.folder, _local_settings, start, settings)
            launch = Launch(options, {preapproval.VARIABLE: str(start.folder)})
        if settings.is_trusted and await disk.read(start.folder, _is_private, start):
            # Claude Code cannot tell whose worktree this is. This skips its question for one run.
            launch.variables[TRUSTED] = "1"
        options = flags(resume=start.resume, name=start.name, model=start.model)
        prompt = ["--", start.prompt] if start.prompt else []
        return replace(
            launch,
            arguments=[*launch.arguments, *options, *prompt],
            is_logged_out=not start.is_restart and await _is_logged_out(start),
        )

    async def mode_in_force(self, start: Start, screen: str) -> str:
        footer = "\n".join(screen.strip().splitlines()[-3:])
        shown = next((mode for text, mode in self._SHOWN_MODES.items() if text in footer), "")
        return UNATTENDED if (start.mode, shown) == (UNATTENDED, "dontAsk") else shown


def _is_private(start: Start) -> bool:
    """Whether the agent's worktree has a private repository. Reads the disk."""
    found = Repository.named_in(start.folder) if start.has_own_worktree else None
    return bool(found and private_repositories.git_dir_around(found.git_dir))


def _local_settings(start: Start, settings: Settings) -> list[str]:
    """Return a flag for the checkout's local settings, if Claude Code would not find them itself.

    Reads the disk.
    """
    if not (start.checkout and settings.is_trusted and _is_private(start)):
        return []
    file = start.checkout / LOCAL_SETTINGS
    return flags(settings=str(file)) if file.is_file() else []


async def _is_logged_out(start: Start) -> bool:
    # The worktree's settings may name a program that gives a key, and the agent can change them.
    sources = flags(setting_sources="user") if start.mode == UNATTENDED else []
    command = [start.program, *sources, "auth", "status"]
    status = await children.run(command, env=start.env, cwd=start.folder, timeout=20)
    return Payload.parse(status.stdout.decode(errors="replace")).get("loggedIn") is False
