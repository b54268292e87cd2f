"""Starting Codex in a spawned agent's window."""

import json
import sys
from contextlib import suppress
from typing import Any

from rhizod.base import disk
from rhizod.core.config.team import UNATTENDED
from rhizod.harness.adapters import _codex_window, codex_settings
from rhizod.harness.adapters.codex_program import connect
from rhizod.harness.adapters.codex_settings import PROFILE
from rhizod.harness.sessions.launch import Launch, Start, Starter
from rhizod.harness.sessions.state import Unwakeable

_SANDBOXES = {
    "readOnly": "read-only",
    "workspaceWrite": "workspace-write",
    "dangerFullAccess": "danger-full-access",
}


class CodexStarter(Starter):
    """Starts Codex in a spawned agent's window, with an app-server of its own.

    The shared server would not do: it has the API keys of whoever started it, and outlives the
    window.
    """

    program = "codex"
    modes = ("read-only", "workspace-write", "danger-full-access", UNATTENDED)
    dialogs = {
        "Hooks need review": "trust Rhizo's hooks",
        "Trust this folder": "trust this repository",
        "Sign in with ChatGPT": "log in",
        "Update now": "update it, or skip that",
        "Use existing model": "choose its model",
    }
    resumes = True
    grace_when_idle = 0.05  # its server has saved the thread, and takes two seconds to exit

    def is_sandboxed(self, start: Start) -> bool:
        return start.mode == UNATTENDED or codex_settings.writes_in_sandbox(start)

    def closes_sockets(self, mode: str | None) -> bool:
        return mode != "danger-full-access"

    async def first_dialogs(self, start: Start) -> list[str]:
        return await disk.read(start.folder, codex_settings.unanswered, start)

    async def launch(self, start: Start) -> Launch:
        settings = await disk.read(start.folder, codex_settings.for_thread, start)
        params: dict[str, Any] = {
            "cwd": str(start.folder),
            "model": start.model,
            "config": settings.config,
            "approvalPolicy": settings.approval_policy,
        }
        if start.resume:
            params |= {"threadId": start.resume, "excludeTurns": True}
        request = {
            "socket": str(start.socket),
            "name": start.name,
            "params": params,
            "unattended_profile": PROFILE if start.mode == UNATTENDED else None,
        }
        opener = [sys.executable, "-E", "-P", "-m", _codex_window.__name__]
        address, prompt = f"unix://{start.socket}", [start.prompt] if start.prompt else []
        return Launch(
            # With `--cd`, the window would ask whether to trust the worktree.
            ["resume", "--remote", address, "--", _codex_window.THREAD, *prompt],
            server=["app-server", "--listen", address],
            prefix=[*opener, json.dumps(request, ensure_ascii=False)],
            shortfalls=[*start.shortfalls, *settings.shortfalls],
        )

    async def mode_in_force(self, start: Start, screen: str) -> str:
        if not (start.prompt or start.name in screen):  # the window may yet show a dialog
            return ""
        with suppress(Unwakeable):
            async with connect(start.socket) as server:
                for thread in (await server.call("thread/loaded/list")).get("data", []):
                    read = await server.call("thread/read", threadId=thread)
                    if read.text("thread", "parentThreadId") or read.find("thread", "ephemeral"):
                        continue
                    found = await server.call("thread/resume", threadId=thread, excludeTurns=True)
                    if start.mode == UNATTENDED and _codex_window.is_unattended(found, PROFILE):
                        return UNATTENDED
                    sandbox = _SANDBOXES.get(found.text("sandbox", "type"), "its own sandbox")
                    return f"{sandbox}, asking {found.text('approvalPolicy') or 'as you set'}"
        return ""
