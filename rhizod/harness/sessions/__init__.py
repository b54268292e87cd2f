"""Harness sessions at run time: their state, their turns and the edit guard."""
