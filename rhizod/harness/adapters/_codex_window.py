"""Opens a spawned Codex's window on a thread that has the settings that Rhizo chose.

    python -m rhizod.harness.adapters._codex_window REQUEST CODEX ARGUMENT...

Codex takes settings for one run only with a thread's start, through its app-server. So this program
starts or resumes the thread there, and then becomes the window.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

THREAD = "THREAD"
"""Stands for the thread's id among the window's arguments."""
TIMEOUT = 80


def main() -> None:
    request, *command = sys.argv[1:]
    if THREAD in command:  # else this is the server, which is run with the same prefix
        import trio

        command[command.index(THREAD)] = trio.run(_load_thread, json.loads(request))
    os.execv(command[0], command)


def is_rhizo_hook(hook: dict[str, Any]) -> bool:
    """Whether a hook is one of Rhizo's, as a settings file has it or as the server lists it."""
    return hook.get("server") == "rhizo" or "/rhizo-hook" in str(hook.get("command"))


def is_unattended(loaded: dict[str, Any], profile: str) -> bool:
    """Whether the answer to a thread's start says that it never asks, and has this profile."""
    active = loaded.get("activePermissionProfile") or {}
    return (loaded.get("approvalPolicy"), active.get("id")) == ("never", profile)


async def _load_thread(request: dict[str, Any]) -> str:
    """Start or resume the thread, and return its id. Exits if the user is needed first."""
    import trio

    from rhizod.harness.adapters._codex_server import connect

    params = request["params"]
    while not Path(request["socket"]).exists():  # the server starts while this program loads
        await trio.sleep(0.01)
    async with connect(Path(request["socket"]), TIMEOUT, SystemExit) as server:
        # The window would ask these too, but Rhizo takes a loaded thread for a good start.
        account = await server.call("account/read")
        if account.get("requiresOpenaiAuth") and not account.get("account"):
            sys.exit("Sign in with ChatGPT, or give Codex an API key.")
        listed = (await server.call("hooks/list", cwds=[params["cwd"]])).parts("data")
        hooks = [hook for each in listed for hook in each.parts("hooks") if hook.get("enabled")]
        for hook in hooks:
            if hook.text("trustStatus") in ("untrusted", "modified"):
                sys.exit(f"Hooks need review: {hook.text('sourcePath')}")
        if profile := request["unattended_profile"]:  # hooks run outside its sandbox
            others = (hook["key"] for hook in hooks if not is_rhizo_hook(hook))
            params["config"]["hooks"] = {"state": {key: {"enabled": False} for key in others}}
        is_new = "threadId" not in params
        loaded = await server.call("thread/start" if is_new else "thread/resume", **params)
        if profile and not is_unattended(loaded, profile):
            sys.exit("Codex's managed settings do not allow Rhizo's sandbox, or never asking.")
        thread = loaded.text("thread", "id")
        if is_new:  # a thread with neither a name nor a turn cannot be opened
            await server.call("thread/name/set", threadId=thread, name=request["name"])
    return thread


if __name__ == "__main__":
    main()
