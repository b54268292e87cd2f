"""Adding and removing Rhizo's lines, between two marker comments, in someone else's text file."""

import re

from rhizod.base.edits.kinds import Block

_MARKER = re.compile(r"^[ \t]*(?:<!--|#) (BEGIN|END) RHIZO\b.*\n?", re.MULTILINE)
_MARKDOWN = ("<!-- BEGIN RHIZO GUIDE -->", "<!-- END RHIZO GUIDE -->")
_SCRIPT = ("# BEGIN RHIZO", "# END RHIZO")
_SHELL = "#!/bin/sh\n"


def add(text: str, block: Block) -> str:
    is_markdown = block.file.suffix.lower() in (".md", ".mdc", ".markdown")
    begin, end = _MARKDOWN if is_markdown else _SCRIPT
    written = f"{begin}\n{block.text.strip()}\n{end}\n"
    if place := _find(text):
        return text[: place.start] + written + text[place.stop :]
    if block.after_first_line:
        first, _, rest = (text if text.startswith("#!") else _SHELL + text).partition("\n")
        return f"{first}\n{written}{rest}"
    return f"{text.removesuffix(chr(10))}\n\n{written}" if text else written


def remove(text: str, block: Block) -> str:
    if not (place := _find(text)):
        return text
    before, after = text[: place.start], text[place.stop :]
    if block.after_first_line:
        return "" if before + after == _SHELL else before + after
    return (before[:-1] if before.endswith("\n\n") else before) + after


def _find(text: str) -> slice | None:
    """Return the range of Rhizo's block, markers included. Unpaired markers raise `ValueError`."""
    markers = list(_MARKER.finditer(text))
    if not markers:
        return None
    if [marker[1] for marker in markers] != ["BEGIN", "END"]:
        raise ValueError("its BEGIN RHIZO and END RHIZO markers are not one pair")
    return slice(markers[0].start(), markers[1].end())
