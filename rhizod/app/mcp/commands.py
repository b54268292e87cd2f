"""The tool call that does what a `rhizoctl` command does."""

import json
from typing import Any

from rhizod.app.mcp import tools
from rhizod.app.mcp.tool import Action, Tool
from rhizod.core.agents.wording import tool_call_for

_RENAMED = {
    "ack": "reply ack",
    "announce": "announce announce",
    "broadcast": "send broadcast",
    "cancel clear": "run clear",
    "drain": "inbox take",
    "follow": "inbox take",
    "inbox": "inbox take",
    "listen": "inbox wait",
    "lock": "lock acquire",
    "locks": "lock list",
    "open": "set_session_name set",
    "overlaps": "land overlaps",
    "read": "inbox read",
    "remind ack": "agent ack",
    "remind dismiss": "agent dismiss",
    "remind list": "agent reminders",
    "sessions": "list_sessions list",
    "subscribe": "subscribe list",
    "trace": "inbox trace",
    "unlock": "lock release",
    "who": "agent who",
}
"""The tool and action of each command that is not simply called `TOOL ACTION` or `TOOL`."""


@tool_call_for.provide
def describe(command: str, is_confined: bool) -> str | None:
    if not (found := _find(command.split())):
        return None
    tool, name, rest = found
    if is_confined and tool.actions[name].leaves_sandbox:
        return None
    arguments = _arguments(tool.actions[name], rest)
    if name != next(iter(tool.actions)) or not arguments:
        arguments = {"action": name} | arguments
    route = "" if tool.name in tools.CORE else f" (under `{tools.MORE}`, if it is not listed)"
    return f"Rhizo's `{tool.name}` tool{route} with {json.dumps(arguments, ensure_ascii=False)}"


def _find(words: list[str]) -> tuple[Tool, str, list[str]] | None:
    """Return a command's tool, the name of its action, and the words that are its arguments."""
    if words[:2] == ["task", "get"] and "--plan" in words:  # the tool has an action for this flag
        words = ["task", "plan", *words[2:]]
    for length in (2, 1):
        if renamed := _RENAMED.get(" ".join(words[:length])):
            words = [*renamed.split(), *words[length:]]
            break
    if not (tool := next((each for each in tools.TOOLS if [each.name] == words[:1]), None)):
        return None
    if len(words) == 1 or words[1].startswith("-"):
        return tool, next(iter(tool.actions)), words[1:]
    return (tool, words[1], words[2:]) if words[1] in tool.actions else None


def _arguments(action: Action, words: list[str]) -> dict[str, Any]:
    """Name a command's arguments as the action does, without any that it does not take."""
    given, unnamed, flag = dict[str, Any](), iter(action.parameters), ""
    for word in words:
        if word.startswith("-"):
            flag = word.lstrip("-").replace("-", "_")
        else:
            given[flag or next(unnamed, "")], flag = word, ""
    return {
        name: int(value) if value.isdecimal() and action.takes_a_number(name) else value
        for name, value in given.items()
        if name in action.parameters
    }
