"""The task board: named pieces of work, with dependencies, each leased to one worker."""
