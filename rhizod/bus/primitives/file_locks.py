"""Finding the locks that cover a file, in any of this host's projects."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from rhizod.base import disk
from rhizod.bus.leases import scripts
from rhizod.bus.leases.lease import Lease
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.primitives.lock_paths import PathContext, PathResolver, Pattern, Row
from rhizod.core.agents.repositories import Repositories
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.project import Project
from rhizod.core.store.slices import SLICE, slices


class Lock(Lease):
    path: str = Field(description="The path that it covers, of those asked about.")
    project: str = Field(description="The one in which it was taken.")
    address: str = Field(description="Its holder's, as the asker would write it.")


def path_context(
    daemon: Daemon, project: Project, folder: Path | str | None, *, is_at_home: bool = False
) -> PathContext:
    """Return the context in which paths given in `folder` are named for this project."""
    homes = daemon.service(Repositories).repositories_of(project)
    # A project with no known repository adopts the one around the caller.
    is_at_home |= not homes and project.name != "default"
    return PathContext(project.member.daemon, Path(folder) if folder else None, homes, is_at_home)


async def named(path_context: PathContext, paths: Sequence[str]) -> list[Pattern]:
    """Return a pattern for each edited file. Each slice of paths has its own disk deadline."""
    folder, found = path_context.folder or "/", list[Pattern]()

    def name(batch: list[str]) -> list[Pattern]:
        return list(map(PathResolver(path_context).file, batch))

    for batch in slices(path for path in paths if "\0" not in path):
        found += await disk.read(folder, name, batch)
    return found


def projects_with_file_locks(daemon: Daemon, project: Project) -> list[Project]:
    """Return the other projects on this project's bus in which this host holds file locks."""
    served = daemon.service(Projects).served
    keys = daemon.service(Renewer).projects_holding("file") - {project.key}
    return [served[key] for key in keys if key in served and _share_bus(project, served[key])]


async def conflicting_locks(daemon: Daemon, agent: Agent, files: Sequence[Pattern]) -> list[Lock]:
    """Return another agent's lock for each of these files that has one."""
    project, locks = agent.project, list[Lock]()
    for batch in slices(files):
        rows = [each.for_lua(*each.aliases) for each in batch]
        found = await in_other_projects(daemon, project, batch)
        found |= await _find_locks(project, project, batch, rows, except_agent=agent.name)
        locks += (found[each] for each in batch if each in found)
    return locks


async def in_other_projects(
    daemon: Daemon, project: Project, files: list[Pattern]
) -> dict[Pattern, Lock]:
    """Return the locks that other projects have on these files.

    The projects asked are those with file locks taken on this host and, if other hosts take part,
    those that belong to a repository around one of the files.
    """
    others = {each.key: each for each in projects_with_file_locks(daemon, project)}
    homes: dict[str, set[str]] = {}
    if project.settings.redis_url or daemon.service(RemoteAgents).have_reported:
        # A lock taken on another host has no place here, so it can be matched only by name.
        for repository in {repository for each in files for repository, _ in each.in_repositories}:
            for other in daemon.service(Repositories).projects_in(repository):
                if other.key != project.key and _share_bus(project, other):
                    others[other.key] = other
                    homes.setdefault(other.key, set()).add(repository)
    found: dict[Pattern, Lock] = {}
    for key, other in others.items():
        rows = [
            each.by_place(*(name for at, name in each.in_repositories if at in homes.get(key, ())))
            for each in files
        ]
        found |= await _find_locks(project, other, files, rows)
    return found


async def _find_locks(
    asker: Project, project: Project, files: list[Pattern], rows: list[Row], except_agent: str = ""
) -> dict[Pattern, Lock]:
    """Look up `files` among the locks of `project`, ignoring those of the agent `except_agent`.

    `rows` has the Lua form of each file. Holders are addressed as seen from the project `asker`.
    """
    found, done = {}, 0
    prefix = "" if project is asker else f"{project.name}/"
    while batch := rows[done : done + SLICE]:
        answers = await scripts.conflicts(project, paths=batch, agent=except_agent)
        for file, answer in zip(files[done:], answers, strict=False):
            if lease := Lease.of(project, answer or None):
                address = prefix + lease.holder
                found[file] = Lock(
                    **lease.__dict__, path=file.name, project=project.name, address=address
                )
        done += len(answers)
    return found


def _share_bus(one: Project, other: Project) -> bool:
    return one.sibling(other.name).key == other.key
