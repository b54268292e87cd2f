"""`python -m tests.picture` draws docs/top.svg: the real dashboard, over two throwaway daemons.

The harness sessions are played from captured hook input.
"""

import asyncio
import re
from pathlib import Path

from rhizoctl.top.app import Top
from tests.client.watching.support import connector, showing
from tests.harness.adapters.support import Window
from tests.peers.support import open_gateway, pair_up
from tests.support.host import Host, drain, until

PICTURE = Path(__file__).parents[1] / "docs" / "top.svg"
SIZE = (100, 32)


def stage(laptop, gpu):
    """A morning's work on a shop."""
    open_gateway(laptop, "laptop"), open_gateway(gpu, "gpu-box")
    pair_up(laptop, gpu)

    def folder(host, branch):
        host.shell(f"git init -q -b {branch} {branch}")
        return host.cwd / branch

    def session(harness, name, branch, activity, busy=True):
        window = Window(laptop, harness, name, cwd=folder(laptop, branch)).start()
        if busy:
            window("UserPromptSubmit")
        (shell := window.shell()).call(
            "agent.status", state="busy" if busy else "idle", activity=activity
        )
        return window, shell

    _, lead = session("claude", "lead", "main", "Planning the 2.4 release")
    api_window, api = session("codex", "api", "refunds", "Adding the refund endpoint")
    _, web = session("claude", "web", "checkout", "Waiting for the refund schema", busy=False)
    trainer = gpu.agent("trainer", owner=gpu.owner(), cwd=str(folder(gpu, "ranker")))
    trainer.call("agent.status", state="busy", activity="Epoch 7 of 12")
    tester = laptop.agent("tester", owner=laptop.owner(), cwd=str(laptop.cwd / "main"))

    api.call("lock.acquire", name="file:src/api/**", ttl=600, reason="Refunds")
    web.call("lock.acquire", name="file:web/cart.tsx", ttl=300)
    lead.call("lock.acquire", name="deploy/staging", ttl=45, run_id="release-2.4")
    for queue, count in {"tests": 6, "reviews": 2}.items():
        for number in range(count):
            lead.call("queue.add", queue=queue, subject=f"Shard {number + 1}", body="pytest")
    while not laptop.call("queue.show", queue="tests")["dead"]:
        tester.call("queue.nack", queue="tests", id=tester.call("queue.claim", queue="tests")["id"])
    api.call("queue.claim", queue="reviews")
    steps = ["lint", "test", "build", "deploy"]
    lead.call(
        "workflow.define", id="release", steps=steps, deps="test:lint;build:lint;deploy:test,build"
    )
    lead.call("workflow.resolve", id="release", step="lint")
    api.call("workflow.next", id="release", claim=True)

    def write(sender, to, subject):
        return sender.call("mail.send", to=to, subject=subject, body=subject)

    write(lead, "api", "Refunds first, then the webhook")
    api_window("Stop"), api_window("Stop"), api_window("UserPromptSubmit")
    write(lead, "trainer@gpu-box", "Report the loss after each epoch")
    until(lambda: drain(trainer))
    write(web, "api", "Is the refund amount in cents?")
    api_window("PostToolUse-Bash")
    lead.call("task.create", id="refunds", title="Add the refund endpoint")
    lead.call("task.create", id="webhook", title="Tell the shop of refunds", depends_on=["refunds"])
    api.call("task.claim", id="refunds")
    api_window("PreToolUse-Bash")
    write(web, "human", "Should guests be able to check out?")
    write(lead, "tester", "Why does shard 1 keep failing?")


async def photograph(host):
    app = Top(connector(host))
    async with app.run_test(size=SIZE) as pilot:
        await showing(pilot, "trainer@gpu-box", "shard 1", "in Bash", "live", "Quit")
        return app.export_screenshot(title="rhizoctl top", simplify=True)


def main():
    with Host(RHIZO_PROJECT="shop") as laptop, Host(RHIZO_PROJECT="shop") as gpu:
        stage(laptop, gpu)
        picture = asyncio.run(photograph(laptop))
    # Without these, a viewer fetches no font and uses its own.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL))
    print(PICTURE)


if __name__ == "__main__":
    main()
