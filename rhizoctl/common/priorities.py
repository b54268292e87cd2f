"""The priorities of tasks. 0 is the most urgent."""

DEFAULT_PRIORITY = 2
LOWEST_PRIORITY = 4
