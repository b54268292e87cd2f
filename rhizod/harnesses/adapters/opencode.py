"""OpenCode 1 and 2, which share one plugin: plugins/opencode.js and opencode-window.js."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rhizod.edits.kinds import Edit, Entry, File, Item
from rhizod.edits.site import Site
from rhizod.harnesses import plugins
from rhizod.harnesses.events import Event
from rhizod.harnesses.interface import adapter
from rhizod.harnesses.relay import Relayed
from rhizod.harnesses.session import Session, observes
from rhizod.harnesses.sessions import Sessions


@adapter
class OpenCode(Relayed):
    name = "opencode"
    title = "OpenCode"
    programs = ("opencode",)
    next_step = "Restart any OpenCode that is running."
    session_variables = ("OPENCODE_SESSION_ID",)

    def folder(self, site: Site) -> Path:
        return site.folder("XDG_CONFIG_HOME", ".config") / "opencode"

    def hooks(self, site: Site) -> list[Edit]:
        folder = self._place(site) / "plugins" / "rhizo"
        # OpenCode 2 finds the folder and its window's part by itself. OpenCode 1 finds neither.
        return [
            *plugins.installed_in(folder, site, main="opencode.js", tui="opencode-window.js"),
            File(folder.with_suffix(".js"), 'export { default } from "./rhizo/main.js";\n'),
            Item(self._settings(site, "tui"), ("plugin",), "./plugins/rhizo/tui.js"),
        ]

    def mcp(self, site: Site) -> list[Edit]:
        server = {"type": "local", "command": site.argv("rhizo-mcp", self.name)}
        return [Entry(self._settings(site, "opencode"), ("mcp", "rhizo"), server)]

    def instructions_file(self, site: Site) -> Path:
        return (site.project or self.folder(site)) / "AGENTS.md"

    def session_in(self, meta: Mapping[str, Any]) -> str | None:
        found = meta.get("ai.opencode/sessionID")
        return _PARENTS.get(found, found) if isinstance(found, str) else None

    def _place(self, site: Site) -> Path:
        return site.project / ".opencode" if site.project else self.folder(site)

    def _settings(self, site: Site, stem: str) -> Path:
        commented = self._place(site) / f"{stem}.jsonc"
        return commented if commented.exists() else commented.with_suffix(".json")


_PARENTS: dict[str, str] = {}
"""The subagents that are at work, whose calls of MCP tools carry an id of their own."""


@observes
def follow(session: Session, event: Event) -> None:
    if session.kind != OpenCode.name:
        return
    has_stopped = event.kind in ("turn_end", "interrupted")
    if child := event.details.get("subagent"):
        _PARENTS[child] = session.id
        if has_stopped:
            del _PARENTS[child]
    elif has_stopped and session.owner and event.details.get("service") == str(session.owner.pid):
        # No window holds it, and OpenCode 2's service would keep it on the roster for ever.
        session.daemon.spawn(session.daemon.part(Sessions).end, session)
