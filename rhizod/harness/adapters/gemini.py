"""The adapter for Gemini CLI, which cannot be woken.

Mail is delivered at a prompt, after a tool and at the end of a turn.
"""

from collections import Counter
from pathlib import Path

from rhizod.base import disk
from rhizod.base.edits.formats import format_of
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, Item
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import Harness, adapter
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.obstacles import is_from_person
from rhizod.harness.sessions.payload import Payload

KINDS: dict[str, Kind] = {
    "SessionStart": "session_start",
    "BeforeAgent": "turn_start",
    "BeforeTool": "before_tool",
    "AfterTool": "after_tool",
    "AfterAgent": "turn_end",
    "SessionEnd": "session_end",
}
CARRIERS = ("BeforeAgent", "AfterTool", "AfterAgent")
"""The hooks whose answer reaches the model."""
EDITORS = ("write_file", "replace")
DELEGATION = "invoke_agent"
TRUST = "GEMINI_CLI_TRUST_WORKSPACE"
BRACKETS_NOTE = (
    "Gemini CLI wrote the angle brackets above as HTML entities. For a message's exact text, use"
    " Rhizo's `inbox` tool with its id, or `rhizoctl read ID`."
)


def _inherited_trust(start: Start) -> bool | None:
    """Return the main checkout's entry in Gemini's trusted folders. Call it in a thread."""
    home = Gemini().folder(InstallSite(Path(start.env.get("HOME", "/")), start.env))
    file = Path(start.env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or home / "trustedFolders.json")
    try:
        rules = format_of(Path("trustedFolders.json")).load(file.read_text())
    except (OSError, ValueError):  # Gemini will ask, or say what is wrong with the file
        return None
    decisions: dict[Path, bool] = {}
    for path, level in rules.items() if isinstance(rules, dict) else ():
        folder = (Path(path).parent if level == "TRUST_PARENT" else Path(path)).resolve()
        is_trusted = level in ("TRUST_FOLDER", "TRUST_PARENT")
        decisions[folder] = is_trusted and decisions.get(folder, True)
    return start.inherited_trust(decisions)


class WindowStarter(Starter):
    program = "gemini"
    modes = ("default", "auto_edit", "yolo", "plan")
    dialogs = {"Do you trust the files": "trust this repository", "like to authenticate": "log in"}
    found_in_parents = (".gemini",)  # for its `.env`

    async def launch(self, start: Start) -> Launch:
        options = flags(
            model=start.model, approval_mode=start.mode, prompt_interactive=start.prompt
        )
        is_trusted = await disk.read(start.folder, _inherited_trust, start)
        if is_trusted is None or TRUST in start.env:
            return Launch(options)
        return Launch(options, {TRUST: "true" if is_trusted else "false"})


@adapter
class Gemini(Harness):
    name = "gemini"
    title = "Gemini CLI"
    programs = ("gemini",)
    starter = WindowStarter()
    searching_tools = ("replace",)
    script_arguments = ("-p", "--prompt")

    def __init__(self) -> None:
        self._delegations: Counter[str] = Counter()

    def hooks(self, site: InstallSite) -> list[Edit]:
        line = site.command("rhizo-hook", self.name)
        group = {"hooks": [{"type": "command", "command": line, "timeout": 10_000}]}
        return [Item(self._settings(site), ("hooks", event), group) for event in KINDS]

    def mcp(self, site: InstallSite) -> list[Edit]:
        server = site.mcp_server(self.name) | {"trust": True}
        return [Entry(self._settings(site), ("mcpServers", "rhizo"), server)]

    def folder(self, site: InstallSite) -> Path:
        return site.folder("GEMINI_CLI_HOME", "") / ".gemini"

    def instructions_file(self, site: InstallSite) -> Path:
        return (site.project or self.folder(site)) / "GEMINI.md"

    def _settings(self, site: InstallSite) -> Path:
        return (site.project / ".gemini" if site.project else self.folder(site)) / "settings.json"

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS or (name, payload.text("reason")) == ("SessionEnd", "clear"):
            return None
        session, tool = payload.text("session_id"), payload.text("tool_name")
        return Event(
            kind=KINDS[name],
            session=session,
            subagent=self._is_in_subagent(name, session, tool),
            replaces=payload.text("source") in ("clear", "resume"),
            carries=name in CARRIERS,
            cwd=payload.text("cwd") or None,
            tool=tool,
            paths=[payload.text("tool_input", "file_path")] if tool in EDITORS else [],
            text=payload.text("prompt_response"),
            by_person=name == "BeforeAgent" and is_from_person(payload.text("prompt")),
        )

    def _is_in_subagent(self, name: str, session: str, tool: str) -> bool:
        """Whether a hook comes from a subagent. Also counts the running delegations.

        A subagent's hooks look like its parent's, but come while a delegation is running.
        """
        if not tool:
            del self._delegations[session]
        elif tool == DELEGATION:
            self._delegations[session] += 1 if name == "BeforeTool" else -1
            return False
        return self._delegations[session] > 0

    def render(self, name: str, answer: Answer) -> Output:
        if reason := answer.denial or (name == "AfterAgent" and answer.context):
            return Output.showing(answer, {"decision": "deny", "reason": reason})
        if answer.context and {"<", ">"} & set(answer.context):
            answer = answer.model_copy(update={"context": f"{answer.context}\n{BRACKETS_NOTE}"})
        return Output.specific_to(name, answer)
