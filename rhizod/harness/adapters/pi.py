"""The adapter for Pi, which runs the extension plugins/pi.js."""

from pathlib import Path

from rhizod.base import disk
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry
from rhizod.harness import plugins
from rhizod.harness.plugins.relayed import PluginHarness
from rhizod.harness.sessions.interface import adapter
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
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


def _inherited_trust(start: Start) -> bool | None:
    """Return the main checkout's entry in Pi's trust store. Call it in a thread."""
    store = Pi().folder(InstallSite(Path(start.env.get("HOME", "/")), start.env)) / "trust.json"
    try:
        saved = Payload.parse(store.read_text())
    except (OSError, ValueError):  # Pi will ask, or say what is wrong with the file
        return None
    return start.inherited_trust({Path(k): v for k, v in saved.items() if isinstance(v, bool)})


class WindowStarter(Starter):
    program = "pi"
    dialogs = {
        "Trust project folder": "trust this repository",
        "No models available": "log in",
        "No API key found": "log in",
    }
    resumes = True
    found_in_parents = ("AGENTS.override.md", "AGENTS.md")

    async def launch(self, start: Start) -> Launch:
        options = flags(session_id=start.resume, name=start.name, model=start.model)
        if (is_trusted := await disk.read(start.folder, _inherited_trust, start)) is not None:
            options.append("--approve" if is_trusted else "--no-approve")
        return Launch([*options, *(["--", start.prompt] if start.prompt else [])])

    async def mode_in_force(self, start: Start, screen: str) -> str:
        return "anything: Pi never asks"


@adapter
class Pi(PluginHarness):
    name = "pi"
    title = "Pi"
    programs = ("pi",)
    next_step = "Enter /reload in any Pi that is running."
    session_variables = ("PI_SESSION_ID",)
    transcripts = Transcripts()
    starter = WindowStarter()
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
