"""Agents: identifying callers, the roster, heartbeats, departures and renames."""
