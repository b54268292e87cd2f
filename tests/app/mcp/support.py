"""`rhizo-mcp` as a harness drives it."""

import itertools
import json
import re
from dataclasses import dataclass

INITIALIZE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "0"},
}
_CALL = re.compile(r"Rhizo's `(\w+)` tool(?: \(under[^)]*\))? with (\{.*?\})")


def calls_in(text):
    """The tool calls that a text names, as a model would read them."""
    return [(tool, json.loads(arguments)) for tool, arguments in _CALL.findall(text)]


@dataclass
class Said:
    """The result of one tool call."""

    texts: list[str]
    is_error: bool

    @property
    def text(self):
        return "\n".join(self.texts)

    @property
    def json(self):
        assert not self.is_error, self.text
        return json.loads(self.texts[0])


class Server:
    """`server("send", to=...)` calls a tool. `begin` and `result` do that in two steps."""

    def __init__(self, host, name=None, command=("rhizo-mcp",), first=None, **options):
        self.process = host.spawn(*command, **options)
        self._ids, self._answers = itertools.count(), {}
        if first:
            self.write(first)
        self.greeting = self.answer(self.request("initialize", INITIALIZE))["result"]
        self.write({"method": "notifications/initialized"})
        if name:
            assert self("set_session_name", name=name).json["agent"] == name

    def write(self, message):
        line = json.dumps({"jsonrpc": "2.0"} | message) if isinstance(message, dict) else message
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def request(self, method, params=None):
        self.write({"id": (number := next(self._ids)), "method": method, "params": params or {}})
        return number

    def answer(self, number):
        while number not in self._answers:
            message = self.process.next_json()
            self._answers[message["id"]] = message
        return self._answers.pop(number)

    def begin(self, tool, action=None, /, meta=None, **arguments):
        arguments |= {"action": action} if action else {}
        return self.request(
            "tools/call", {"name": tool, "arguments": arguments, "_meta": meta or {}}
        )

    def result(self, number):
        result = self.answer(number)["result"]
        return Said([block["text"] for block in result["content"]], result.get("isError", False))

    def __call__(self, *names, **arguments):
        return self.result(self.begin(*names, **arguments))

    def cancel(self, number):
        self.write({"method": "notifications/cancelled", "params": {"requestId": number}})
