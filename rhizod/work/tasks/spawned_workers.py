"""What the board needs to know of the agents that Rhizo has spawned. `spawning` answers."""

from collections.abc import Callable

from rhizod.base.extension import Port
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

can_switch_branches = Port[Callable[[Daemon, Agent], bool]]()
"""Whether the agent has a worktree of Rhizo's, and so can begin a task while another is landing."""
starts_tasks_afresh = Port[Callable[[Daemon, Agent], bool]]()
"""Whether each of the agent's tasks gets a conversation and a branch of its own."""
reserved_tasks = Port[Callable[[Daemon, Project], set[str]]]()
"""The ids of the tasks that are kept for agents which are about to be started again."""
