"""Reading the JSON that a harness writes."""

import json
from typing import Any


class Payload(dict[str, Any]):
    """A hook's input. It is untrusted, so a field of the wrong type reads as a missing one."""

    @classmethod
    def parse(cls, text: str) -> "Payload":
        try:
            value = json.loads(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            value = None
        return cls(value if isinstance(value, dict) else {})

    def find(self, *path: str | int) -> Any:
        """Return the value at a path of keys and list indexes, or None."""
        value: Any = self
        for key in path:
            value = dict(enumerate(value)) if isinstance(value, list) else value
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, *path: str | int) -> str:
        # JavaScript may cut a string in the middle of a character, which UTF-8 cannot carry.
        value = self.find(*path)
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""

    def texts(self, *path: str) -> str:
        """Return the joined text of a list of content blocks."""
        blocks = self.parts(*path)
        return "\n".join(each.text("text") for each in blocks if each.text("type") == "text")

    def number(self, *path: str | int) -> int:
        value = self.find(*path)
        return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else 0

    def part(self, *path: str) -> "Payload":
        """Return the object at `path`, or an empty one."""
        return Payload(value if isinstance(value := self.find(*path), dict) else {})

    def parts(self, *path: str) -> list["Payload"]:
        """Return the objects in the list at `path`."""
        values = value if isinstance(value := self.find(*path), list) else []
        return [Payload(each) for each in values if isinstance(each, dict)]
