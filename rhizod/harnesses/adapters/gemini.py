"""Gemini CLI. It cannot be woken, and hears its mail at a prompt, after a tool and at the end."""

from pathlib import Path

from rhizod.edits.kinds import Edit, Entry, Item
from rhizod.edits.site import Site
from rhizod.harnesses.events import Answer, Event, Kind, Output
from rhizod.harnesses.interface import Harness, Payload, adapter

KINDS: dict[str, Kind] = {
    "SessionStart": "session_start",
    "BeforeAgent": "turn_start",
    "BeforeTool": "before_tool",
    "AfterTool": "after_tool",
    "AfterAgent": "turn_end",
    "SessionEnd": "session_end",
}
CARRIERS = ("BeforeAgent", "AfterTool", "AfterAgent")
EDITORS = ("write_file", "replace")


@adapter
class Gemini(Harness):
    name = "gemini"
    title = "Gemini CLI"
    programs = ("gemini",)

    def hooks(self, site: Site) -> list[Edit]:
        line = site.command("rhizo-hook", self.name)
        group = {"hooks": [{"type": "command", "command": line, "timeout": 10_000}]}
        return [Item(self._settings(site), ("hooks", event), group) for event in KINDS]

    def mcp(self, site: Site) -> list[Edit]:
        server = site.mcp_server(self.name) | {"trust": True}
        return [Entry(self._settings(site), ("mcpServers", "rhizo"), server)]

    def folder(self, site: Site) -> Path:
        return site.folder("GEMINI_CLI_HOME", "") / ".gemini"

    def instructions_file(self, site: Site) -> Path:
        return (site.project or self.folder(site)) / "GEMINI.md"

    def _settings(self, site: Site) -> Path:
        return (site.project / ".gemini" if site.project else self.folder(site)) / "settings.json"

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS or (name, payload.text("reason")) == ("SessionEnd", "clear"):
            return None
        tool = payload.text("tool_name")
        return Event(
            kind=KINDS[name],
            session=payload.text("session_id"),
            replaces=True,
            carries=name in CARRIERS,
            cwd=payload.text("cwd") or None,
            tool=tool,
            paths=[payload.text("tool_input", "file_path")] if tool in EDITORS else [],
            text=payload.text("prompt_response"),
        )

    def render(self, name: str, answer: Answer) -> Output:
        if reason := answer.denial or (name == "AfterAgent" and answer.context):
            return Output.of({"decision": "deny", "reason": reason})
        return Output.specific_to(name, answer)
