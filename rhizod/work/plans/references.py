"""Finding the dependencies that a Markdown plan states in words, as in `(depends on T012)`."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans import graph
from rhizod.work.plans.markers import KINDS, NUMBER, without_comments
from rhizod.work.plans.outline import Node
from rhizod.work.plans.plan import MOST_DEPENDENCIES, Notes, check_size, listed
from rhizod.work.plans.titles import quoted, slug_of, words_of

MOST_PHRASES_IN_A_LINE = 8
LONGEST_LIST_OF_TITLES = 2000

_PHRASE = re.compile(
    r"(?<![^\W\u3000-\u9fff])(?<!not )(?<!longer )(?<!no )(?<!othing )(?<![不无被])(?:"
    r"(?P<firm>depends[ _-]?(?:up)?on|dependent on|blocked[ _-]?by|starts? after"
    r"|depends(?= ?:)|depende de"
    r"|dépend de|abhängig von|hängt ab von|зависит от|(?:依赖于?|依存)(?![:\uff1a]))"
    r"|(?P<none>\(no dep(?:endencie)?s\))|dependenc(?:y|ies)|deps?"
    r"|prerequisites?|requires|needs|after|waits for|依赖|依存"
    r")(?![a-z])(?P<colon> ?[:\uff1a])?",
    re.I,
)
_WORD = r"(?:(?P<word>user stor(?:y|ies)|[^\W\d_]{1,12})[ -]?)?(?P<hash>#)?"
_REFERENCE = re.compile(
    rf"\[?{_WORD}(?P<number>{NUMBER}|(?<= )(?-i:[A-Z]\d?|[IVX]{{2,4}})\b)(?![a-z0-9%])\]?"
    rf"(?: ?(?:[\u2013\u2014~-]|\.\.\.?|to|through|thru) ?(?:(?P=word)[ -]?)?(?P<last>{NUMBER}))?",
    re.I,
)
_SEPARATOR = re.compile(
    r"(?: ?\([^()]{0,200}\))?(?: ?(?:[,;&+/\u3001\uff0c和]|\b(?:and|und|et|y|и)\b)){0,2} ?", re.I
)
_TO_NEXT = re.compile(r"[^,;.()]{1,80}?(?:,(?: and)?| and) ")
_AND_MORE = re.compile(r"(?: \([^()]{0,200}\))?,? (?:and|[&+]) ")
_FILLER = re.compile(r" ?(?:(?:both|the|completion of|completing|all of) ){0,3}", re.I)
_ASIDE_OR_END = re.compile(r"\([^()]{0,200}\)|(?P<end>[)\]|\uff09]|\. )")
_NAME_SEPARATOR = re.compile(r"[,;\u3001\uff0c]")
_LINE_START = re.compile(r"(?:[-+>] |\d{1,6}[.)] )?\W{0,4}(?:this(?: \w{1,12})? )?", re.I)
_NOTHING = re.compile(r"(?:none|nothing|n/a|no dep\w{0,9}|无|なし|нет)\b|[\u2013\u2014-]$", re.I)
_KIND = re.compile(KINDS)
_LEADING_ZEROS = re.compile(r"(?<!\d)0{1,6}(?=\d)")
_EMPHASIS = re.compile(r"[*`]|(?<!\w)_|_(?!\w)")

_ANY_ITEM = ("", "task", "t", "step", "list")
_SPELLINGS = {"user-story": "us", "user-stories": "us", "story": "us", "stories": "us", "item": ""}

Key = tuple[str, str]


@dataclass
class StatedDependencies:
    """The dependencies that a plan states."""

    needs: dict[Node, list[Node]] = field(default_factory=lambda: defaultdict(list))
    complete: set[Node] = field(default_factory=set)
    """The nodes whose `needs` take the place of the plan's order."""


@dataclass(frozen=True)
class _Phrase:
    """Words such as "depends on" or "after" in a line, and the `rest` of that line."""

    line: int
    rest: str
    is_firm: bool
    """Whether the words can mean only a dependency, which "after" and "requires" cannot."""
    has_colon: bool
    is_set_off: bool
    """Whether they begin their line, or a bracket."""


def stated_in(root: Node, notes: Notes) -> StatedDependencies:
    return _Reader(root, notes).read()


def _key(word: str, number: str) -> Key:
    word = "-".join(words_of(word))
    if _KIND.fullmatch(word.removesuffix("s")) or word == "items":
        word = word.removesuffix("s")
    return _SPELLINGS.get(word, word), _LEADING_ZEROS.sub("", number.lower())


