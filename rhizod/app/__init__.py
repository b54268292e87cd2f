"""The daemon as a whole: its start and stop, MCP, `now`, `doctor` and `setup`."""
