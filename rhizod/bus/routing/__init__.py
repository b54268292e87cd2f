"""Choosing a task's queue from its text. Nothing else in the daemon depends on this package."""
