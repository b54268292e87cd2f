"""A task's target: the agent or tag that it is for, as it is typed and as it is stored."""

from rhizod.base.rpc.errors import Invalid, did_you_mean
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.project import Project


def normalise(project: Project, text: str) -> str:
    """The one spelling of a target: `name`, `name@guest`, `@tag`, or empty."""
    if not (text := text.strip()):
        return ""
    if text.startswith("@"):
        return f"@{project.normalise(text, 'tag')}"
    return project.member_named(text, "target")


def checked(daemon: Daemon, project: Project, text: str) -> str:
    """Like `normalise`, but refuse a host from which no agent can work on this board.

    A name that nobody has yet is allowed, since the agent may be started later.
    """
    name, _, host = (target := normalise(project, text)).partition("@")
    guests = daemon.service(RemoteAgents).hosts(project)
    if name and host and host not in guests:
        raise Invalid(
            "unknown_target",
            f"'{host}' is not a guest in project '{project.name}', so '{target}' is nobody.",
            f"{did_you_mean(host, guests)}Give a name as `rhizoctl who` shows it, or an @TAG.",
        )
    return target
