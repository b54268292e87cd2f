"""TOML, whose layout tomlkit keeps."""

import tomllib
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from rhizod.edits.formats import Key

load = tomllib.loads


def put(text: str, at: tuple[Key, ...], value: Any) -> str:
    document, container = _open(text, at)
    if at[-1] == len(container):
        container.append(value)
    else:
        container[at[-1]] = value
    return tomlkit.dumps(document)


def delete(text: str, at: tuple[Key, ...]) -> str:
    document, container = _open(text, at)
    del container[at[-1]]
    edited = tomlkit.dumps(document)
    # tomlkit counts the comments that follow a table as part of it, but they head the next one.
    remaining = set(edited.splitlines())
    lost = [line for line in text.splitlines() if line.startswith("#") and line not in remaining]
    if not lost:
        return edited if text.endswith("\n\n") else edited.rstrip("\n") + "\n"
    pairs = zip(text.splitlines(), edited.splitlines(), strict=False)
    lines = edited.splitlines()
    place = next((n for n, (old, new) in enumerate(pairs) if old != new), len(lines))
    return "\n".join([*lines[:place], *lost, *lines[place:], ""])


def _open(text: str, at: tuple[Key, ...]) -> tuple[tomlkit.TOMLDocument, Any]:
    try:
        document: Any = tomlkit.parse(text)
    except TOMLKitError as error:
        raise ValueError(str(error)) from None
    return document, reduce(getitem, at[:-1], document)
