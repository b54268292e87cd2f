"""Starting Pi in a spawned agent's window."""

from pathlib import Path

from rhizod.base import disk, sandbox
from rhizod.base.sandbox import Confinement
from rhizod.core.config.team import UNATTENDED
from rhizod.harness.adapters.confined_tools import ConfinedTools, project_settings_left_out
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload

SESSIONS = "PI_CODING_AGENT_SESSION_DIR"


def _folder(start: Start) -> Path:
    return start.site.folder("PI_CODING_AGENT_DIR", ".pi/agent")


def _inherited_trust(start: Start) -> bool | None:
    """Return the main checkout's entry in Pi's trust store. Call it in a thread."""
    store = _folder(start) / "trust.json"
    try:
        saved = Payload.parse(store.read_text())
    except (OSError, ValueError):  # Pi will ask, or say what is wrong with the file
        return None
    return start.inherited_trust({Path(k): v for k, v in saved.items() if isinstance(v, bool)})


def _may_have_a_model(start: Start) -> bool:
    """Whether Pi has a login, a provider of the user's own or a key. Call it in a thread."""
    files = filter(Path.is_file, (_folder(start) / name for name in ("auth.json", "models.json")))
    has_key = any(name.endswith(("_API_KEY", "_OAUTH_TOKEN", "AWS_PROFILE")) for name in start.env)
    return has_key or any(Payload.parse(each.read_text(errors="replace")) for each in files)


class PiStarter(Starter):
    program = "pi"
    modes = (UNATTENDED,)
    dialogs = {
        "Trust project folder": "trust this repository",
        "No models available": "log in",
        "No API key found": "log in",
    }
    resumes = True
    found_in_parents = ("AGENTS.override.md", "AGENTS.md")

    async def first_dialogs(self, start: Start) -> list[str]:
        return [] if await disk.read(start.folder, _may_have_a_model, start) else ["log in"]

    async def launch(self, start: Start) -> Launch:
        options = flags(session_id=start.resume, name=start.name, model=start.model)
        prompt = ["--", start.prompt] if start.prompt else []
        if start.confinement:
            return await _confined(start, start.confinement, [*options, *prompt])
        if (is_trusted := await disk.read(start.folder, _inherited_trust, start)) is not None:
            options.append("--approve" if is_trusted else "--no-approve")
        return Launch([*options, *prompt])

    async def mode_in_force(self, start: Start, screen: str) -> str:
        return start.mode or "anything: Pi never asks"


async def _confined(start: Start, confinement: Confinement, arguments: list[str]) -> Launch:
    """Return the launch of a Pi whose commands and edits all run in the sandbox."""
    own_plugin = _folder(start) / "extensions" / "rhizo"
    left_out = await disk.read(start.folder, project_settings_left_out, start, own_plugin, [".pi"])
    tools = await ConfinedTools.install(start, confinement, "pi-sandbox.js")
    # These two would run, or read files, outside the sandbox.
    options = flags(extension=str(tools.plugin / "index.js"), exclude_tools="powershell,grep")
    # Even a project that is not trusted can say where sessions are written. This is the default.
    name = str(start.folder)[1:].translate(str.maketrans("/\\:", "---"))
    sessions = start.env.get(SESSIONS) or str(_folder(start) / "sessions" / f"--{name}--")
    return Launch(
        ["--no-approve", *options, *arguments],
        {SESSIONS: sessions},
        shortfalls=[*sandbox.shortfalls(confinement), *left_out],
    )
