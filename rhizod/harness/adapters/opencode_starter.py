"""Starting OpenCode in a spawned agent's window."""

import json
import re

import trio

from rhizod.base import children
from rhizod.harness.sessions.launch import Launch, Start, Starter, flags
from rhizod.harness.sessions.payload import Payload

CONFIG = "OPENCODE_CONFIG_CONTENT"


class OpenCodeStarter(Starter):
    program = "opencode"
    modes = ("auto",)
    dialogs = {"Connect a provider": "log in to a provider"}
    resumes = True
    found_in_parents = ("opencode.json", "opencode.jsonc", ".opencode", ".agents", "AGENTS.md")

    def __init__(self) -> None:
        self._is_first_version: dict[tuple[str, int], bool] = {}

    async def launch(self, start: Start) -> Launch:
        arguments = flags(session=start.resume)
        if start.mode:
            arguments.append("--auto")
        if start.prompt:
            arguments.append(f"--prompt={start.prompt}")
        if await self._is_opencode_1(start):
            return Launch([*flags(model=start.model), *arguments])
        # Avoid the shared service: it has another run's API keys, and its turns outlive a window.
        config = Payload.parse(start.env.get(CONFIG, "")) | {"model": start.model}
        return Launch(
            ["--standalone", *arguments], {CONFIG: json.dumps(config)} if start.model else {}
        )

    async def mode_in_force(self, start: Start, screen: str) -> str:
        return start.mode or "anything that its `permission` settings do not ask for or deny"

    async def _is_opencode_1(self, start: Start) -> bool:
        key = (start.program, (await trio.Path(start.program).stat()).st_mtime_ns)
        if key not in self._is_first_version:
            ran = await children.run([start.program, "--version"], env=start.env, timeout=60)
            self._is_first_version[key] = bool(re.match(rb"\D*1\.", ran.stdout))
        return self._is_first_version[key]
