"""Starting Claude Code in a spawned agent's window."""

from rhizod.base import children
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload


class ClaudeStarter(Starter):
    program = "claude"
    modes = ("manual", "default", "acceptEdits", "auto", "dontAsk", "plan", "bypassPermissions")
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
    _SHOWN_MODES = {
        "manual mode on": "manual",
        "accept edits on": "acceptEdits",
        "auto mode on": "auto",
        "don't ask on": "dontAsk",
        "plan mode on": "plan",
        "bypass permissions on": "bypassPermissions",
    }

    async def launch(self, start: Start) -> Launch:
        options = flags(
            resume=start.resume, name=start.name, model=start.model, permission_mode=start.mode
        )
        command = [start.program, "auth", "status"]
        status = await children.run(command, env=start.env, cwd=start.folder, timeout=20)
        is_logged_out = (
            Payload.parse(status.stdout.decode(errors="replace")).get("loggedIn") is False
        )
        prompt = ["--", start.prompt] if start.prompt else []
        return Launch([*options, *prompt], is_logged_out=is_logged_out)

    async def mode_in_force(self, start: Start, screen: str) -> str:
        footer = "\n".join(screen.strip().splitlines()[-3:])
        return next((mode for text, mode in self._SHOWN_MODES.items() if text in footer), "")
