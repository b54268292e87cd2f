import json
from typing import Annotated

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.demo_stage import Stage, set_up

SETTINGS = 'gate.command = "! grep -n TODO *.py"\nland.branch = "main"\n'


def main(
    team: Annotated[
        bool, Option("--team", help="Take tasks to main, with stand-in agents and real git.")
    ] = False,
) -> None:
    """Play a short, real exchange between agents in a throwaway home.

    Example:
      rhizoctl demo
      rhizoctl demo --team
    """
    with set_up() as stage:
        (_take_tasks_to_main if team else _exchange)(stage)
    stage.narrate(
        "That home is gone again. To begin for real, run `rhizoctl init` in a repository."
    )
    if invocation.wants_json():
        output.json(stage.transcript)


def _exchange(stage: Stage) -> None:
    lead, backend, frontend = map(stage.terminal, ("lead", "backend", "frontend"))
    stage.narrate("Three agents open, each in a terminal of its own.")
    for terminal, tags in ((lead, "planning"), (backend, "qa"), (frontend, "qa")):
        terminal.run("open", terminal.name, tags, show=1)

    stage.narrate("The lead asks a question. Waiting for it costs no CPU and no tokens.")
    question = lead.start("request", "backend", "Tests", "Does tests/auth pass?", "--raw")
    asked = json.loads(backend.run("listen", "--quiet"))
    backend.run("reply", "--reply-to", asked["id"], "--body", "Yes, all 42.")
    lead.finish(question)

    stage.narrate("A worker claims a task and locks the files that it needs.")
    task = lead.run("enqueue", "work", "Rename the login route").strip()
    frontend.run("claim", "work", "--lease", "3600")
    frontend.run("lock", "file:src/", "3600")
    backend.run("lock", "file:src/router.ts", refused=True)

    stage.narrate("It dies. Its lock and its task move on at once, and the lead is told.")
    frontend.kill()
    backend.run("lock", "file:src/router.ts", "--wait")
    backend.run("claim", "work")
    backend.run("ack", "work", task)
    lead.run("listen", "--quiet")
    lead.run("who")


def _take_tasks_to_main(stage: Stage) -> None:
    you, api, web = map(stage.terminal, ("you", "api", "web"))
    stage.narrate("A repository names its tests and its branch, and you trust those settings.")
    (shop := you.folder / "shop").mkdir()
    you.folder = shop
    you.git("init", "--initial-branch=main")
    you.commit("Begin", {".rhizo.toml": SETTINGS, "routes.py": "ROUTES = []\n"})
    you.run("config", "trust")

    stage.narrate("You hand out tasks. For real agents, `rhizoctl spawn --team` would follow.")
    you.run("task", "create", "orders", "Add the orders route", "--target", "api")
    you.run("task", "create", "cart", "Add the cart route", "--target", "web")
    you.run("task", "create", "docs", "Describe both", "--depends-on", "orders,cart")
    for agent in (api, web):
        you.git("worktree", "add", "-b", agent.name, f"../{agent.name}")
        agent.folder /= agent.name
        agent.run("open", agent.name, show=0)
        agent.run("task", "next", show=0)

    stage.narrate("Each change is merged and tested first. A red one moves nothing.")
    api.commit("Add orders", {"routes.py": 'ROUTES = ["orders"]  # TODO\n'})
    api.run("land", "--task", "orders", refused=True)
    api.commit("Finish orders", {"routes.py": 'ROUTES = ["orders"]\n'})
    api.run("land", "--task", "orders")

    stage.narrate("The other changed the same line. It is told which file, and resolves it.")
    web.commit("Add cart", {"routes.py": 'ROUTES = ["cart"]\n'})
    web.run("land", "--task", "cart", refused=True)
    web.git("merge", "--no-commit", "--strategy=ours", "main")
    web.commit("Merge main", {"routes.py": 'ROUTES = ["orders", "cart"]\n'})
    web.run("land", "--task", "cart")

    stage.narrate("That unblocks the last task. Its first worker dies, and another takes over.")
    web.run("task", "next", show=0)
    web.kill()
    api.run("task", "next", "--wait", show=0)
    api.run("drain", show=0)
    api.commit("Describe the routes", {"README.md": "There are orders and a cart.\n"})
    queued = json.loads(
        api.run("land", "--task", "docs", "--reviewer", "human", "--no-wait", "--json", show=0)
    )

    stage.narrate("One screen says who needs you.")
    you.run("now")
    you.run("land", "approve", queued["id"])
    you.run("task", "wait")
    you.run("land", "list")
