"""Giving ready tasks to idle sessions, and seeing that none is left lying."""
