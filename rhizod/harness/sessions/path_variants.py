"""The files that a harness's edit tool may open for a path as the model wrote it.

This reads the disk, so call it in a thread.
"""

# ruff: noqa: PTH110, PTH111, PTH118
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

_FILE_URL = re.compile(r"file://(localhost)?(?=/)")
_UNUSUAL_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
SEARCHED_FOLDERS = 500
"""The most folders to search. Gemini CLI stops at 50, not counting those git ignores."""
NEVER_SEARCHED = (".git", "node_modules", ".venv", "__pycache__")


def candidate_paths(text: str, cwd: str, *, searches: bool = False) -> list[str]:
    """Return every absolute path that `text` may mean.

    Harnesses interpret a path differently, and a lock must stop each interpretation. If the path
    does not exist, a tool that `searches` takes it as the ending of a path that does.
    """
    forms = [text]
    if text.startswith("@"):  # a mention, unless a folder such as `@types` has that name
        bare = [text[1:], text[1:].lstrip("/")]
        is_name = os.path.exists(os.path.join(cwd, text.partition("/")[0]))
        forms += [each for each in bare if not is_name or os.path.exists(os.path.join(cwd, each))]
    forms += [form.strip() for form in forms]
    forms += [_UNUSUAL_SPACE.sub(" ", form) for form in forms]
    forms += [unquote(_FILE_URL.sub("", form, count=1)) for form in forms]
    forms += [os.path.expanduser(form) for form in forms if form.startswith("~/")]
    paths = [os.path.join(cwd, form) for form in forms]
    if searches and not any(map(os.path.exists, paths)):
        paths += _ending_with(tuple(form for form in forms if form), cwd)
    # Node drops `link/..` from the text, where the kernel would follow the link first.
    return list(dict.fromkeys([*paths, *map(os.path.normpath, paths)]))


def _ending_with(endings: tuple[str, ...], top: str) -> Iterator[str]:
    names, folders = {each.rpartition("/")[2] for each in endings}, deque([top])
    for _ in range(SEARCHED_FOLDERS):
        if not folders:
            return
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders += [entry.path] if entry.name not in NEVER_SEARCHED else []
                elif entry.name in names and entry.path.endswith(endings):
                    yield entry.path
