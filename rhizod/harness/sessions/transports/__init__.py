"""The ways in which a harness reaches the daemon: hooks, MCP and plugins."""
