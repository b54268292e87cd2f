"""The adapter for Hermes, which cannot be woken.

Mail is delivered at a prompt, and at the end of a turn that changed code.
"""

from pathlib import Path

from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Edit, Entry, Item
from rhizod.harness.sessions.events import Answer, Event, Kind, Output
from rhizod.harness.sessions.interface import Harness, adapter
from rhizod.harness.sessions.payload import Payload

KINDS: dict[str, Kind] = {
    "pre_llm_call": "turn_start",
    "pre_tool_call": "before_tool",
    "post_tool_call": "after_tool",
    "pre_verify": "turn_end",
    "post_llm_call": "said",
    "on_session_end": "turn_end",  # despite its name, after every turn
    "on_session_finalize": "session_end",
}
EDITORS = ("write_file", "patch")
SUBAGENT_TASKS = ("sa-", "subagent-")


@adapter
class Hermes(Harness):
    """Hermes has no project settings, so `--local` installs only the instructions."""

    name = "hermes"
    title = "Hermes"
    programs = ("hermes",)
    next_step = "Start Hermes, and allow each of Rhizo's hooks when it asks."
    script_arguments = ("-q", "--query", "-z", "--oneshot")
    session_variables = ("HERMES_SESSION_ID",)

    def folder(self, site: InstallSite) -> Path:
        return site.folder("HERMES_HOME", ".hermes")

    def hooks(self, site: InstallSite) -> list[Edit]:
        hook = {"command": site.command("rhizo-hook", self.name), "timeout": 10}
        file = self.folder(site) / "config.yaml"
        return [] if site.project else [Item(file, ("hooks", event), hook) for event in KINDS]

    def mcp(self, site: InstallSite) -> list[Edit]:
        file, server = self.folder(site) / "config.yaml", site.mcp_server(self.name)
        return [] if site.project else [Entry(file, ("mcp_servers", "rhizo"), server)]

    def skills_folder(self, site: InstallSite) -> Path | None:
        return None if site.project else self.folder(site) / "skills"

    def translate(self, name: str, payload: Payload) -> Event | None:
        # Ignore subagents: each has its own session, and nothing names its parent.
        if name not in KINDS or payload.text("extra", "task_id").startswith(SUBAGENT_TASKS):
            return None
        if payload.text("extra", "reason") == "session_boundary":
            return None  # after /new, the next session takes this one's place
        tool = payload.text("tool_name")
        extra = payload.part("extra")
        is_unfinished = extra.get("interrupted") or extra.get("completed") is False
        return Event(
            kind="interrupted" if is_unfinished else KINDS[name],
            session=payload.text("session_id"),
            replaces=payload.text("extra", "platform") == "cli",
            carries=name in ("pre_llm_call", "pre_verify"),
            cwd=payload.text("cwd") or None,
            tool=tool,
            paths=[payload.text("tool_input", "path")] if tool in EDITORS else [],
            patch=payload.text("tool_input", "patch") if tool in EDITORS else "",
            text=payload.text("extra", "assistant_response"),
            by_person=name == "pre_llm_call" or bool(extra.get("interrupted")),
        )

    def render(self, name: str, answer: Answer) -> Output:
        if answer.denial:
            return Output.of({"action": "block", "message": answer.denial})
        if not answer.context:
            return Output()
        if name == "pre_verify":
            return Output.of({"action": "continue", "message": answer.context})
        return Output.of({"context": answer.context})
