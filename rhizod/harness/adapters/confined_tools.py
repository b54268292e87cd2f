"""The files that confine the tools of a harness with no sandbox of its own: OpenCode, or Pi."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rhizoctl.common.files import write_atomically
from rhizod.base import disk, sandbox
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.harness import plugins
from rhizod.harness.sessions.launch import Start


@dataclass(frozen=True)
class ConfinedTools:
    """A folder of generated files, which the agent cannot write to."""

    folder: Path

    @property
    def shell(self) -> Path:
        """A bash that runs in the sandbox."""
        return self.folder / "shell" / "bash"

    @property
    def plugin(self) -> Path:
        """The folder of the plugin that confines the other tools."""
        return self.folder / "plugin"

    @classmethod
    async def install(cls, start: Start, confinement: Confinement, plugin: str) -> "ConfinedTools":
        """Write the files, with the source `plugin` of `harness/plugins`. Raises `no_sandbox`."""
        assert start.scratch
        tools, wrapper = cls(start.scratch / "tools"), await sandbox.wrapper(confinement, start.env)
        hidden = await disk.read(start.scratch, confinement.unreadable, start.env)
        rules = {
            "shell": str(tools.shell),
            "writable": list(map(str, confinement.writable)),
            "readOnly": list(map(str, confinement.read_only)),
            "hidden": list(map(str, hidden)),
            "temporary": str(confinement.temporary),
            "network": confinement.network,
        }

        def write() -> None:
            texts = {
                tools.plugin / "index.js": Path(plugins.__file__).with_name(plugin).read_text(),
                tools.plugin / "rules.js": f"export default {json.dumps(rules)};\n",
            }
            sandbox.write_script(tools.shell, wrapper, start.env)
            for file, text in texts.items():
                write_atomically(file, text, mode=0o700)

        await disk.read(start.scratch, write)
        return tools


def project_settings_left_out(start: Start, own_plugin: Path, names: Iterable[str]) -> list[str]:
    """Return the shortfall, if any, of a harness that loads no project settings. Reads the disk.

    It would run the plugins and servers that they name outside the sandbox. Refuses if Rhizo's own
    plugin is not among the user's settings, at `own_plugin`.
    """
    if not own_plugin.exists():
        message = "An unattended agent loads no project settings, and Rhizo is set up only there."
        raise Refused("not_set_up", message, "Run `rhizoctl setup` without --local.")
    found = [name for name in names if start.checkout and (start.checkout / name).exists()]
    reason = "since the agent could put a program there that would run outside the sandbox"
    return [f"The project's {' and '.join(found)} is not loaded, {reason}."] if found else []
