"""Making a task's title and id from a plan's text."""

import re
import unicodedata
from base64 import b32encode
from hashlib import sha256

from rhizoctl.common.text import one_line

LONGEST_TITLE = 200
LONGEST_SLUG = 24

_APOSTROPHES_AND_ACCENTS = re.compile("['\u2019\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")
_FILLERS = {"a", "an", "the", "and", "for", "in", "of", "to", "with"}
_OWN_ID = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")


def title_of(text: str, limit: int = LONGEST_TITLE) -> str:
    """Return `text` as one printable line of at most `limit` characters."""
    line = one_line(text.strip()[: 4 * limit].encode(errors="replace").decode())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def quoted(text: str) -> str:
    """Return a short form of `text` in quotes, for a message."""
    return f"'{title_of(text, 40)}'"


def words_of(text: str) -> list[str]:
    """Return the words of `text`, in lower case and without accents."""
    plain = unicodedata.normalize("NFKD", text[: 4 * LONGEST_TITLE]).casefold()
    return _WORD.findall(_APOSTROPHES_AND_ACCENTS.sub("", plain))


def slug_of(title: str, *, with_digest: bool = False) -> str:
    """Return an id made of the words of `title`.

    Ids are short and ASCII. One that lacks some of the words ends in a digest of them all, so
    that it does not depend on which other titles the plan has.
    """
    words = words_of(title)
    slug = "-".join(words)
    if slug.isascii() and 0 < len(slug) <= LONGEST_SLUG and not with_digest:
        return slug
    digest = b32encode(sha256((slug or title_of(title)).encode()).digest())[:5].decode().lower()
    start = "-".join(word for word in words if word.isascii() and word not in _FILLERS) or "task"
    room = LONGEST_SLUG - len(digest) - 1
    if len(start) > room:
        start = start[: room + 1].rpartition("-")[0] or start[:room]
    return f"{start}-{digest}"


def id_of(own: str | int) -> str:
    """Return the id for one that a planning tool gave, which is the same if it is usable."""
    text = str(own).strip().lower()
    return text if _OWN_ID.fullmatch(text) else slug_of(text, with_digest=True)
