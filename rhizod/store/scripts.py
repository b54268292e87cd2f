"""Assembling a `.lua` file, and the modules that it requires, into one server-side script.

A script reads its arguments from the table `A` and names its keys as `K.something`. Every key
that it or its modules mention is declared to the server, as Cluster needs.
"""

import hashlib
import re
from functools import lru_cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_REQUIRE = re.compile(r'\brequire "([\w/]+)"')
_KEY = re.compile(r"\bK\.(\w+)")
_COMMENT = re.compile(r"^\s*--.*$", re.MULTILINE)


class Script:
    """`Script("mail/send")` is rhizod/mail/lua/send.lua. Files are read once, at start."""

    def __init__(self, name: str) -> None:
        self.name = name
        modules: dict[str, str] = {}
        _gather("store/db", modules)
        _gather(name, modules)
        body = modules.pop(name)
        self.keys = sorted(set(_KEY.findall("".join([body, *modules.values()]))))
        slots = ", ".join(f"{key} = KEYS[{n}]" for n, key in enumerate(self.keys, start=2))
        self.source = "\n".join(
            [
                f"local K, A, modules = {{{slots}}}, cjson.decode(ARGV[1]), {{}}",
                "local function require(name) return modules[name] end",
                *(f'modules["{n}"] = (function()\n{text}end)()' for n, text in modules.items()),
                f'return modules["store/db"].run(function()\n{body}end)',
            ]
        )
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()
        self.keys_in = lru_cache(maxsize=64)(self._keys_in)

    def _keys_in(self, space: str) -> list[bytes]:
        return [f"{space}{key}".encode() for key in self.keys]


def _gather(name: str, modules: dict[str, str]) -> None:
    """Add a file's text to `modules`, after the text of all that it requires."""
    if name in modules:
        return
    package, _, stem = name.rpartition("/")
    text = _COMMENT.sub("", (_PACKAGE / package / "lua" / f"{stem}.lua").read_text())
    for required in _REQUIRE.findall(text):
        _gather(required, modules)
    modules[name] = text
