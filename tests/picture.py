"""`python -m tests.picture` draws docs/top.svg: the real dashboard, while a team works on a plan.

The daemon, git and the merge queue are real. The harnesses are played from here: Claude Code and
Codex from captured hook input, and OpenCode and Pi with the events that their plugins send.
"""

import asyncio
import re
import uuid
from pathlib import Path

from rhizoctl.top.app import Top
from tests.client.watching.support import connector, showing
from tests.harness.adapters.support import Window
from tests.support.host import Host, drain, send, until
from tests.work.landing.support import Checkout, HeldGate, Shop
from tests.work.tasks.support import task_when

PICTURE = Path(__file__).parents[1] / "docs" / "top.svg"
SIZE = (100, 33)
PLAN = {
    "schema": ("Store refunds against order lines", []),
    "stripe": ("Wrap the payment provider's refund call", []),
    "endpoint": ("Add POST /orders/{id}/refunds", ["schema", "stripe"]),
    "email": ("Email the customer about a refund", ["schema"]),
    "admin": ("Show refunds in the back office", ["schema"]),
    "ledger": ("Book refunds in the daily ledger", ["schema"]),
    "docs": ("Document the refund API", ["endpoint"]),
}


class Member:
    """An agent of the team, in the middle of a turn, in a worktree of its own."""

    def __init__(self, shop, harness):
        host, self.harness, self.name = shop.host, harness, f"{harness}-1"
        self.worktree = Checkout(host, shop.path.with_name(self.name))
        shop.git("worktree", "add", "-q", "-b", f"rhizo/{self.name}", self.worktree.path, "main")
        self._window, self._session = None, str(uuid.uuid4())
        if harness in ("claude", "codex"):
            self._window = Window(host, harness, self.name, cwd=self.worktree.path).start()
            self._window("UserPromptSubmit")
            self.client = self._window.shell()
        else:
            place = {"cwd": str(self.worktree.path), "owner": host.owner()}
            self._plugin = host.client(env={"RHIZO_AGENT_NAME": self.name}, **place)
            self._report("session_start")
            self._report("turn_start")
            self.client = host.client(session_id=f"{harness}:{self._session}", **place)
        self.call = self.client.call

    def _report(self, kind, **fields):
        event = {"kind": kind, "session": self._session, "cwd": str(self.worktree.path), **fields}
        self._plugin.call("harness.event", harness=self.harness, event=event)

    def runs_a_command(self):
        if self._window:
            self._window("PreToolUse-Bash")
        else:
            self._report("before_tool", tool="bash")

    def submits(self, task_id):
        self.call("task.claim", id=task_id)
        self.worktree.commit({f"{task_id}.py": ""}, PLAN[task_id][0])
        return self.call("land.submit", task=task_id)

    def lands(self, task_id):
        self.call("land.wait", id=self.submits(task_id)["id"])
        task_when(self.client, task_id, stage="completed")


def stage(host):
    """Play the work so far. Returns the gate, which is still checking a change."""
    gate = HeldGate(host)
    shop = Shop(host, gate_command=f"[ ! -e email.py ] || {{ {gate.command}; }}")
    host.cwd = shop.path
    for task_id, (title, depends_on) in PLAN.items():
        host.call("task.create", id=task_id, title=title, depends_on=depends_on)
    claude, codex, opencode, pi = (Member(shop, h) for h in ("claude", "codex", "opencode", "pi"))

    claude.lands("schema")
    codex.lands("stripe")
    pi.submits("email")
    gate.await_run()
    pi.call("agent.status", state="busy", activity="Waiting for the gate")

    claude.call("task.claim", id="endpoint")
    claude.call("task.progress", id="endpoint", progress="3 of 4")
    claude.call("lock.acquire", name="file:src/api/**", ttl=600)
    opencode.call("task.claim", id="admin")
    codex.call("task.claim", id="ledger")

    question = send(opencode.client, claude.name, subject="Is a refund's amount in cents?")
    until(lambda: drain(claude.client))
    claude.call("mail.reply", reply_to=question["id"], subject="Yes, in cents", body="An integer.")
    until(lambda: drain(opencode.client))
    send(codex.client, "human", "Is shipping refunded too?", subject="Ledger", type="query")
    codex.call("agent.status", state="busy", activity="Asked you about shipping")
    claude.runs_a_command()
    opencode.runs_a_command()
    return gate


async def photograph(host):
    app = Top(connector(host))
    async with app.run_test(size=SIZE) as pilot:
        await showing(pilot, "checking", "Yes, in cents", "in Bash", "in bash", "live", "Quit")
        return app.export_screenshot(title="rhizoctl top", simplify=True)


def main():
    with Host(RHIZO_HOSTNAME="laptop") as host:
        gate = stage(host)
        picture = asyncio.run(photograph(host))
        gate.release()
    assert host.folder.name not in picture
    # Without these, a viewer fetches no font and uses its own.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL))
    print(PICTURE)


if __name__ == "__main__":
    main()
