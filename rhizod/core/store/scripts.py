"""Assembling a `.lua` file, and the modules that it requires, into one server-side script.

A script reads its arguments from the table `A` and names its keys as `K.something`. Every key
that it or its modules mention is declared to the server, as Cluster needs. Python calls it through
a typed function that `@script` makes.
"""

import hashlib
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast, get_origin

Entry = TypeVar("Entry", bound=Callable[..., Awaitable[Any]])

Row = dict[str, Any]
"""A Lua table of no fixed shape. A row from Redis may be forged, so verify it before use."""

_FOLDERS = {folder.parent.name: folder for folder in Path(__file__).parents[2].glob("**/lua")}
_REQUIRE = re.compile(r'\brequire "([\w/]+)"')
_KEY = re.compile(r"\bK\.(\w+)")
_COMMENT = re.compile(r"^ *--.*$", re.MULTILINE)


class Script:
    """A Lua script with its modules, read once at start.

    `Script("mail/send")` is rhizod/bus/mail/lua/send.lua.
    """

    def __init__(self, name: str, *, fetches: bool = False) -> None:
        self.name = name
        self.fetches = fetches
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


class _Runner(Protocol):
    async def run(self, script: Script, once: str | None, /, **arguments: Any) -> Any: ...


def script(name: str, *, fetches: bool = False) -> Callable[[Entry], Entry]:
    """Make `async def entry(project, once, /, *, arguments) -> result: ...` run the named script.

    The keyword arguments become the script's table `A`, without those that are None. Runs that
    share `once` take effect once; a script that only reads, or is safe to repeat, need not declare
    `once`. Set `fetches` if the script returns users' text, so that other calls can overtake it
    while its replies are large.
    """
    assembled = Script(name, fetches=fetches)

    def declare(signature: Entry) -> Entry:
        defaults = signature.__kwdefaults__ or {}
        returns: object = signature.__annotations__["return"]
        returns_list = get_origin(returns) is list

        @wraps(signature)
        async def run(project: _Runner, once: str | None = None, /, **arguments: Any) -> Any:
            result = await project.run(assembled, once, **defaults | arguments)
            return list(result) if returns_list else result  # an empty Lua list arrives as {}

        return cast("Entry", run)

    return declare


def _gather(name: str, modules: dict[str, str]) -> None:
    """Add a file's text to `modules`, after the text of all that it requires."""
    if name in modules:
        return
    package, _, stem = name.rpartition("/")
    text = _COMMENT.sub("", (_FOLDERS[package] / f"{stem}.lua").read_text())
    for required in _REQUIRE.findall(text):
        _gather(required, modules)
    modules[name] = text
