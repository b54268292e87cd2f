"""Putting a plan on the board, and bringing the board up to date when the plan has changed."""
