"""Coding agents as members of the bus: registered, woken, given their mail and guarded."""
