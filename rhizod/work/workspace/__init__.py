"""A repository as a team uses it: its trusted settings, its trunk, its worktrees and the gate."""
