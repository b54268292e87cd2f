"""The adapter for Antigravity, which cannot be woken.

Mail is delivered before each model call and at the end of a turn.

Edits are not guarded, because `PreToolUse` has no neutral answer: silence denies the call, `ask`
adds a question, and `allow` may skip a question that the user wants.
"""

from pathlib import Path

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import Harness, adapter
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload

EDITORS = ("write_to_file", "replace_file_content", "multi_replace_file_content")


class WindowStarter(Starter):
    program = "agy"
    needs_prompt = True

    async def launch(self, start: Start) -> Launch:
        return Launch(flags(model=start.model, prompt_interactive=start.prompt))


@adapter
class Antigravity(Harness):
    name = "agy"
    title = "Antigravity"
    programs = ("agy", "antigravity")
    starter = WindowStarter()
    session_variables = ("ANTIGRAVITY_CONVERSATION_ID",)

    def folder(self, site: InstallSite) -> Path:
        return site.home / ".gemini" / "config"

    def hooks(self, site: InstallSite) -> list[Edit]:
        def run(event: str) -> list[dict[str, object]]:
            line = site.command("rhizo-hook", self.name, event)
            return [{"type": "command", "command": line, "timeout": 10}]

        hooks = {event: run(event) for event in ("SessionStart", "PreInvocation", "Stop")}
        hooks["PostToolUse"] = [{"matcher": "|".join(EDITORS), "hooks": run("PostToolUse")}]
        return [Entry(self._install_folder(site) / "hooks.json", ("rhizo",), hooks)]

    def mcp(self, site: InstallSite) -> list[Edit]:
        server = site.mcp_server(self.name)
        return [
            Entry(self._install_folder(site) / "mcp_config.json", ("mcpServers", "rhizo"), server)
        ]

    def skills_folder(self, site: InstallSite) -> Path:
        return self._install_folder(site) / "skills"

    def instructions_file(self, site: InstallSite) -> Path:
        return site.project / "AGENTS.md" if site.project else site.home / ".gemini" / "GEMINI.md"

    def _install_folder(self, site: InstallSite) -> Path:
        return site.project / ".agents" if site.project else self.folder(site)

    def translate(self, name: str, payload: Payload) -> Event | None:
        has_finished = payload.text("terminationReason") in ("", "NO_TOOL_CALL")
        kinds: dict[str, Kind] = {
            "SessionStart": "session_start",
            "PreInvocation": "after_tool" if payload.get("invocationNum") else "turn_start",
            "PostToolUse": "after_tool",
            "Stop": "turn_end" if has_finished else "interrupted",
        }
        if name not in kinds:
            return None
        return Event(
            kind=kinds[name],
            session=payload.text("conversationId"),
            carries=name in ("PreInvocation", "Stop"),
            cwd=payload.text("workspacePaths", 0) or None,
            tool=payload.text("toolCall", "name"),
            paths=[payload.text("toolCall", "args", "TargetFile")],
            by_person=kinds[name] == "turn_start",
        )

    def render(self, name: str, answer: Answer) -> Output:
        if not answer.context:
            return Output()
        if name == "Stop":
            return Output.of({"decision": "continue", "reason": answer.context})
        return Output.of({"injectSteps": [{"userMessage": answer.context}]})
