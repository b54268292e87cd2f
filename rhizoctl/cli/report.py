"""The text of `report`: what it says, and in what order. `document` lays it out."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile

from rhizoctl.cli import document, overview, tables
from rhizoctl.cli.colour import StyledText
from rhizoctl.cli.document import (
    COMMAND,
    Advice,
    Block,
    Column,
    Heading,
    Paragraph,
    Quotation,
    Table,
)
from rhizoctl.cli.overview import Fields
from rhizoctl.common.text import one_line

LINES_QUOTED = 3
LONGEST_QUOTED_LINE = 220
LONGEST_RESULT = 220
"""Characters of a result, over all its lines."""
NAMES_SHOWN = 3
UNKNOWN = "unknown"

_CLOSED = ("completed", "cancelled")
_UNDER_WAY = ("offered", "working", "in_review", "landing")
_TITLE = Column("Title", is_flexible=True)
_COST = [Column(each, is_number=True) for each in ("Time", "Tokens", "Tries")]
_SIZE = [Column("Files", is_number=True, optional_below=16), Column("Lines", is_number=True)]
_AGENT = Column("Agent", optional_below=30)
_COMMIT = Column("Commit", optional_below=40)


def for_terminal(report: Fields, width: int, height: int | None) -> StyledText:
    """Lay the report out. If its totals would scroll off the screen, it also ends with them."""
    whole = list(blocks(report))
    if height and document.for_terminal(whole, width).count("\n") + 1 >= height:
        totals = list(takewhile(lambda block: isinstance(block, Paragraph), whole[1:]))
        whole += [Heading("In short"), *totals]
    return document.for_terminal(whole, width)


def blocks(report: Fields) -> Iterator[Block]:
    tasks = {task["id"]: task for task in report["tasks"]}
    # A task may have landed on another host, whose landings this one does not know.
    here = {landing["task"] for landing in report["landed"]}
    others = [task for task in tasks.values() if task["id"] not in here]
    elsewhere = [task for task in others if task["stage"] == "completed" and task["landed"]]
    closed = [
        task
        for task in tasks.values()
        if task["stage"] == "cancelled" or (task["stage"] == "completed" and not task["landed"])
    ]
    yield Heading(f"{report['project']}, since {_start(report['since'])}", level=1)
    yield from _headline(report, len(report["landed"]) + len(elsewhere), closed)
    yield from _needs(report["needs_you"], report["more_needs"])
    yield from _landed(report["landed"], elsewhere, tasks)
    yield from _deleted_tests(report["landed"])
    yield from _flaky(report["flaky"])
    yield from _results([task for task in tasks.values() if task["result"]])
    yield from _tasks("Closed without landing", closed)
    yield from _tasks("Still open", [t for t in tasks.values() if t["stage"] not in _CLOSED])


def _start(moment: str) -> str:
    start = datetime.fromisoformat(moment).timestamp()
    return time.strftime("%a %-d %b %Y %H:%M", time.localtime(start)) if start > 1 else "the start"


def _headline(report: Fields, landed: int, closed: list[Fields]) -> Iterator[Block]:
    ended, board = Counter(task["stage"] for task in closed), Counter[str](report["stages"])
    sizes = [each["size"] for each in report["landed"] if each["size"]]
    lines = f" (+{sum(e['added'] for e in sizes):,} -{sum(e['removed'] for e in sizes):,} lines)"
    done = _counts(
        (landed, f"landed{lines if sizes else ''}"),
        (ended["completed"], "completed without landing"),
        (ended["cancelled"], "cancelled"),
    )
    if done:
        yield Paragraph(f"{done}.", "green")
    elif report["totals"]["attempts"]:
        yield Paragraph("Nothing landed or was completed in this period.")
    else:
        yield Paragraph("Nothing landed, and no task was worked on in this period.")

    needs = len(report["needs_you"]) + report["more_needs"]
    deletions = sum(bool(each["deleted_tests"]) for each in sizes)
    flaky = len(_by_run(report["flaky"]))
    sentences = [
        f"{_plural(needs, 'thing needs', 'things need')} you." if needs else "Nothing needs you.",
        deletions and f"{_plural(deletions, 'landing')} deleted tests.",
        flaky and f"{_plural(flaky, 'run was', 'runs were')} flaky.",
    ]
    tone = "yellow" if needs or deletions or flaky else ""
    yield Paragraph(" ".join(each for each in sentences if each), tone)

    under_way = sum(board[stage] for stage in _UNDER_WAY)
    waiting = ((board[stage], stage) for stage in ("stalled", "ready", "blocked"))
    if still_open := _counts((under_way, "under way"), *waiting):
        yield Paragraph(f"Open tasks: {still_open}.")
    if report["totals"]["attempts"]:
        yield Paragraph(_total_cost(report["totals"]))


def _total_cost(totals: Fields) -> str:
    work = f"{_time(totals['seconds'])} of work in {_plural(totals['attempts'], 'attempt')}"
    silent = _some(totals["uncounted"])
    if _lacks_tokens(totals):
        return f"{work}. Tokens are {UNKNOWN}: no count came from {silent or 'any harness'}."
    if not silent:
        return f"{work}, and {_short(totals['tokens'])} tokens."
    tokens = f"at least {_short(totals['tokens'])} tokens"
    return f"{work}, and {tokens}. That is a lower bound: no count came from {silent}."


def _needs(needs: list[Fields], more: int) -> Iterator[Block]:
    if needs:
        yield Heading(f"Needs you ({len(needs) + more})")
    for need in needs:
        who = " with ".join(filter(None, [need["task"], need["agent"]]))
        facts = [f"{need['kind']}, {overview.age(need['since'])} ago"]
        if need["behind"]:
            facts.append(f"{_plural(need['behind'], 'task waits', 'tasks wait')} behind it")
        yield Paragraph(": ".join(filter(None, [who, "; ".join(facts)])), "yellow")
        lines = _lines_of(need["text"])
        # The last line of a long text often says what to do.
        advice = [line for line in lines[LINES_QUOTED:][-1:] if COMMAND.search(line)]
        shown = [_abridged(line) for line in [*lines[:LINES_QUOTED], *advice]]
        has_more = len(lines) > len(shown)
        yield Quotation([*shown[:-1], f"{shown[-1]} …"] if has_more and not advice else shown)
        # The person must see exactly what they allow.
        if need["kind"] == "permission" and shown != need["text"].strip().split("\n"):
            yield Advice("Read all of it in `rhizoctl now` before you answer.")
        elif need["answerable"]:
            yield Advice(f"`{overview.how_to_answer(need)}`")
        elif need["kind"] in ("permission", "question"):
            yield Advice("Answer it in the agent's window.")
    if more:
        yield Paragraph(f"`rhizoctl now` lists the other {more}.", "dim")


def _abridged(line: str) -> str:
    """Cut the middle out of a long line, whose end may say what to do."""
    half = LONGEST_QUOTED_LINE // 2
    return line if len(line) <= LONGEST_QUOTED_LINE else f"{line[:half]} … {line[-half:]}"


def _landed(
    landings: list[Fields], elsewhere: list[Fields], tasks: dict[str, Fields]
) -> Iterator[Block]:
    last_of = {landing["task"]: landing for landing in landings}
    rows = []
    for landing in landings:
        task, size = tasks.get(landing["task"]), landing["size"]
        title = (task and task["title"]) or landing["subject"]
        rows.append(
            [
                _name(landing),
                f"(reverted) {title}" if landing["reverted_by"] else title,
                landing["agent"],
                landing["commit"][:8],
                str(size["files"]) if size else "",
                f"+{_short(size['added'])} -{_short(size['removed'])}" if size else "",
                *_cost(task if task and last_of[task["id"]] is landing else None),
            ]
        )
    rows += (
        [task["id"], task["title"], _holder(task), task["commit"][:8], "", "", *_cost(task)]
        for task in elsewhere
    )
    if rows:
        yield Heading(f"Landed ({len(rows)})")
        yield Table([Column("Task"), _TITLE, _AGENT, _COMMIT, *_SIZE, *_COST], rows)


def _deleted_tests(landings: list[Fields]) -> Iterator[Block]:
    measured = (each for each in landings if each["size"])
    found = [e for e in measured if e["size"]["deleted_tests"] or e["size"]["is_partly_searched"]]
    if found:
        yield Heading("Deleted tests")
    for landing in found:
        deleted = landing["size"]["deleted_tests"] or {"files": 0, "cases": 0, "names": []}
        counts = ((deleted["files"], "test file"), (deleted["cases"], "test"))
        facts = " and ".join(_plural(count, noun) for count, noun in counts if count)
        if landing["size"]["is_partly_searched"]:
            facts = f"{facts or 'none found'}, but it was too large to search in full"
        what = "The revert " if landing["reverts"] else ""
        yield Paragraph(f"{what}{_name(landing)}: {facts}.", "yellow")
        if names := deleted["names"][:NAMES_SHOWN]:
            more = deleted["files"] + deleted["cases"] - len(names)
            yield Quotation([*names, *([f"and {more} more"] if more else [])])
        yield Advice(f"`rhizoctl land diff {landing['id']}`")


def _flaky(flaky: list[Fields]) -> Iterator[Block]:
    if flaky:
        yield Heading("Flaky runs")
    for run, landings in _by_run(flaky).items():
        names = _some([each["task"] or each["landing"] for each in landings])
        yield Paragraph(f"{names}: failed the gate, then passed it unchanged.", "yellow")
        yield Advice(f"`rhizoctl land log {run}`")


def _by_run(flaky: list[Fields]) -> dict[str, list[Fields]]:
    """Group the flaky landings by the run that failed, which a whole batch shares."""
    groups = defaultdict(list)
    for each in flaky:
        groups[each["run"] or each["landing"]].append(each)
    return groups


def _results(tasks: list[Fields]) -> Iterator[Block]:
    if tasks:
        yield Heading(f"Results ({len(tasks)})")
    for task in tasks:
        lines, shown, room = _lines_of(task["result"]), [], LONGEST_RESULT
        for line in lines[:LINES_QUOTED]:
            if room > 1:
                shown.append(tables.shorten(line, room))
                room -= len(line)
        yield Paragraph(": ".join(filter(None, [task["id"], task["title"]])), "green")
        yield Quotation(shown)
        if shown != lines or task["result_length"] > len(task["result"]):
            yield Advice(f"The rest: `rhizoctl task get {task['id']} --result`")


def _tasks(heading: str, tasks: list[Fields]) -> Iterator[Block]:
    rows = [
        [task["id"], task["title"], task["stage"].replace("_", " "), _holder(task), *_cost(task)]
        for task in tasks
    ]
    if rows:
        yield Heading(f"{heading} ({len(rows)})")
        agent = Column("Agent", optional_below=20)
        yield Table([Column("Task"), _TITLE, Column("Stage"), agent, *_COST], rows)


def _cost(task: Fields | None) -> list[str]:
    if not (task and task["attempts"]):
        return ["", "", ""]
    bound = "≥" if task["uncounted"] else ""
    tokens = UNKNOWN if _lacks_tokens(task) else f"{bound}{_short(task['tokens'])}"
    return [_time(task["seconds"]), tokens, str(task["attempts"])]


def _lacks_tokens(cost: Fields) -> bool:
    """Whether nothing is known of the tokens. A lower bound of zero says nothing."""
    return cost["tokens"] is None or bool(cost["uncounted"] and not cost["tokens"])


def _name(landing: Fields) -> str:
    return str(landing["task"] or landing["commit"][:8])


def _holder(task: Fields) -> str:
    return "".join(task["agents"][-1:])


def _lines_of(text: str) -> list[str]:
    return [line for line in map(one_line, text.split("\n")) if line]


def _counts(*counts: tuple[int, str]) -> str:
    return ", ".join(f"{count:,} {words}" for count, words in counts if count)


def _plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def _some(names: list[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _time(seconds: float) -> str:
    hours, minutes = divmod(int(seconds // 60), 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m" if minutes else f"{int(seconds)}s"


def _short(count: int) -> str:
    """Write a count briefly. It is rounded down, so that a lower bound stays true."""
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            whole, tenths = divmod(count * 10 // size, 10)
            return f"{whole}.{tenths}{unit}" if whole < 10 else f"{whole}{unit}"
    return str(count)
