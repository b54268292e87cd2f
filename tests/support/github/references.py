"""Whom a text mentions and which issues it closes, by GitHub's rules."""

import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt

_MENTION = re.compile(r"(?<![\w/`])@([a-z0-9][a-z0-9-]*(?:/[\w-]+)?)", re.IGNORECASE | re.ASCII)
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::\s*|\s+)"
    r"(?:([\w-]+/[\w.-]+)?#|GH-|https?://github\.com/([\w-]+/[\w.-]+)/(?:issues|pull)/)(\d+)\b",
    re.IGNORECASE,
)


def mentions(text):
    """The logins and teams in a plain text, such as a commit message."""
    return set(_MENTION.findall(text))


def closes(text, repository):
    """The issues that a plain text closes: `#7` in `repository`, and else `OWNER/NAME#7`."""
    found = ((short or long, number) for short, long, number in _CLOSING.findall(text))
    return {f"{'' if name == repository else name}#{number}" for name, number in found}


def html(markdown):
    return MarkdownIt().enable(["table", "strikethrough"]).render(markdown)


def prose(markdown):
    """The rendered text outside code. GitHub looks there, so a backslash hides nothing."""
    parser = _Prose()
    parser.feed(html(markdown))
    parser.close()
    return parser.text


class _Prose(HTMLParser):
    text, _depth = "", 0

    def handle_starttag(self, tag, attributes):
        self._depth += tag in ("code", "pre")

    def handle_endtag(self, tag):
        self._depth = max(0, self._depth - (tag in ("code", "pre")))

    def handle_data(self, data):
        self.text += "\0" if self._depth else data