class _Reader:
    """Reads the statements of one plan, and finds the nodes that they name."""

    def __init__(self, root: Node, notes: Notes) -> None:
        self.nodes, self.notes, self.stated = list(root.walk()), notes, StatedDependencies()
        self._around_all = set(root.around_all())  # what these depend on is outside the plan
        self._count, self._is_indexed = 0, False
        self._in_scope: dict[tuple[Node, Key], list[Node]] = {}
        self._by_word: dict[str, list[Node]] = defaultdict(list)

    def read(self) -> StatedDependencies:
        for node in self.nodes:
            for line, text in _statements(node):
                if not self._is_indexed:
                    self._index()
                self._read_line(node, line, text)
        return self.stated

    def _index(self) -> None:
        self._is_indexed = True
        for node in self.nodes:
            caption = node.caption
            if node.parent is None or node.kind == "group":
                continue
            keys = {("title", " ".join(words_of(caption.title.partition(" (")[0])))}
            keys.add(("title", " ".join(words_of(caption.title))))
            if caption.label:
                keys.add(key := _key(caption.label.word, caption.label.number))
                if node.has_work:
                    self._by_word[key[0]].append(node)
            elif (code := _REFERENCE.match(caption.title)) and code["word"]:  # as in "A1 Schema"
                keys.add(_key(code["word"], code["number"]))
            if node.list_number:
                keys.add(_key("list", node.list_number))
                self._by_word["list"].append(node)
            if caption.story and node.word == "phase":
                keys.add(_key("us", caption.story))
            for scope in node.lineage():
                for key in keys:
                    found = self._in_scope.setdefault((scope, key), [])
                    if node.has_work:
                        found.append(node)

    def _read_line(self, node: Node, line: int, text: str) -> None:
        lead = _LINE_START.match(text)
        start = lead.end() if lead else 0
        for found in islice(_PHRASE.finditer(text), MOST_PHRASES_IN_A_LINE):
            before = text[start : found.start()].rstrip()
            phrase = _Phrase(
                line=line,
                rest=text[found.end() :].strip(),
                is_firm=bool(found["firm"]),
                has_colon=bool(found["colon"]),
                is_set_off=not before or before.endswith(("(", "[", "\uff08")),
            )
            is_aside = text[: found.start()].endswith(("(", "[", "\uff08"))
            if not (phrase.is_firm or phrase.has_colon or is_aside or found["none"]):
                continue
            is_none = _NOTHING.match(phrase.rest) and (phrase.is_firm or "dep" in found[0].lower())
            if line != node.line and (subject := self._subject(node, line, before)):
                self._read_remark(subject, phrase)
            elif not node.has_work or node in self._around_all:
                continue
            elif node.kind != "box" and line != node.line and before and not phrase.has_colon:
                self._read_remark(node, phrase)
            elif is_none or found["none"]:
                self.stated.complete.add(node)
            else:
                self._read_statement(node, phrase)

    def _subject(self, node: Node, line: int, text: str) -> Node | None:
        """Return the task that a sentence is about, if it begins as "US2" or "Polish (Phase 7)"."""
        for start in (0, text.find("(") + 1):
            reference = _REFERENCE.match(text, start)
            if reference and reference["word"] and (found := self._find(node, reference, line)):
                return found[0]
        return None

    def _read_remark(self, node: Node, phrase: _Phrase) -> None:
        """Add the earlier tasks that a sentence about `node` names. The order still holds."""
        for reference in _references(phrase.rest):
            if reference["word"]:
                found = self._find(node, reference, phrase.line) or []
                self._add(node, [other for other in found if other.end <= node.start])

    def _read_statement(self, node: Node, phrase: _Phrase) -> None:
        """Add what `node` says that it depends on. If all is understood, it replaces the order."""
        word, has_targets, is_understood, end = "", False, True, 0
        for reference in _references(phrase.rest):
            word, end = reference["word"] or word, reference.end()
            found = self._find(node, reference, phrase.line, word)
            family = _key(word, "")[0]
            is_id = family in self._by_word or (phrase.is_firm and family in _ANY_ITEM)
            if found is None and is_id and not reference["hash"]:
                raise self._unknown(reference[0].strip("[]"), phrase.line)
            self._add(node, found or [])
            has_targets, is_understood = has_targets or bool(found), is_understood and bool(found)
        is_marked = phrase.has_colon or phrase.is_set_off
        if has_targets:
            is_understood = is_understood and not _AND_MORE.match(phrase.rest, end)
        elif is_marked:
            is_understood = self._add_by_title(node, phrase)
        else:
            return
        if is_understood:
            self.stated.complete.add(node)
        elif phrase.is_firm or has_targets or (node.kind == "box" and phrase.is_set_off):
            sentence = "Dependencies that name no task of the plan were not used: {}."
            self.notes.add(sentence, f"line {phrase.line}")

    def _add_by_title(self, node: Node, phrase: _Phrase) -> bool:
        """Add the nodes whose titles the phrase lists, and return whether it lists nothing else."""
        text = phrase.rest[:LONGEST_LIST_OF_TITLES]
        end = next((each.start() for each in _ASIDE_OR_END.finditer(text) if each["end"]), None)

        def titled(name: str) -> list[Node] | None:
            return self._nearest(node, ("title", " ".join(words_of(name))), name, phrase.line)

        names = [text[:end]]
        for split in (_NAME_SEPARATOR.split, lambda name: name.split(" and ")):
            names = [part for name in names for part in ([name] if titled(name) else split(name))]
        found = {name.strip(): titled(name) for name in names if words_of(name)}
        for name, nodes in found.items():
            # Several words may be prose, unless titles are all that this plan can refer to.
            is_title = " " not in name or not self._by_word
            is_name = (phrase.has_colon and phrase.is_set_off and is_title) or name[0] in "\"'“"
            if nodes is None and phrase.is_firm and is_name:
                raise self._unknown(name, phrase.line)
            self._add(node, [other for other in nodes or [] if other is not node])
        return bool(found) and all(found.values())

    def _find(
        self, node: Node, reference: re.Match[str], line: int, word: str = ""
    ) -> list[Node] | None:
        """Return the nodes that one id or range names, or None if the plan has no such id."""
        word, number = _key(reference["word"] or word, reference["number"])
        others = [*_ANY_ITEM, "phase"] if not word else _ANY_ITEM if word in _ANY_ITEM else [""]
        if word not in {*_ANY_ITEM, "phase", "section"} or (word and word in self._by_word):
            others = []
        for each in (word, *others):
            first = self._nearest(node, (each, number), reference[0], line)
            if first and reference["last"]:
                key = each, _key("", reference["last"])[1]
                last = self._nearest(first[0], key, reference[0], line)
                return self._between(each, first[0], last[0]) if last else None
            if first is not None:
                return first
        return None

    def _nearest(self, node: Node, key: Key, name: str, line: int) -> list[Node] | None:
        """Look for `key` in ever wider sections. The list is empty if it names no work."""
        found = None
        for scope in node.lineage():
            found = self._in_scope.get((scope, key))
            if found and len(found) > 1 and key[0] != "us":
                if found[-1].start < found[0].end:  # a section, and a box in it that repeats it
                    return found[:1]
                lines = listed(str(each.line) for each in found)
                message = f"Line {line}: {quoted(name)} could mean any of the lines {lines}."
                raise Invalid("bad_plan", message, "Give each an id of its own, and use that.")
            if found:
                break
        return found

    def _between(self, word: str, first: Node, last: Node) -> list[Node]:
        nodes = self._by_word[word]
        low = bisect_left(nodes, first.start, key=lambda node: node.start)
        high = bisect_right(nodes, last.start, key=lambda node: node.start)
        return [first, *(each for each in nodes[low:high] if each.kind == first.kind), last]

    def _add(self, node: Node, targets: list[Node]) -> None:
        self._count += len(targets)
        check_size(self._count, MOST_DEPENDENCIES, "dependencies")
        if targets:
            node.id = node.id or slug_of(node.caption.title)  # for the message about a cycle
            self.stated.needs[node] += targets

    def _unknown(self, name: str, line: int) -> Invalid:
        return graph.unknown_dependency(name, line, (node.id for node in self.nodes if node.id))


