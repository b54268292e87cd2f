"""What the first line of a Markdown heading or box says: id, priority, markers and title."""

import re
from dataclasses import dataclass

from rhizod.work.plans.titles import LONGEST_TITLE, title_of, words_of

KINDS = "phase|stage|milestone|sprint|wave|part|chunk|epic|user story|story|task|step"
"""The words that, with a number, always make an id."""
NUMBER = r"\d{1,6}+(?>(?:\.\d{1,6}+){0,5})(?>(?:[a-z](?![a-z]))?)"

_END = r"(?: ?[:.)\]|\u2013\u2014\uff1a\u3001-](?!\d)| ?(?=[(\[\uff08])|$)"
_STANDARDS = "SHA|UTF|ISO|RFC|AES|GPT|TLS|HTTP|PEP"
_IDS = [
    re.compile(rf"\[?(?P<word>{KINDS}) ?#?(?P<number>{NUMBER}){_END}", re.I),
    re.compile(rf"\[?(?P<word>{KINDS}) (?P<number>(?-i:[A-Z]\d?|[IVX]{{2,4}})){_END}", re.I),
    re.compile(
        rf"\[?(?P<word>T-?|US-?|TASK-|(?:[A-Z]{{1,10}}-?|t)(?=0\d))(?P<number>{NUMBER})(?:{_END}| )"
    ),
    re.compile(rf"(?P<word>)(?P<number>(?=\d{{1,6}}\.\d){NUMBER})(?:{_END}| )"),
    re.compile(r"(?P<word>)(?P<number>\d{1,6}[a-z]?)(?:[.):] | [\u2013\u2014-] |\u3001)"),
]
# These may be ordinary words, as in "Phase 2 review" or "S3: add a bucket".
_LIKELY_IDS = [
    re.compile(rf"(?P<word>{KINDS}) #?(?P<number>{NUMBER}) ", re.I),
    re.compile(rf"\[?(?!P\d\b)(?P<word>[A-Z]{{1,10}}-?)(?P<number>{NUMBER}){_END}"),
    re.compile(rf"(?!{_STANDARDS})(?P<word>[A-Z]{{1,10}}-)(?P<number>{NUMBER}) "),
]
# A heading may also have a bare number, or name a phase in another language.
_LIKELY_NUMBER = re.compile(r"(?P<word>)(?P<number>\d{1,2}) ")
_LIKELY_KIND = re.compile(rf"(?!P\d\b)(?P<word>[^\W\d_]{{2,12}}) ?(?P<number>{NUMBER}){_END}")
_DECORATION = re.compile(r"[^\w\[(`\"'.@/$<-]*+")
_MARKER = re.compile(r"\[(?:(P)|US-?(\d{1,4})|P[0-4])\]|\((P|(?i:(?:in )?parallel))\)")
_STORY = re.compile(r"\b(?:user story|US)[ -]?(\d{1,4})", re.I)
_PRIORITY = re.compile(
    r"[(\[\uff08](?:[^\W\d]{1,12}[:\uff1a]? ?)?(?-i:P)([0-4])(?![\w.])|^(?-i:P)([0-4]):"
    r"|(?:^|[(\[,|] ?)priority ?: ?(?:P?([0-4])\b|([a-z]{3,8}))|[(\[]([a-z]{3,8}) priority",
    re.I,
)
# What people add to a line as the plan changes is no part of its title, and so of its id.
_ASIDE = re.compile(
    r" ?[(\[](?:priority: ?\w{1,8}|P[0-4]|done|completed?|no dependencies|after \w{0,9} ?[\d.]{1,9}"
    r"|(?:depends on|blocked by|deps:)[^()\[\]]{1,200})[)\]]",
    re.I,
)
_CODE_OR_COMMENT = re.compile(r"(`[^`]*+`?)|<!--(?>(?:[^-]++|-(?!->))*)(?:-->)?")
_LINK = re.compile(r"\[([^\[\]]{1,200})\]\([^()\s]{1,500}\)")
_BOLD = re.compile(r"(?<![\w/*`])(\*\*|__(?=\S{1,40} ))(?=[^\s/*])(.{1,300}?)\1(?![/*])")
_ASPECT = re.compile(
    r"(?:(?:acceptance|success|exit|completion) criteria|criteria|definition of done|done when"
    r"|tests?|testing|implementation|verification|validation|(?:sub ?|implementation )?tasks"
    r"|(?:implementation )?steps|checklist|to ?dos?|deliverables|files|requirements)(?: for .*)?"
)
_PRIORITY_WORDS = {
    **dict.fromkeys(["critical", "urgent", "highest", "blocker"], 0),
    "high": 1,
    "medium": 2,
    "normal": 2,
    "low": 3,
    "lowest": 4,
    "backlog": 4,
}


