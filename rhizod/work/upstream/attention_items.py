"""The items that following an upstream adds to `now`."""

from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.upstream.poller import Pollers


@lists_items
async def poll_problems(daemon: Daemon, project: Project) -> list[Item]:
    """List what stops Rhizo from reaching a remote or a forge. Each cause is one item."""
    items = []
    for repository, poller in daemon.service(Pollers).running.items():
        for code, problem in poller.problems.items() if poller.serves(project.key) else ():
            error, since = problem.error, problem.since
            text = f"{error.message}\n{error.hint} Nothing is lost, and Rhizo keeps trying."
            items.append(Item(project, "broken", f"{repository} {code} {since}", None, text, since))
    return items
