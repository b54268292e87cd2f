"""A new pull request's title and body, in which anyone's text stays text.

Either may become a commit's message, so all of it is made inert, even within code fences.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from rhizod.work.forge import plain_text
from rhizod.work.forge.interface import Description

LONGEST_TITLE = 256
LONGEST_BODY = 65_536

_ISSUE = re.compile(r"(?:#|https?://[\w.:-]{1,260}(?:/[\w.-]{1,100}){2}/issues/)\d{1,10}", re.A)
_TICKS = re.compile(r"`++")
# After other characters, a backtick may be a part of a bare URL, and so open no span.
_CODE_SPAN = re.compile(r"(?<![^ \n])\(?`[^`\n]++`(?!`)")
_HEADING = re.compile(r"^(?=#{1,6} )", re.M)
_MARKUP = re.compile(
    r"^(?>(?: {0,3}+(?:[-+*]|\d{1,9}[.)]) )*)(?: {4}| {0,3}+[-+=:>#\t])"
    r"|[<\[\\`~|$]|&#?\w{1,32};|(?<![^\W_])_|_(?![^\W_])"
    r"|\*{3}|(?<!\*)\*(?![* ])|\S\*\*[^\s.,:;)]",
    re.M,
)


def title_of(description: Description, branch: str) -> str:
    text = plain_text.line(description.title, 10 * LONGEST_TITLE) or branch
    # A cut can turn the colour `#123abc` into a reference, which takes one more space.
    return plain_text.inert(plain_text.line(plain_text.inert(text), LONGEST_TITLE - 1))


def body_of(description: Description) -> str:
    """Return the body's Markdown. If it would be too long, the longest sections are shortened."""
    closing = [f"Closes {description.closes}"] if _ISSUE.fullmatch(description.closes) else []
    room = LONGEST_BODY
    while True:
        sections = [
            f"## {heading}\n\n{shown}"
            for heading, text in description.sections
            if (shown := _markdown(text if len(text) <= room else f"{text[:room]}…"))
        ]
        body = "\n\n".join([*sections, *closing])
        if len(body.encode()) <= LONGEST_BODY or not room:
            return body
        room = room * 3 // 4


def _markdown(text: str) -> str:
    """Return Markdown that shows all of `text`.

    Prose stays prose, with its lists, code spans and bold words. Any other markup could hide or
    load something, so a paragraph that has some is put in a code fence.
    """
    blocks = []
    for is_prose, paragraphs in groupby(_paragraphs(plain_text.inert(text)), _is_prose):
        block = "\n\n".join(paragraphs)
        if is_prose:
            blocks.append(_HEADING.sub(r"\\", block))  # or it could pass for one of Rhizo's
        else:
            fence = "`" * max([3, *(len(run) + 1 for run in _TICKS.findall(block))])
            blocks.append(f"{fence}\n{block}\n{fence}")
    return "\n\n".join(blocks)


def _paragraphs(text: str) -> Iterator[str]:
    """Split `text` at blank lines, but not within its own code fences."""
    lines: list[str] = []
    is_code = False
    for line in map(str.rstrip, text.split("\n")):
        is_code ^= line.lstrip().startswith("```")
        if line or is_code:
            lines.append(line)
        elif lines:
            yield "\n".join(lines)
            lines = []
    if lines:
        yield "\n".join(lines)


def _is_prose(paragraph: str) -> bool:
    return not _MARKUP.search(_HEADING.sub("x", _CODE_SPAN.sub("x", paragraph)))
