"""Adding Rhizo's entries and list items to a JSON, TOML or YAML file, and removing them."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from rhizod.base.edits.formats import Key, format_of
from rhizod.base.edits.install_site import IF_INSTALLED
from rhizod.base.edits.kinds import Entry, Item

ORIGINAL_MARK = "rhizo_managed"
"""The key that marks hooks installed by the original Rhizo. Our hooks replace those."""
_LAUNCHERS = {"/usr/bin/env", *IF_INSTALLED}
_ABSENT: Any = object()


class Document:
    """A structured file being edited, held both as text and as parsed data.

    Each change is applied to both, and raises `ValueError` unless the two still agree.
    """

    def __init__(self, file: Path, text: str, original: str = "") -> None:
        """`original` is the file before our edits. Its tables and lists are kept even if empty."""
        self._format = format_of(file)
        self.text = text
        self.data = self._format.load(text)
        self._original = self._format.load(original)
        if not isinstance(self.data, dict):
            raise ValueError("it does not hold a table of settings")

    def add(self, edits: list[Entry | Item]) -> None:
        lists = _lists(edits)
        for edit in edits:
            if isinstance(edit, Entry):
                self._merge(edit)
            elif edit.at in lists:
                self._set_items(edit.at, lists.pop(edit.at))

    def remove(self, edits: list[Entry | Item]) -> None:
        for at, values in _lists(edits).items():
            if isinstance(self._get(at), list):
                self._leave_shared_groups(at)
                for index, item in reversed(list(enumerate(self._get(at) or []))):
                    if item in values or _is_ours(item):
                        self._delete((*at, index))
        entries = [edit for edit in edits if isinstance(edit, Entry)]
        for entry in entries:
            if not entry.shared and self._get(entry.at) is not None:
                self._delete(entry.at)
        if self.data.keys() <= (shared := {entry.at[0] for entry in entries if entry.shared}):
            for key in (shared & self.data.keys()) - self._original.keys():
                self._delete((key,))

    def _merge(self, entry: Entry) -> None:
        """Set an entry, keeping keys that the user added to it, such as a server's `env`."""
        present = self._get(entry.at)
        if present is not None and entry.shared:
            return
        if isinstance(present, dict) and isinstance(entry.value, dict):
            for key, value in entry.value.items():
                self._put((*entry.at, key), value)
        else:
            self._put(entry.at, entry.value)

    def _set_items(self, at: tuple[str, ...], wanted: list[Any]) -> None:
        """Make `wanted` the Rhizo items of the list at `at`.

        Items are replaced in place or appended, never inserted, because Codex records its trust in
        a hook by position.
        """
        if self._get(at) is not None and not isinstance(self._get(at), list):
            raise ValueError(f"{_dotted(at)} is not a list")
        self._leave_shared_groups(at)
        if not (items := self._get(at)):
            self._put(at, list(wanted))
            return
        missing = [value for value in wanted if value not in items]
        outdated = [
            index
            for index, item in enumerate(items)
            if _is_ours(item) and (item not in wanted or item in items[:index])
        ]
        for value in missing:
            self._put((*at, outdated.pop(0) if outdated else len(self._get(at))), value)
        for index in reversed(outdated):
            self._delete((*at, index))

    def _leave_shared_groups(self, at: tuple[str, ...]) -> None:
        """Remove our hooks from any group that also holds a user's hook, leaving it to the user."""
        for index, item in enumerate(self._get(at) or []):
            handlers = item.get("hooks") if isinstance(item, dict) else None
            if isinstance(handlers, list) and not all(map(_is_ours, handlers)):
                for position in reversed(range(len(handlers))):
                    if _is_ours(handlers[position]):
                        self._delete((*at, index, "hooks", position))

    def _get(self, at: tuple[Key, ...]) -> Any:
        return _find(self.data, at, None)

    def _put(self, at: tuple[Key, ...], value: Any) -> None:
        if _find(self.data, at) == value:
            return
        container, key = self._get(at[:-1]), at[-1]
        if container is None:
            self._put(at[:-1], {key: value})
            return
        if isinstance(key, str) and not isinstance(container, dict):
            raise ValueError(f"{_dotted(at[:-1])} is not a table")
        text = self._format.put(self.text, at, value)
        if key == len(container):
            container.append(None)
        container[key] = json.loads(json.dumps(value))
        self._accept(text, at)

    def _delete(self, at: tuple[Key, ...]) -> None:
        """Delete a value, and any container of ours that this leaves empty. Comments are kept."""
        text = self._format.delete(self.text, at)
        while len(at) > 1 and len(self._get(at[:-1])) == 1 and not self._was_there(at[:-1]):
            without = self._format.delete(self.text, at[:-1])
            if self._format.comments(without) != self._format.comments(text):
                break
            at, text = at[:-1], without
        del self._get(at[:-1])[at[-1]]
        self._accept(self._with_lost_comments(text), at, emptied=at[:-1])
        if at[:-1] and self._get(at[:-1]) is None and _find(self._original, at[:-1]) in ({}, []):
            self._put(at[:-1], _find(self._original, at[:-1]))

    def _was_there(self, at: tuple[Key, ...]) -> bool:
        return _find(self._original, at) is not _ABSENT

    def _with_lost_comments(self, text: str) -> str:
        """Return `text` with the comments that it lost put back where the deleted lines were."""
        lost = Counter(self._format.comments(self.text)) - Counter(self._format.comments(text))
        if not lost:
            return text
        old, new = self.text.splitlines(), text.splitlines()
        place = max(_common_start(old, new), len(new) - _common_start(old[::-1], new[::-1]))
        return "\n".join([*new[:place], *lost.elements(), *new[place:], ""])

    def _accept(self, text: str, at: tuple[Key, ...], emptied: tuple[Key, ...] = ()) -> None:
        """Adopt the edited `text` if it parses to the expected data, or raise `ValueError`."""
        with suppress(ValueError):
            data = self._format.load(text)
            if _pruned(data, emptied) == _pruned(self.data, emptied):
                self.text, self.data = text, data
                return
        raise ValueError(f"{_dotted(at)} cannot be changed safely as the file is written")


