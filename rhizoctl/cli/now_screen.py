"""The text of `now`. On a terminal it gives up detail until it fits on one screen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rhizoctl.cli import overview, tables
from rhizoctl.cli.colour import Span
from rhizoctl.cli.overview import Fields
from rhizoctl.common.text import one_line

Line = list[Span]

HEADINGS = ("AGENT", "STATE", "BRANCH", "TASK", "FOR", "TOKENS", "ACTIVITY")
PARTS = ("needs_you", "agents", "merge_queues", "landed", "failed")
LONGEST_ACTIVITY = 100
WIDTH_IN_A_PIPE = 200
"""Where a line of an item's text is broken in a pipe, so that one endless line is cut too."""
FEW_LINES = 3
"""With fewer lines than this for an item, the screen is short of room."""
SEE_ALL = "`rhizoctl now --all`"


@dataclass(frozen=True)
class DetailLevel:
    """How much is shown of each part. None is all of it."""

    lines: int | None = None
    """Of each item's text. With 0, an item and the start of its text share one line."""
    needs: int | None = None
    agents: int | None = None
    landings: int | None = None
    failures: int | None = None
    is_spaced: bool = True


EVERYTHING = DetailLevel()
USUAL = DetailLevel(lines=6)


def _ever_briefer(seen: Fields, height: int) -> Iterator[DetailLevel]:
    """Yield less and less detail. What needs the person goes last."""
    yield (detail := USUAL)
    yield (detail := replace(detail, lines=3))
    yield (detail := replace(detail, landings=5, failures=3))
    yield (detail := replace(detail, is_spaced=False))
    yield (detail := replace(detail, lines=2, landings=3, failures=1))
    yield (detail := replace(detail, lines=1))
    yield (detail := replace(detail, lines=0))
    yield (detail := replace(detail, landings=2))
    for most in range(min(max(len(seen["needs_you"]), len(seen["agents"])), height), 7, -1):
        yield (detail := replace(detail, needs=most, agents=most))
    yield (detail := replace(detail, landings=1))
    for most in range(7, 4, -1):
        yield (detail := replace(detail, needs=most))
    for most in range(7, 0, -1):
        yield replace(detail, agents=most, needs=min(most + 2, 5))


def fitted(seen: Fields, width: int, height: int) -> list[Line]:
    """Return the most detailed screen that leaves a line for the prompt, or else the briefest."""
    for detail in _ever_briefer(seen, height):
        if len(lines := Screen(seen, width, detail).lines()) < height:
            break
    return lines


