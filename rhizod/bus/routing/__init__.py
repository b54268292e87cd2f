"""Choosing a queue for a task by what it says. Nothing else in the daemon depends on this."""
