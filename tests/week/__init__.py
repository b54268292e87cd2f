"""A team's week in three real projects, with real harnesses. Start at `suite_week.py`."""
