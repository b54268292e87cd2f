"""Starting Pi in a spawned agent's window."""

from pathlib import Path

from rhizod.base import disk
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload


def _inherited_trust(start: Start) -> bool | None:
    """Return the main checkout's entry in Pi's trust store. Call it in a thread."""
    store = start.site.folder("PI_CODING_AGENT_DIR", ".pi/agent") / "trust.json"
    try:
        saved = Payload.parse(store.read_text())
    except (OSError, ValueError):  # Pi will ask, or say what is wrong with the file
        return None
    return start.inherited_trust({Path(k): v for k, v in saved.items() if isinstance(v, bool)})


class PiStarter(Starter):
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
