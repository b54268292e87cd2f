"""The `Format` for JSON, with the comments and trailing commas that several harnesses allow."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rhizod.base.edits._spans import Span, delete_in_brackets, put_in_brackets
from rhizod.base.edits.formats import Key

_STRING = r'"(?>(?:[^"\\\n]++|\\.)*)"'
# A string, or an unclosed string or comment. Skipping those whole keeps the scan linear.
_VERBATIM = rf"{_STRING}?|/\*(?!(?s:.*?)\*/)(?s:.*)"
_COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"
_TRAILING_COMMA = r"(?<![\[{,\s])\s*+,(?=\s*[\]}])"
_TOKEN = re.compile(rf'{_STRING}?|[^\s"\[\]{{}}:,]+|\S')


def load(text: str) -> Any:
    bare = _blank(_COMMENT, text)
    return json.loads(_blank(_TRAILING_COMMA, bare)) if bare.strip() else {}


def put(text: str, at: tuple[Key, ...], value: Any) -> str:
    if not _blank(_COMMENT, text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    step = indented[1] if indented else "  "
    return put_in_brackets(text, _locate(text).find(at[:-1]), at[-1], value, step)


def delete(text: str, at: tuple[Key, ...]) -> str:
    return delete_in_brackets(text, _locate(text).find(at[:-1]), at[-1])


def comments(text: str) -> list[str]:
    return list(filter(None, re.findall(f"{_VERBATIM}|({_COMMENT})", text)))


def _blank(pattern: str, text: str) -> str:
    """Replace matches of `pattern` outside strings with spaces, so that all offsets are kept."""

    def blanked(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    return re.sub(f"({_VERBATIM})|{pattern}", blanked, text)


def _locate(text: str) -> Span:
    """Return the span tree of a JSON text. The text must be valid: nothing is checked here."""
    tokens = _TOKEN.finditer(_blank(_COMMENT, text))
    return _value(next(tokens), tokens)


def _value(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> Span:
    """Consume the value that begins with the token `first`, and return its span."""
    span = Span(first.start(), first.end(), lead=first.start())
    if first[0] not in "[{":
        return span
    while (token := next(tokens))[0] not in "]}":
        if token[0] == ",":
            span.members[-1].comma = token.start()
            continue
        if first[0] == "{":
            next(tokens)  # the colon
            member, key = _value(next(tokens), tokens), json.loads(token[0])
        else:
            member, key = _value(token, tokens), len(span.members)
        member.lead, member.key = token.start(), key
        span.members.append(member)
    span.end = token.end()
    return span
