"""The JavaScript that runs inside OpenCode and Pi."""

import json
from pathlib import Path

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, File


def installed_in(folder: Path, site: InstallSite, **sources: str) -> list[Edit]:
    """Return the files of a plugin's folder.

    These are each of `sources` under its keyword's name, `relay.js`, and `place.js`, which says how
    to reach and start the daemon.
    """
    place = {
        "socket": site.socket,
        "program": str(site.programs / "rhizoctl"),
        "start": site.argv("rhizoctl", "daemon", "start"),
    }
    texts = {
        name: Path(__file__).with_name(source).read_text()
        for name, source in (sources | {"relay": "relay.js"}).items()
    }
    texts["place"] = f"export default {json.dumps(place, indent=2)};\n"
    return [File(folder / f"{name}.js", text) for name, text in texts.items()]
