"""Helpers that commands share, and that nothing but the command line uses."""
