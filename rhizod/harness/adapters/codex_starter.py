"""Starting Codex in a spawned agent's window."""

import json
import tomllib
from contextlib import suppress
from functools import partial

from rhizod.base import disk
from rhizod.harness.adapters.codex_program import connect
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.state import Unwakeable


class CodexStarter(Starter):
    """Starts Codex in a spawned agent's window, with an app-server of its own.

    The shared server would not do: it has the API keys of whoever started it, and outlives the
    window.
    """

    program = "codex"
    modes = ("read-only", "workspace-write", "danger-full-access")
    dialogs = {
        "Hooks need review": "trust Rhizo's hooks",
        "Trust this folder": "trust this repository",
        "Sign in with ChatGPT": "log in",
        "Update now": "update it, or skip that",
        "Use existing model": "choose its model",
    }
    resumes = True

    def is_sandboxed(self, mode: str | None) -> bool:
        return mode not in ("read-only", "danger-full-access")

    def closes_sockets(self, mode: str | None) -> bool:
        return mode != "danger-full-access"

    async def launch(self, start: Start) -> Launch:
        address = f"unix://{start.socket}"
        server = ["app-server", "--listen", address]
        for key, value in (await disk.read(start.folder, _config_overrides, start)).items():
            server += ["-c", f"{key}={value}"]
        options = flags(remote=address, cd=str(start.folder), model=start.model)
        words = list(filter(None, (start.resume, start.prompt)))
        command = ["resume"] if start.resume else []
        return Launch([*command, *options, "--", *words], server=server)

    async def mode_in_force(self, start: Start, screen: str) -> str:
        with suppress(Unwakeable):
            async with connect(start.socket) as server:
                found = await server.call("config/read", cwd=str(start.folder))
            sandbox = found.text("config", "sandbox_mode") or "its default sandbox"
            return f"{sandbox}, asking {found.text('config', 'approval_policy') or 'on-request'}"
        return ""


def _config_overrides(start: Start) -> dict[str, str]:
    """Return the `-c` settings for a spawned agent's app-server, with values in TOML.

    Reads the disk, so call it in a thread.
    """
    toml, found, config = partial(json.dumps, ensure_ascii=False), {}, Payload()
    home = start.site.folder("CODEX_HOME", ".codex")
    with suppress(OSError, ValueError):  # Codex itself reports a broken config
        config = Payload(tomllib.loads((home / "config.toml").read_text()))
    if start.mode:
        found["sandbox_mode"] = toml(start.mode)
    if start.confinement:  # writable roots apply only in `workspace-write` mode
        roots = [
            *config.part("sandbox_workspace_write").get("writable_roots", []),
            *start.confinement.writable,
        ]
        found["sandbox_workspace_write.writable_roots"] = toml(list(map(str, roots)))
    # Codex lets a worktree share its checkout's trust, except through `--remote`.
    level = config.text("projects", str(start.checkout), "trust_level")
    if level and not config.part("projects", str(start.folder)):
        found["projects"] = f"{{{toml(str(start.folder))}={{trust_level={toml(level)}}}}}"
    return found
