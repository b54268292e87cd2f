"""A repository as a team uses it: its trusted settings, and the upkeep of its worktrees."""
