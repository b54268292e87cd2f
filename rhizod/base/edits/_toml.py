"""The `Format` for TOML. tomlkit preserves the file's layout."""

import re
import tomllib
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from rhizod.base.edits.formats import Key

load = tomllib.loads

_STRING = "|".join(
    (r'"""(?:[^\\]|\\(?s:.))*?"{3,5}', r"'''(?s:.*?)'{3,5}", r'"(?>(?:[^"\\]|\\.)*)"?', r"'[^']*+'")
)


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
    return edited if text.endswith("\n\n") else edited.rstrip("\n") + "\n"


def comments(text: str) -> list[str]:
    return list(filter(None, re.findall(f"{_STRING}|(#.*)", text)))


def _open(text: str, at: tuple[Key, ...]) -> tuple[tomlkit.TOMLDocument, Any]:
    """Parse `text`, and return the document and the container of the key path `at`."""
    try:
        document: Any = tomlkit.parse(text)
    except TOMLKitError as error:
        raise ValueError(str(error)) from None
    return document, reduce(getitem, at[:-1], document)
