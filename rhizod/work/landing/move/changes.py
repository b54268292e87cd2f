"""What a change between two trees means for the files of a checkout."""

from rhizod.base.git import SUBMODULE_MODE, Change

_ABSENT_MODE = "000000"


def had_file(change: Change) -> bool:
    """Whether the old side is a file or a symbolic link."""
    return change.old_mode not in (_ABSENT_MODE, SUBMODULE_MODE)


def is_new(change: Change) -> bool:
    """Whether something is to be written where git tracks no file now."""
    return change.letter in ("A", "T") and not had_file(change)
