"""The adapter for Pi, which runs the extension plugins/pi.js."""

from pathlib import Path

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry
from rhizod.harness import plugins
from rhizod.harness.adapters.pi_starter import PiStarter
from rhizod.harness.plugins.relayed import PluginHarness
from rhizod.harness.sessions.interface import adapter
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.transcripts import (
    TURN_ENDED,
    TURN_INTERRUPTED,
    AssistantAction,
    Format,
    TranscriptLine,
)

ENDINGS = {"stop": [TURN_ENDED], "aborted": [TURN_INTERRUPTED]}


class Transcripts(Format):
    pattern = "sessions/*/*.jsonl"

    def session(self, path: Path) -> str:
        return path.stem.partition("_")[2]

    def read(self, line: Payload) -> TranscriptLine:
        kind, role = line.text("type"), line.text("message", "role")
        return TranscriptLine(
            timestamp=line.text("timestamp"),
            deeds=self._deeds(line.part("message")) if role == "assistant" else (),
            prompt=line.texts("message", "content") if role == "user" else "",
            cwd=line.text("cwd") if kind == "session" else "",
            title=line.text("name") if kind == "session_info" else "",
        )

    def _deeds(self, message: Payload) -> list[AssistantAction]:
        blocks = message.parts("content")
        deeds: list[AssistantAction] = [
            ("text", b.text("text")) for b in blocks if b.text("type") == "text"
        ]
        deeds += [("tool", b.text("name")) for b in blocks if b.text("type") == "toolCall"]
        return deeds + ENDINGS.get(message.text("stopReason"), [])


@adapter
class Pi(PluginHarness):
    name = "pi"
    title = "Pi"
    programs = ("pi",)
    next_step = "Enter /reload in any Pi that is running."
    session_variables = ("PI_SESSION_ID",)
    transcripts = Transcripts()
    starter = PiStarter()
    own_variables = ("PI_CODING_AGENT", "PI_SESSION_FILE", "PI_PROVIDER", "PI_MODEL")

    def folder(self, site: InstallSite) -> Path:
        return site.folder("PI_CODING_AGENT_DIR", ".pi/agent")

    def hooks(self, site: InstallSite) -> list[Edit]:
        return plugins.installed_in(
            self._install_folder(site) / "extensions" / "rhizo", site, index="pi.js"
        )

    def mcp(self, site: InstallSite) -> list[Edit]:
        server = site.mcp_server(self.name) | {"exposure": "direct"}
        return [Entry(self._install_folder(site) / "mcp.json", ("mcpServers", "rhizo"), server)]

    def instructions_file(self, site: InstallSite) -> Path:
        return (site.project or self.folder(site)) / "AGENTS.md"

    def _install_folder(self, site: InstallSite) -> Path:
        return site.project / ".pi" if site.project else self.folder(site)
