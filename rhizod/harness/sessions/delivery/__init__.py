"""Getting mail in front of a model: what waits, how it is framed, and when it wakes."""