def _statements(node: Node) -> Iterator[tuple[int, str]]:
    """Yield each line of `node` that may state a dependency, with the lines that continue it."""
    prose = list(node.prose)
    for child in node.children:  # a subsection "Dependencies" is read as a line with a list
        if node.word and not child.has_work and _PHRASE.fullmatch(child.caption.title):
            prose += [(child.line, f"{child.caption.title}:"), *child.prose[1:]]
    for index, (line, raw) in enumerate(prose):
        text = _EMPHASIS.sub("", without_comments(raw))
        if not _PHRASE.search(text):
            continue
        is_list = text.rstrip().endswith(":")
        for number, (other, following) in enumerate(prose[index + 1 : index + 50], line + 1):
            following = _EMPHASIS.sub("", following.strip().replace("* ", "- ", 1))
            if is_list and following.startswith("- ") and other <= number + 1:
                item = _REFERENCE.match(following, 2)
                text += f" {item[0] if item else following[2:]},"
            elif other == number and text.rstrip().endswith((",", " on", " and", " by")):
                text += f" {following}"
            else:
                break
        yield line, " ".join(text.split())


def _references(text: str) -> Iterator[re.Match[str]]:
    """Yield the ids and ranges that `text` begins with."""
    filler = _FILLER.match(text)
    position = filler.end() if filler else 0
    while reference := _REFERENCE.match(text, position):
        separator = _SEPARATOR.match(text, reference.end())
        position = separator.end() if separator else reference.end()
        is_count = (
            text[reference.end() : position] == " " and text[position : position + 1].isalpha()
        )
        if is_count and not reference["word"] and reference["number"].isdigit():
            return  # as in "depends on 3 services"
        yield reference
        # It may say why, as in "T1 for its tables, T2 for its routes".
        if not _REFERENCE.match(text, position) and (reason := _TO_NEXT.match(text, position)):
            following = _REFERENCE.match(text, reason.end())
            if following and following["word"] and following["word"] == reference["word"]:
                position = reason.end()
