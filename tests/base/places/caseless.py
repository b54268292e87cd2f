"""The daemon, on a disk that ignores case below any folder called `caseless`, as macOS's does."""

import os

from rhizod.__main__ import main

_MARK = "/caseless/"
_listdir = os.listdir


def _as_stored(path):
    if isinstance(path, int) or not isinstance(text := os.fspath(path), str) or _MARK not in text:
        return path
    found, _, rest = text.partition(_MARK)
    found += _MARK[:-1]
    for part in rest.split("/"):
        try:
            names = {name.casefold(): name for name in _listdir(found)}
        except OSError:
            names = {}
        found += "/" + names.get(part.casefold(), part)
    return found


def _ignoring_case(function):
    return lambda path=".", *more, **options: function(_as_stored(path), *more, **options)


if __name__ == "__main__":
    for name in ("stat", "lstat", "readlink", "listdir", "scandir"):
        setattr(os, name, _ignoring_case(getattr(os, name)))
    main()
