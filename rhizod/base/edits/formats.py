"""What every structured format can do: be read, and have one value set or deleted in its text."""

import importlib
from pathlib import Path
from typing import Any, Protocol, cast

Key = str | int
_MODULES = {".toml": "_toml", ".yaml": "_yaml", ".yml": "_yaml"}


class Format(Protocol):
    """Each function raises ValueError for text that it cannot handle."""

    def load(self, text: str) -> Any: ...

    def put(self, text: str, at: tuple[Key, ...], value: Any) -> str:
        """Set a value whose container exists. The index just past a list's end appends."""

    def delete(self, text: str, at: tuple[Key, ...]) -> str:
        """Comments within or beside the value may go with it."""

    def comments(self, text: str) -> list[str]: ...


def format_of(file: Path) -> Format:
    name = _MODULES.get(file.suffix.lower(), "_json")
    return cast("Format", importlib.import_module(f"{__package__}.{name}"))
