"""A harness calls a hook before and after an agent's tool calls, so a hook's time is added to each
step. Claude Code's recorded hook calls are replayed here in both of the ways that Rhizo takes them:
as a call to the `rhizo-mcp` that is already running, and as a new `rhizo-hook` process. hcom's hook
is always a new process. No mail is waiting.
"""

import sys
from functools import partial

from tests.app.mcp.support import Server
from tests.bench import Figure, Headline, amount, medians, sized
from tests.bench._hcom import Hcom
from tests.harness.adapters.support import Window
from tests.support.host import Host

TITLE = "Hooks"


def run():
    with Host() as host:
        host.shell("git init -q")
        window = Window(host).start()
        window("UserPromptSubmit")
        host.agent("other").call("lock.acquire", name="file:docs/", ttl=3600)
        server = Server(host, command=("rhizo-mcp", "claude"), env=window.env)
        captures = {
            "before a shell command": "PreToolUse-Bash",
            "before an edit": "PreToolUse-Edit",
            "after a step that ran a shell command": "PostToolBatch",
        }
        hooks = [partial(server, "hook", **window.fields(c)) for c in captures.values()]
        for when, took in zip(captures, medians(*hooks, rounds=sized(1000)), strict=True):
            yield Figure(f"Rhizo's hook {when}, through MCP, median", took, "ms", 3)

        by_mcp, hcom = medians(hooks[-1], Hcom(host).hook("hooked"), rounds=sized(200))
        when = "after a step that ran no shell command"
        yield Figure(f"hcom's hook {when}, median", hcom, "ms")
        yield Figure(f"Rhizo's hook {when}, through MCP, median", by_mcp, "ms")
        label = "Time of hcom's hook after a step, relative to Rhizo's through MCP"
        yield Figure(label, hcom / by_mcp, "times", at_least=2)

        def process(*command):
            host.spawn(*command, env=window.env).finish(stdin=payload)

        payload = window.payload("PostToolBatch").encode()
        ours, bare = medians(
            partial(process, "rhizo-hook", "claude"),
            partial(process, sys.executable, "-c", ""),
            rounds=sized(200),
        )
    yield Figure("Rhizo's hook after a step, as a `rhizo-hook` process, median", ours, "ms")
    label = "Time of a `rhizo-hook` process, relative to starting Python"
    yield Figure(label, ours / bare, "times", 2)
    yield Headline(
        8,
        f"Time that a hook adds {when}",
        f"{amount(by_mcp, 'ms')} through MCP; {amount(ours, 'ms')} as a process",
        f"{amount(hcom, 'ms')} with hcom, as a process",
    )
