"""The adapter for OpenCode 1 and 2.

Both versions use the same plugins: plugins/opencode.js and plugins/opencode-window.js.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, File, Item
from rhizod.harness import plugins
from rhizod.harness.adapters.opencode_starter import OpenCodeStarter
from rhizod.harness.adapters.opencode_transcripts import Transcripts
from rhizod.harness.plugins.relayed import PluginHarness
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import SessionView, adapter


@adapter
class OpenCode(PluginHarness):
    name = "opencode"
    title = "OpenCode"
    programs = ("opencode",)
    next_step = "Restart any OpenCode that is running."
    session_variables = ("OPENCODE_SESSION_ID",)
    script_arguments = ("run",)
    transcripts = Transcripts()
    starter = OpenCodeStarter()
    own_variables = ("OPENCODE", "OPENCODE_PID", "OPENCODE_TERMINAL", "AGENT")

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        """The parent session of each running subagent, whose MCP calls carry its own id."""

    def folder(self, site: InstallSite) -> Path:
        return site.folder("XDG_CONFIG_HOME", ".config") / "opencode"

    def hooks(self, site: InstallSite) -> list[Edit]:
        folder = self._install_folder(site) / "plugins" / "rhizo"
        # OpenCode 2 finds both plugins by itself. OpenCode 1 must be pointed at each.
        return [
            *plugins.installed_in(folder, site, main="opencode.js", tui="opencode-window.js"),
            File(folder.with_suffix(".js"), 'export { default } from "./rhizo/main.js";\n'),
            Item(self._settings(site, "tui"), ("plugin",), "./plugins/rhizo/tui.js"),
        ]

    def mcp(self, site: InstallSite) -> list[Edit]:
        server = {"type": "local", "command": site.mcp_argv(self.name)}
        return [Entry(self._settings(site, "opencode"), ("mcp", "rhizo"), server)]

    def instructions_file(self, site: InstallSite) -> Path:
        return (site.project or self.folder(site)) / "AGENTS.md"

    def session_in(self, meta: Mapping[str, Any]) -> str | None:
        found = meta.get("ai.opencode/sessionID")
        return self._parents.get(found, found) if isinstance(found, str) else None

    def is_scripted(self, event: Event, arguments: Sequence[str], env: Mapping[str, str]) -> bool:
        """In OpenCode 2 a session with no window lasts one turn, as under `opencode run`."""
        return "service" in event.details or self.has_script_argument(arguments)

    def observe(self, session: SessionView, event: Event) -> None:
        has_stopped = event.kind in ("turn_end", "interrupted")
        in_service = session.owner and event.details.get("service") == str(session.owner.pid)
        if child := event.details.get("subagent"):
            self._parents[child] = session.id
            if has_stopped:
                del self._parents[child]
        elif has_stopped and in_service:
            # No window holds the session, and OpenCode 2's service would keep it listed for ever.
            session.close()

    def _install_folder(self, site: InstallSite) -> Path:
        return site.project / ".opencode" if site.project else self.folder(site)

    def _settings(self, site: InstallSite, stem: str) -> Path:
        commented = self._install_folder(site) / f"{stem}.jsonc"
        return commented if commented.exists() else commented.with_suffix(".json")
