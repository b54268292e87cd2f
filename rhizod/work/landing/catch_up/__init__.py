"""Bringing what is new upstream into the landing branch.

`evidence.py` finds which of the branch's work went upstream, `new_tip.py` makes the commit that
the branch should move to, and `step.py` moves it there.
"""