def _common_start(old: list[str], new: list[str]) -> int:
    """Count the leading lines that are equal in both lists."""
    return len(list(takewhile(bool, map(str.__eq__, old, new))))


def _find(data: Any, at: tuple[Key, ...], default: Any = _ABSENT) -> Any:
    for key in at:
        in_list = isinstance(data, list) and isinstance(key, int) and key < len(data)
        if not in_list and not (isinstance(data, dict) and key in data):
            return default
        data = data[key]
    return data


def _pruned(data: Any, at: tuple[Key, ...]) -> Any:
    """Drop empty containers along `at`: YAML reads them as null, and TOML may omit them."""
    if not (at and isinstance(data, dict) and at[0] in data):
        return data
    inner = _pruned(data[at[0]], at[1:])
    others = {key: value for key, value in data.items() if key != at[0]}
    return others | {at[0]: inner} if inner else others


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def _lists(edits: list[Entry | Item]) -> dict[tuple[str, ...], list[Any]]:
    """Group the values of the `Item` edits by the key path of their list."""
    lists: dict[tuple[str, ...], list[Any]] = {}
    for edit in edits:
        if isinstance(edit, Item):
            lists.setdefault(edit.at, []).append(edit.value)
    return lists


def _is_ours(item: Any) -> bool:
    """Whether a list item is a Rhizo hook, or a group that holds one.

    A bare string, such as a permission, never is: callers compare those with what Rhizo would
    write.
    """
    if not isinstance(item, dict):
        return False
    if isinstance(handlers := item.get("hooks"), list):
        return any(map(_is_ours, handlers))
    is_our_tool = (item.get("server"), item.get("tool")) == ("rhizo", "hook")
    return is_our_tool or ORIGINAL_MARK in item or _runs_only_our_hook(str(item.get("command")))


def _runs_only_our_hook(command: str) -> bool:
    """Whether a command runs just `rhizo-hook`, unlike a user's `notify && rhizo-hook claude`."""
    with suppress(ValueError):
        words = (word for word in shlex.split(command) if word not in _LAUNCHERS)
        program, *arguments = (word for word in words if not re.match(r"\w+=", word))
        is_plain = all(re.fullmatch(r"[\w-]+(=.*)?", word) for word in arguments)
        return is_plain and Path(program).name == "rhizo-hook"
    return False


def _dotted(at: tuple[Key, ...]) -> str:
    return ".".join(map(str, at))
