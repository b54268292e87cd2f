"""What a hook adds to each step of an agent, through MCP and as a process."""

import sys
from functools import partial

from tests.app.mcp.support import Server
from tests.bench import Figure, medians, sized
from tests.bench._hcom import Hcom
from tests.harness.adapters.support import Window
from tests.support.host import Host


def run():
    with Host() as host:
        host.shell("git init -q")
        window = Window(host).start()
        window("UserPromptSubmit")
        host.agent("other").call("lock.acquire", name="file:docs/", ttl=3600)
        server = Server(host, command=("rhizo-mcp", "claude"), env=window.env)
        captures = {
            "before a command": "PreToolUse-Bash",
            "before an edit": "PreToolUse-Edit",
            "after a step": "PostToolBatch",
        }
        hooks = [partial(server, "hook", **window.fields(c)) for c in captures.values()]
        for when, took in zip(captures, medians(*hooks, rounds=sized(1000)), strict=True):
            yield Figure(f"Hook through MCP, {when}, median", took, "ms", 3)

        ours, theirs = medians(hooks[-1], Hcom(host).hook("hooked"), rounds=sized(200))
        yield Figure("hcom's hook after a step, with an empty inbox", theirs, "ms")
        yield Figure("Ours through MCP, after a step that ran no command", ours, "ms")
        yield Figure("hcom's over ours", theirs / ours, "times", at_least=2)

        def process(*command):
            host.spawn(*command, env=window.env).finish(stdin=payload)

        payload = window.payload("PostToolBatch").encode()
        ours, bare = medians(
            partial(process, "rhizo-hook", "claude"),
            partial(process, sys.executable, "-c", ""),
            rounds=sized(200),
        )
    yield Figure("`rhizo-hook`, whole process", ours, "ms")
    yield Figure("`rhizo-hook`, relative to bare Python", ours / bare, "times", 2)
