"""Rendering Rhizo's own advice for its reader.

Rhizo's texts name an action once, as a command in backticks: "Run `rhizoctl task get api`." A
reader that should use the MCP tools gets the call that does the same.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from rhizod.base.extension import Port
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import is_confined
from rhizod.core.daemon.runtime import Daemon

tool_call_for = Port[Callable[[str, bool], str | None]]()
"""Port that names the tool call for the words after `rhizoctl`, or None if there is none.

Its second argument is whether the reader is confined. `app.mcp.commands` provides it.
"""

_QUOTATION_COMMAND_OR_FLAG = re.compile(
    r'"(?:[^"\\]|\\.)*"?|(?P<lead>,? or |\b[Rr]un )?`rhizoctl (?P<words>[^`]*)`'
    r"|`[^`]*`|(?<= )--(?P<flag>[a-z-]+)"
)
_CALL = {"run ": "call ", "Run ": "Call "}
_ASK = {"run ": "ask your user to run ", "Run ": "Ask your user to run "}


@dataclass(frozen=True)
class Wording:
    """How one reader is told what to do. Call it with Rhizo's own text, and with no other."""

    uses_tools: bool = False
    is_confined: bool = False
    arguments: Collection[str] = ()
    """Those of the tool call that the text answers. A flag that is one of them is named as such."""

    @classmethod
    def of(cls, daemon: Daemon, reader: Agent) -> "Wording":
        confined = is_confined(daemon, reader)
        return cls(uses_tools=confined, is_confined=confined)

    def __call__(self, text: str) -> str:
        """Return `text` with its commands as tool calls, if the reader uses tools.

        A command that directly follows "or" is an alternative, and is left out. Whatever is in
        double quotes may be someone else's words, and stays as it is.
        """
        return _QUOTATION_COMMAND_OR_FLAG.sub(self._render, text) if self.uses_tools else text

    def _render(self, found: re.Match[str]) -> str:
        lead, words = found["lead"] or "", found["words"]
        if words is None:
            argument = (found["flag"] or "").replace("-", "_")
            return f"`{argument}`" if argument in self.arguments else found[0]
        if lead.endswith(" or "):
            return ""
        if call := tool_call_for.call(words, self.is_confined):
            return _CALL.get(lead, "") + call
        if not self.is_confined:
            return found[0]
        command = f"`rhizoctl {words}`"
        return _ASK[lead] + command if lead else f"{command} (which only your user can run)"