class Screen:
    """A result of `overview.now`, at one level of detail. `width` is None in a pipe."""

    def __init__(self, seen: Fields, width: int | None, detail: DetailLevel) -> None:
        self._seen, self._width, self._detail = seen, width, detail
        self._room = None if detail is EVERYTHING else width
        self._is_mixed = len({each["project"] for part in PARTS for each in seen[part]}) > 1

    def lines(self) -> list[Line]:
        parts = (self._needs, self._landed, self._failed, self._work, self._agents)
        gap: list[Line] = [[]] if self._detail.is_spaced else []
        lines = [line for part in parts if (own := list(part())) for line in (*gap, *own)]
        return [tables.clip(line, self._room) for line in lines[len(gap) :]]

    def _name(self, each: Fields) -> str:
        """Return `project/agent`, or the agent alone if its project is clear, or the project."""
        parts = [each["project"] if self._is_mixed or not each["agent"] else None, each["agent"]]
        return "/".join(filter(None, parts))

    def _needs(self) -> Iterator[Line]:
        if not (needs := overview.by_urgency(self._seen["needs_you"])):
            yield ["Nothing needs you."]
            return
        heading, shown = (f"Needs you ({len(needs)})", "bold"), needs[: self._detail.needs]
        if self._detail.lines == 0:
            yield [heading, (f"  `rhizoctl answer ID`; {SEE_ALL} shows each whole", "dim")]
            yield from self._brief_items(shown)
        else:
            yield [heading]
            yield from (line for need in shown for line in self._item(need))
        if kinds := Counter(need["kind"] for need in needs[len(shown) :]):
            yield [_and_more(kinds)]

    def _item(self, need: Fields) -> list[Line]:
        most, how = self._detail.lines, overview.how_to_answer(need)
        if need["kind"] != "permission":
            width = self._width or (most and WIDTH_IN_A_PIPE)
            lines = overview.quoted(need["text"], width, is_prose=True)
            if most and len(lines) > most:
                lines = _cut(lines, most, keeps_end=need["kind"] == "broken")
        else:  # the person must see all that they approve, so one that is cut has no id
            lines = overview.quoted(need["text"], self._width)
            if most and most < FEW_LINES and len(lines) > most:
                lines, how = _cut(lines, most, keeps_end=False), f"cut: see {SEE_ALL}"
        about = f"  {need['kind']}, {overview.age(need['since'])} ago  "
        heading: Line = [(self._name(need), "yellow"), about]
        if self._width and tables.width_of(self._name(need) + about + how) > self._width:
            return [heading, *lines, [(f"  {how}", "dim")]]
        return [[*heading, (how, "dim")], *lines]

    def _brief_items(self, needs: list[Fields]) -> Iterator[Line]:
        names = [tables.shorten(self._name(need), tables.NARROWEST_PROSE) for need in needs]
        name_width, kind_width = max(map(len, names)), max(len(need["kind"]) for need in needs)
        for name, need in zip(names, needs, strict=True):
            about = f" {need['kind']:{kind_width}} {overview.age(need['since']):>3}"
            item_id = "" if need["kind"] == "permission" else need["id"]
            who = (f" {name:{name_width}}", "yellow")
            yield [(f"{item_id:8}", "dim"), who, about, (" │ ", "dim"), one_line(need["text"])]

    def _landed(self) -> Iterator[Line]:
        if not (landed := self._seen["landed"]):
            return
        count, shown = (
            sum(self._seen["landed_in_last_day"].values()),
            landed[: self._detail.landings],
        )
        more = "; `rhizoctl report` has them all" if count > len(shown) else ""
        yield [("Landed", "bold"), f"  {count or 'none'} in the last day", (more, "dim")]
        for each in shown:
            flaky = ("(flaky) " if each["flaky"] else "", "yellow")
            yield [(each["commit"][:8], "green"), self._by(each), flaky, overview.title(each)]

    def _failed(self) -> Iterator[Line]:
        failed = self._seen["failed"]
        shown = failed[: self._detail.failures]
        if self._detail.is_spaced and failed:
            yield [("Did not land", "bold")]
            for each in shown:
                yield [(each["id"], "red"), self._by(each), overview.title(each)]
                yield [(f"  {each['state']}: {one_line(each['cause'])}", "dim")]
        elif failed:
            names = ", ".join(dict.fromkeys(each["task"] or each["id"] for each in failed))
            cause = f": {one_line(failed[0]['cause'])}" if len(failed) == 1 else ""
            yield [("Did not land", "bold"), "  ", (names, "red"), (cause, "dim")]

    def _by(self, landing: Fields) -> str:
        return f"  {self._name(landing)}, {overview.age(landing['at'])} ago  "

    def _work(self) -> Iterator[Line]:
        if stages := self._seen["stages"]:
            room = self._room and self._room - len("Tasks  ")
            yield [("Tasks", "bold"), f"  {overview.stage_counts(stages, room)}"]
        for queue in self._seen["merge_queues"]:
            place = f"{queue['project']}/{queue['branch']}" if self._is_mixed else queue["branch"]
            yield [("Merge queue", "bold"), f"  {place}: {overview.queue_state(queue)}"]
            checked = [each for each in queue["waiting"] if each["status"] == "checking"]
            if self._detail.is_spaced:
                for each in checked:
                    yield [(each["id"], "cyan"), f"  {each['agent']}  ", overview.title(each)]
            elif checked:
                names = ", ".join(each["task"] or each["id"] for each in checked)
                yield ["  checking ", (names, "cyan")]

    def _agents(self) -> Iterator[Line]:
        if not (agents := self._seen["agents"]):
            yield ["No agents are running."]
            if not (self._seen["stages"] or any(self._seen[part] for part in PARTS)):
                yield [("To begin, run `rhizoctl init` in your repository.", "dim")]
            return
        most = self._detail.agents
        if most and len(agents) > most + 1:
            agents = sorted(
                agents, key=lambda each: (not each["task"], each["condition"] == "offline")
            )
        else:
            most = len(agents)
        rows = [self._row(agent) for agent in agents[:most]]
        if self._width:
            cut, drop = ("BRANCH", "TASK", "ACTIVITY"), ["BRANCH"]
            yield from tables.one_line_each(HEADINGS, rows, self._width, cut=cut, drop=drop)
        else:
            table = tables.lay_out(HEADINGS, [[cell or "-" for cell in row] for row in rows], None)
            for line in table.split("\n"):
                yield [line]
        if conditions := Counter(agent["condition"] for agent in agents[most:]):
            yield [_and_more(conditions)]

    def _row(self, agent: Fields) -> list[str]:
        unread = f"{agent['unread']} unread" if agent["unread"] else ""
        return [
            self._name(agent),
            agent["condition"],
            one_line(agent["branch"]),
            agent["task"] or "",
            overview.time_at_task(agent),
            "" if agent["tokens"] is None else overview.rounded(agent["tokens"]),
            tables.shorten(overview.doing(agent), LONGEST_ACTIVITY) or unread,
        ]


def _cut(lines: list[Line], most: int, *, keeps_end: bool) -> list[Line]:
    """Return `most` of an item's lines, with a mark where the others were.

    What is broken may end in a command's output, whose last lines are its summary: `keeps_end`.
    """
    if most < FEW_LINES:
        *whole, (bar, last) = lines[:most]
        return [*whole, [bar, last, ("…", "dim")]]
    end = most // 2 if keeps_end else 0
    mark: Line = [(f"  {len(lines) - most + 1} more lines: see {SEE_ALL}.", "dim")]
    return [*lines[: most - 1 - end], mark, *lines[len(lines) - end :]]


def _and_more(counts: Counter[str]) -> Span:
    each = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    return f"and {counts.total()} more: {each}", "dim"
