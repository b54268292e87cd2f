"""The adapter for Cursor, which cannot be woken.

Mail is delivered after a tool and at the end of a turn.
"""

from pathlib import Path

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, Item
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import Harness, adapter
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.obstacles import Failure, is_from_person
from rhizod.harness.sessions.payload import Payload

KINDS: dict[str, Kind] = {
    "sessionStart": "session_start",
    "beforeSubmitPrompt": "turn_start",
    "preToolUse": "before_tool",
    "postToolUse": "after_tool",
    "afterAgentResponse": "said",
    "stop": "turn_end",
    "sessionEnd": "session_end",
}
CARRIERS = ("sessionStart", "postToolUse", "stop")
"""The hooks whose answer reaches the model."""
EDITORS = ("Write", "StrReplace", "Delete")


class WindowStarter(Starter):
    program = "cursor-agent"
    needs_prompt = True

    async def launch(self, start: Start) -> Launch:
        return Launch([*flags(model=start.model), start.prompt])


@adapter
class Cursor(Harness):
    name = "cursor"
    title = "Cursor"
    programs = ("cursor", "cursor-agent")
    starter = WindowStarter()
    script_arguments = ("-p", "--print")
    session_variables = ("CURSOR_CONVERSATION_ID",)

    def folder(self, site: InstallSite) -> Path:
        return site.home / ".cursor"

    def hooks(self, site: InstallSite) -> list[Edit]:
        file = self._install_folder(site) / "hooks.json"
        hook = {"command": site.command("rhizo-hook", self.name), "timeout": 10}
        # Past its `loop_limit`, Cursor would drop mail that counts as delivered. The daemon has its
        # own limit.
        hooks = dict.fromkeys(KINDS, hook) | {"stop": hook | {"loop_limit": None}}
        return [
            Entry(file, ("version",), 1, shared=True),
            *(Item(file, ("hooks", event), each) for event, each in hooks.items()),
        ]

    def mcp(self, site: InstallSite) -> list[Edit]:
        server = site.mcp_server(self.name)
        return [Entry(self._install_folder(site) / "mcp.json", ("mcpServers", "rhizo"), server)]

    def instructions_file(self, site: InstallSite) -> Path:
        return self._install_folder(site) / "rules" / "rhizo.mdc"

    def _install_folder(self, site: InstallSite) -> Path:
        return (site.project or site.home) / ".cursor"

    def translate(self, name: str, payload: Payload) -> Event | None:
        if name not in KINDS:
            return None
        tool = payload.text("tool_name")
        ending = payload.text("status") if name == "stop" else ""
        is_prompt = name == "beforeSubmitPrompt" and is_from_person(payload.text("prompt"))
        fields = ("file_path", "path") if tool in EDITORS else ()
        return Event(
            kind="interrupted" if ending in ("aborted", "error") else KINDS[name],
            session=payload.text("conversation_id"),
            carries=name in CARRIERS,
            cwd=payload.text("workspace_roots", 0) or None,
            tool=tool,
            paths=[payload.text("tool_input", field) for field in fields],
            text=payload.text("text"),
            by_person=is_prompt or ending == "aborted",
            failure=Failure() if ending == "error" else None,
        )

    def render(self, name: str, answer: Answer) -> Output:
        if answer.denial:
            messages = dict.fromkeys(("agent_message", "user_message"), answer.denial)
            return Output.of({"permission": "deny"} | messages)
        field = "followup_message" if name == "stop" else "additional_context"
        return Output.of({field: answer.context} if answer.context else {})
