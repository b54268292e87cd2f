"""The code that runs inside a worktree's own Python processes, as the package `_rhizo_isolation`.

It is copied to the worktree's scratch folder, and imported whenever Python starts there. So it
must work on Python 3.7 and later, and import only what Python has loaded by then.
"""
