"""Starting, stopping and handing off agents, each in a tmux window and a worktree."""
