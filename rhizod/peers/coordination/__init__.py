"""Carrying a guest's coordination to its home, and what it must know back."""
