"""Delivering mail to a model: what is waiting, how it is formatted, and when it starts a turn."""
