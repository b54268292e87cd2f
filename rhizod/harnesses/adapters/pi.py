"""Pi. Its extension is plugins/pi.js."""

from pathlib import Path

from rhizod.edits.kinds import Edit, Entry
from rhizod.edits.site import Site
from rhizod.harnesses import plugins
from rhizod.harnesses.interface import adapter
from rhizod.harnesses.relay import Relayed


@adapter
class Pi(Relayed):
    name = "pi"
    title = "Pi"
    programs = ("pi",)
    next_step = "Enter /reload in any Pi that is running."
    session_variables = ("PI_SESSION_ID",)

    def folder(self, site: Site) -> Path:
        return site.folder("PI_CODING_AGENT_DIR", ".pi/agent")

    def hooks(self, site: Site) -> list[Edit]:
        return plugins.installed_in(self._place(site) / "extensions" / "rhizo", site, index="pi.js")

    def mcp(self, site: Site) -> list[Edit]:
        server = site.mcp_server(self.name) | {"exposure": "direct"}
        return [Entry(self._place(site) / "mcp.json", ("mcpServers", "rhizo"), server)]

    def instructions_file(self, site: Site) -> Path:
        return (site.project or self.folder(site)) / "AGENTS.md"

    def _place(self, site: Site) -> Path:
        return site.project / ".pi" if site.project else self.folder(site)
