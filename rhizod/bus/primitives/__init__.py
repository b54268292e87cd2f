"""Locks, the floor, leaders, ballots, blackboards and workflows."""
