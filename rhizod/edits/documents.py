"""Adding our entries and list items to a structured file, and taking them out again."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rhizod.edits.formats import Key, format_of
from rhizod.edits.kinds import Entry, Item

_OURS = re.compile(r'\brhizo-hook\b(?![-/.])|"server": "rhizo"')


class Document:
    """Each change is made to the data and to the text, and stands only if the two still agree."""

    def __init__(self, file: Path, text: str) -> None:
        self._format = format_of(file)
        self.text = text
        self.data = self._format.load(text)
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
            for key in shared & self.data.keys():
                self._delete((key,))

    def _merge(self, entry: Entry) -> None:
        """Keys that the user added to our entry, such as a server's `env`, are kept."""
        present = self._get(entry.at)
        if present is not None and entry.shared:
            return
        if isinstance(present, dict) and isinstance(entry.value, dict):
            for key, value in entry.value.items():
                self._put((*entry.at, key), value)
        else:
            self._put(entry.at, entry.value)

    def _set_items(self, at: tuple[str, ...], wanted: list[Any]) -> None:
        """Nothing is inserted, because Codex records its trust in a hook by position."""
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
            self._put((*at, outdated.pop(0) if outdated else len(items)), value)
        for index in reversed(outdated):
            self._delete((*at, index))

    def _leave_shared_groups(self, at: tuple[str, ...]) -> None:
        """A user may have put a hook of their own into our group, which then stays theirs."""
        for index, item in enumerate(self._get(at) or []):
            handlers = item.get("hooks") if isinstance(item, dict) else None
            if isinstance(handlers, list) and not all(map(_is_ours, handlers)):
                for position in reversed(range(len(handlers))):
                    if _is_ours(handlers[position]):
                        self._delete((*at, index, "hooks", position))

    def _get(self, at: tuple[Key, ...]) -> Any:
        found = self.data
        for key in at:
            if isinstance(found, list) and isinstance(key, int):
                found = found[key] if key < len(found) else None
            else:
                found = found.get(key) if isinstance(found, dict) else None
        return found

    def _put(self, at: tuple[Key, ...], value: Any) -> None:
        if self._get(at) == value:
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
        """A container that this would leave empty goes too."""
        while len(container := self._get(at[:-1])) == 1 and len(at) > 1:
            at = at[:-1]
        text = self._format.delete(self.text, at)
        del container[at[-1]]
        self._accept(text, at)

    def _accept(self, text: str, at: tuple[Key, ...]) -> None:
        try:
            agrees = self._format.load(text) == self.data
        except ValueError:
            agrees = False
        if not agrees:
            raise ValueError(f"{_dotted(at)} cannot be changed safely as the file is written")
        self.text = text


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def _lists(edits: list[Entry | Item]) -> dict[tuple[str, ...], list[Any]]:
    lists: dict[tuple[str, ...], list[Any]] = {}
    for edit in edits:
        if isinstance(edit, Item):
            lists.setdefault(edit.at, []).append(edit.value)
    return lists


def _is_ours(item: Any) -> bool:
    """A bare string, such as a permission, is ours only by being equal to what we would write."""
    return isinstance(item, dict) and bool(_OURS.search(json.dumps(item, default=str)))


def _dotted(at: tuple[Key, ...]) -> str:
    return ".".join(map(str, at))
