"""Moving the landing branch together with its checkout, so that it finishes or is undone.

1. `obstacles` looks for uncommitted work that the move would touch.
2. `staging` has git write the new files and index in a folder of Rhizo's own. Whatever needs a
   filter or free space happens there, and the checkout is not changed.
3. `journal` records the renames that put those files in place, and can reverse them.
4. `mover` makes the renames, and then updates the branch. That update decides the outcome.
5. `recovery` cleans up after a move that updated the branch, and undoes any other.

`branch.Move` runs these in order. The mover is a process of its own that must start quickly, so it
and the modules that it imports (`journal`, `locks`, `processes`) load only the standard library.
"""
