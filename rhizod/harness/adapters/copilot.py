"""The adapter for GitHub Copilot CLI, which cannot be woken.

Mail is delivered at a prompt, after a tool and at the end of a turn.
"""

import json
from pathlib import Path

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, File
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import Harness, adapter
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.obstacles import is_from_person
from rhizod.harness.sessions.payload import Payload

KINDS: dict[str, Kind] = {
    "sessionStart": "session_start",
    "userPromptSubmitted": "turn_start",
    "preToolUse": "before_tool",
    "postToolUse": "after_tool",
    "agentStop": "turn_end",
    "sessionEnd": "session_end",
}
CARRIERS = ("userPromptSubmitted", "postToolUse", "agentStop")
"""The hooks whose answer reaches the model."""
EDITORS = ("create", "edit", "str_replace_editor")


class WindowStarter(Starter):
    program = "copilot"
    modes = ("interactive", "plan", "autopilot")
    dialogs = {"Do you trust the files": "trust this repository"}
    needs_prompt = True

    async def launch(self, start: Start) -> Launch:
        options = flags(model=start.model, mode=start.mode, interactive=start.prompt)
        return Launch([*options, "--allow-tool=rhizo"])  # its MCP server's tools


@adapter
class Copilot(Harness):
    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)
    starter = WindowStarter()
    script_arguments = ("-p", "--prompt")
    session_variables = ("COPILOT_AGENT_SESSION_ID",)

    def folder(self, site: InstallSite) -> Path:
        return site.folder("COPILOT_HOME", ".copilot")

    def hooks(self, site: InstallSite) -> list[Edit]:
        def hook(event: str) -> dict[str, object]:
            # A failing hook denies the tool, and this one would fail once Rhizo is uninstalled.
            line = f"{site.command('rhizo-hook', self.name, event)} || true"
            return {"type": "command", "bash": line, "timeoutSec": 10}

        settings = {"version": 1, "hooks": {event: [hook(event)] for event in KINDS}}
        text = json.dumps(settings, indent=2) + "\n"
        return [File(self._install_folder(site) / "hooks" / "rhizo.json", text)]

    def mcp(self, site: InstallSite) -> list[Edit]:
        file = self._install_folder(site) / ("mcp.json" if site.project else "mcp-config.json")
        server = {"type": "local", "tools": ["*"]} | site.mcp_server(self.name)
        return [Entry(file, ("mcpServers", "rhizo"), server)]

    def instructions_file(self, site: InstallSite) -> Path:
        return self._install_folder(site) / "copilot-instructions.md"

    def _install_folder(self, site: InstallSite) -> Path:
        return site.project / ".github" if site.project else self.folder(site)

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS:
            return None
        tool = payload.text("toolName")
        edits = tool in EDITORS and payload.text("toolArgs", "command") != "view"
        return Event(
            kind=KINDS[name],
            session=payload.text("parentAgentId") or payload.text("sessionId"),
            subagent=bool(payload.text("parentAgentId")),
            carries=name in CARRIERS,
            cwd=payload.text("cwd") or None,
            tool=tool,
            paths=[payload.text("toolArgs", "path")] if edits else [],
            patch=payload.text("toolArgs") if tool == "apply_patch" else "",
            by_person=name == "userPromptSubmitted" and is_from_person(payload.text("prompt")),
        )

    def render(self, name: str, answer: Answer) -> Output:
        if answer.denial:
            denial = {"permissionDecision": "deny", "permissionDecisionReason": answer.denial}
            return Output.of(denial)
        if not answer.context:
            return Output()
        if name == "agentStop":
            return Output.of({"decision": "block", "reason": answer.context})
        return Output.of({"additionalContext": answer.context})
