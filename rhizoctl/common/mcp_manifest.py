"""The tool list and handshake of `rhizo-mcp`, read from a file.

Some harnesses do not wait for the daemon to start, so the relay answers these by itself. `python -m
tests.reference` writes mcp_manifest.json from the daemon's own tools.
"""

import json
from typing import Any

from rhizoctl.common import __version__

CORE_VARIABLE = "RHIZO_MCP_CORE"


def tools(*, core: bool) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = _read()["core" if core else "all"]
    return listed


def greeting(wanted_version: object) -> dict[str, Any]:
    """Return the result of MCP's `initialize`, in the wanted protocol version if supported."""
    offer = _read()
    versions = offer["versions"]
    return {
        "protocolVersion": wanted_version if wanted_version in versions else versions[-1],
        "capabilities": {"tools": {"listChanged": False}},
        "serverInfo": {"name": "rhizo", "version": __version__},
        "instructions": offer["instructions"],
    }


def _read() -> Any:
    with open(f"{__file__.removesuffix('.py')}.json", "rb") as file:  # noqa: PTH123
        return json.load(file)
