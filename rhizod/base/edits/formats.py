"""The interface that the JSON, TOML and YAML editors share, and choosing one for a file."""

import importlib
from pathlib import Path
from typing import Any, Protocol, cast

Key = str | int
_MODULES = {".toml": "_toml", ".yaml": "_yaml", ".yml": "_yaml"}


class Format(Protocol):
    """Parses a format and edits its text. Each function raises `ValueError` on unusable text."""

    def load(self, text: str) -> Any: ...

    def put(self, text: str, at: tuple[Key, ...], value: Any) -> str:
        """Set a value whose container exists. The index just past a list's end appends."""

    def delete(self, text: str, at: tuple[Key, ...]) -> str:
        """Delete a value. Comments inside or beside the value may be lost."""

    def comments(self, text: str) -> list[str]: ...


def format_of(file: Path) -> Format:
    name = _MODULES.get(file.suffix.lower(), "_json")
    return cast("Format", importlib.import_module(f"{__package__}.{name}"))