@dataclass(frozen=True, slots=True)
class Label:
    """An id that a plan gives, such as `T001`, `Phase 2` or `1.1`."""

    word: str
    number: str
    id: str
    is_certain: bool
    """False if it may be just the first words of the title."""


@dataclass(frozen=True, slots=True)
class Caption:
    """The first line of a heading or box, taken apart."""

    title: str = ""
    label: Label | None = None
    priority: int | None = None
    is_parallel: bool = False
    story: str = ""
    """The number of the user story that it belongs to."""
    is_struck_out: bool = False

    @property
    def is_aspect(self) -> bool:
        """Whether it names a side of some task, as "Tests" does, and not a task."""
        is_labelled = self.label is not None and bool(self.label.word)
        return not is_labelled and _ASPECT.fullmatch(" ".join(words_of(self.title))) is not None


def caption_of(line: str, *, is_heading: bool) -> Caption:
    text = " ".join(without_comments(line[: 4 * LONGEST_TITLE]).split())
    text = _LINK.sub(r"\1", _BOLD.sub(r"\2", text))
    priority = priority_in(text)
    markers = _MARKER.findall(text)
    stories = [story for _, story, _ in markers if story]
    if is_heading and not stories:
        stories = _STORY.findall(text)
    is_struck_out = text.startswith("~~")
    text = _ASIDE.sub("", _MARKER.sub("", text)).strip()
    label, title = _split_label(text, is_heading)
    is_struck_out = (is_struck_out or title.startswith("~~")) and _is_all_struck_out(text)
    return Caption(
        title=title_of((title or text).replace("~~", "") if is_struck_out else title or text),
        label=label,
        priority=priority,
        is_parallel=any(bracket or word for bracket, _, word in markers),
        story=stories[0] if stories else "",
        is_struck_out=is_struck_out,
    )


def without_comments(line: str) -> str:
    return _CODE_OR_COMMENT.sub(r"\1", line) if "<!--" in line else line


def _is_all_struck_out(text: str) -> bool:
    """Whether what follows the struck text is at most a remark, and not a replacement."""
    return text.count("~~") == 2 and not text.rpartition("~~")[2].lstrip()[:1].isalnum()


def _split_label(text: str, is_heading: bool) -> tuple[Label | None, str]:
    decoration = _DECORATION.match(text)
    start = decoration.end() if decoration else 0
    for pattern in [*_IDS, *_LIKELY_IDS, *([_LIKELY_NUMBER, _LIKELY_KIND] if is_heading else [])]:
        if found := pattern.match(text, start):
            word, number = found["word"], found["number"].lower()
            if not number.isascii():
                continue
            name = "-".join(words_of(word))
            is_joined = found.end("word") == found.start("number") and not word.endswith("-")
            prefix = name if name.isascii() else "part"
            own_id = prefix + number if is_joined or not word else f"{prefix}-{number}"
            rest = text[found.end() :].lstrip(" :\u2013\u2014").removeprefix("- ")
            is_certain = pattern in _IDS
            return Label(name, number, own_id, is_certain), rest if is_certain else text
    return None, text


def priority_in(text: str) -> int | None:
    """Return the priority that `text` states, as in `(Priority: P1)` or `[high priority]`."""
    found = _PRIORITY.search(text)
    return priority_named(found[found.lastindex or 0]) if found else None


def priority_named(name: str) -> int | None:
    """Return the priority for a name such as `P1`, `3` or `high`."""
    name = name.strip().lower()
    digit = name.removeprefix("p")
    return int(digit) if digit in {"0", "1", "2", "3", "4"} else _PRIORITY_WORDS.get(name)
