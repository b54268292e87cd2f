"""The items that following an upstream adds to `now`."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from rhizod.core.agents import person
from rhizod.core.agents.attention import Item, Response, lists_items
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.pull_requests import PullRequests
from rhizod.work.landing.records import Landings
from rhizod.work.upstream.poller import Pollers
from rhizod.work.upstream.pull_request_poll import is_followed
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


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


@lists_items
async def withheld_comments(daemon: Daemon, project: Project) -> list[Item]:
    """List, as one item, the pull requests with new comments that no agent is shown."""
    new = {
        each.url: times
        for each in daemon.service(PullRequests).in_project(project.key)
        if (times := [at for at in each.withheld.values() if at > each.withheld_dismissed_at])
    }
    if not new:
        return []
    since, dismiss = min(map(min, new.values())), partial(_dismiss_comments, project.key)
    item = Item(project, "stalled", f"comments {since}", None, "", since, dismiss=dismiss)
    lines = [
        "No agent is shown these comments, which are by bots or people without write access:",
        *(f"{url}: {len(times)}" for url, times in new.items()),
        "To pass one on, say it in a review, or with `rhizoctl land reject ID --body TEXT`. "
        f"Put this away with `rhizoctl answer {item.id} --dismiss`.",
    ]
    return [replace(item, text="\n".join(lines))]


async def _dismiss_comments(project_key: str, caller: Caller, response: Response) -> str:
    person.require_outside_sessions(caller, "dismiss comments that it is not shown")
    pull_requests = caller.daemon.service(PullRequests)
    for each in pull_requests.in_project(project_key):
        pull_requests.update(each.branch, withheld_dismissed_at=time.time())
    return "Those comments are put away."


@lists_items
async def held_up_pull_requests(daemon: Daemon, project: Project) -> list[Item]:
    """List why pull requests cannot go on without the person. Each cause is one item."""
    by_cause = defaultdict[str, dict[str, float]](dict)
    for cause, name, since in _hindrances(daemon, project):
        by_cause[cause][name] = since
    items = []
    for cause, times in by_cause.items():
        since, text = min(times.values()), "\n".join([cause, *times])
        items.append(Item(project, "stalled", f"{cause} {since}", None, text, since))
    return items


def _hindrances(daemon: Daemon, project: Project) -> Iterator[tuple[str, str, float]]:
    """Yield each cause, the pull request or landing that it holds up, and since when."""
    teams = daemon.service(TrustedSettingsStore)
    for each in daemon.service(PullRequests).in_project(project.key):
        if (
            each.replaced_at
            and each.url
            and is_followed(teams[each.landing.repository], each.landing)
        ):
            cause = (
                f"{each.landing.branch} was force-pushed. Close these pull requests, which would "
                "bring back the commits that were taken off it. Their work gets new ones."
            )
            yield cause, each.url, each.replaced_at
    for landing in daemon.service(Landings).under_way(project.key):
        if landing.is_with_poller and not is_followed(teams[landing.repository], landing):
            cause = (
                f"The trusted settings no longer follow pull requests to {landing.branch}. Restore "
                "them, or withdraw these landings with `rhizoctl land cancel ID`."
            )
            yield cause, landing.id, landing.changed_at
        elif landing.is_open and landing.url and landing.blocked:
            yield landing.blocked, landing.url, landing.changed_at
