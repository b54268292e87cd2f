"""General-purpose code: JSON-RPC, SQLite, child processes, git and file edits."""
