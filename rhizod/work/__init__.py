"""Taking a task to a landed commit: the board, dispatch, worktrees, landing and spawning."""
