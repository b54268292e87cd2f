"""The merge queue: from a worktree's commits to the landing branch, through review and the gate."""
