"""The dashboard's panels. Each is a table of one part of the project's snapshot."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

from rich.text import Text
from textual.binding import Binding
from textual.widgets import DataTable

from rhizoctl.cli import overview, task_table
from rhizoctl.cli.colour import Span, tone_of
from rhizoctl.cli.tables import is_cramped, shrink
from rhizoctl.common.text import duration, one_line, printable
from rhizoctl.top.source import Fields, Snapshot, sent_at

Row = tuple[str, Fields, list[Span]]
"""A table row: its unique key, the data that it shows, and its cells."""

MIN_COLUMN_WIDTH = 6


def literal(*spans: Span) -> Text:
    """Join spans into a `Text`. Use this for any data: Textual reads a plain string as markup."""
    pairs = ((each, "") if isinstance(each, str) else each for each in spans)
    return Text.assemble(*((printable(text), tone) for text, tone in pairs))


def state_span(state: str) -> Span:
    """Return a state's name as a span in that state's colour."""
    return state, tone_of(state)


def _count(number: int, tone: str = "") -> Span:
    return (str(number), tone) if number else ("0", "dim")


class Panel(DataTable[Text]):
    """A table whose columns fit its width, and whose cursor stays on its row as the rows change.

    The dashboard hides a panel that has no rows.
    """

    BINDINGS = [Binding("enter", "select_cursor", "Open", key_display="enter")]
    heading = ""
    headings: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """The columns that are left out, in this order, if the others would get too narrow."""
    shows_headings = True
    first_rows = 0
    """How many rows it gets before the rest of the screen is shared out."""
    when_empty = ""

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cell_padding=0, cursor_foreground_priority="renderable")
        self._rows: list[Row] = []
        self._drawn: object = None

    @property
    def selected(self) -> Fields | None:
        return self._rows[self.cursor_row][1] if self._rows else None

    @property
    def length(self) -> int:
        return len(self._rows)

    def rows_of(self, snapshot: Snapshot) -> Iterable[Row]:
        raise NotImplementedError

    def show(self, snapshot: Snapshot) -> None:
        self.fill(self.rows_of(snapshot))

    def fill(self, rows: Iterable[Row]) -> None:
        followed = (
            self._rows[self.cursor_row][0] if self._rows and self.cursor_follows_row() else None
        )
        self._rows = list(rows)
        self.border_title = f"{self.heading} {len(self._rows) or ''}".strip()
        keys = [key for key, _, _ in self._rows]
        self._draw(keys.index(followed) if followed in keys else self.cursor_row)

    def cursor_follows_row(self) -> bool:
        """Whether the cursor should stay with its row, and not at its position, on a refresh."""
        return True

    def on_resize(self) -> None:
        self._draw(self.cursor_row)

    def _draw(self, cursor: int) -> None:
        width = self.content_size.width or self.screen.size.width  # it has none while hidden
        room = width - 2  # for the margin and the scroll bar
        spans = [cells for _, _, cells in self._rows]
        if (drawing := (room, spans, cursor)) == self._drawn:
            return
        self._drawn, scrolled = drawing, self.scroll_y
        headings = self.headings if spans else ("",)
        cells = [list(map(_cell, row)) for row in spans or [[(self.when_empty, "dim")]]]
        titles = [Text(heading if self.shows_headings else "") for heading in headings]
        columns = zip(headings, zip(titles, *cells, strict=True), strict=True)
        wanted = {heading: max(cell.cell_len for cell in column) for heading, column in columns}
        for heading in self.optional:
            if is_cramped(wanted.values(), room):
                wanted.pop(heading, None)
        cells = [[c for h, c in zip(headings, row, strict=True) if h in wanted] for row in cells]
        widths = list(wanted.values())
        widths = shrink(widths, [MIN_COLUMN_WIDTH] * len(widths), room - 2 * (len(widths) - 1))
        widths[-1] = max(widths[-1], room - sum(widths[:-1]) - 2 * (len(widths) - 1))

        self.clear(columns=True)
        self.show_header = self.shows_headings and bool(spans)
        for heading, width in zip(wanted, widths, strict=True):
            self.add_column(_fitted(Text(heading), width), width=width + 2)
        self.add_rows(map(_fitted, row, widths) for row in cells)
        self.scroll_y = self.scroll_target_y = scrolled
        self.move_cursor(row=min(cursor, len(cells) - 1), scroll=False)


def _cell(span: Span) -> Text:
    text, tone = (span, "") if isinstance(span, str) else span
    return Text(one_line(text[:500]) or "-", tone if text else "dim", no_wrap=True)


def _fitted(cell: Text, width: int) -> Text:
    cell.truncate(width, overflow="ellipsis")
    cell.pad_left(1)
    return cell


class Needs(Panel):
    heading = "Needs you"
    first_rows = 4
    headings = ("AGENT", "KIND", "FOR", "WHAT")
    shows_headings = False

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for need in overview.by_urgency(snapshot.now["needs_you"]):
            place = need["project"] if need["project"] != snapshot.project else None
            who = "/".join(filter(None, (place, need["agent"])))
            waited = overview.age(need["since"])
            yield need["id"], need, [who, (need["kind"], "yellow"), waited, need["text"]]


_NOT_YET_LISTED: Fields = {"status": "ACTIVE", "tags": [], "paused_with": [], "elapsed_seconds": 0}
_NOT_YET_LISTED |= dict.fromkeys(("harness", "host", "state", "activity"), "")
"""What stands in for the roster's fields while an agent is being spawned."""


class Agents(Panel):
    heading = "Agents"
    first_rows = 8
    headings = ("AGENT", "HARNESS", "HOST", "BRANCH", "STATE", "TASK", "FOR", "UNREAD", "ACTIVITY")
    optional = ("HOST", "HARNESS", "BRANCH")
    when_empty = "None yet. Start a harness, or run `rhizoctl init` and `rhizoctl spawn --team`."

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        summaries = {each["agent"]: each for each in _of_project(snapshot, "agents")}
        listed = {agent["agent"] for agent in snapshot.agents}
        starting = [
            _NOT_YET_LISTED | each
            for name, each in summaries.items()
            if each["condition"] == "starting" and name not in listed
        ]
        agents = [*snapshot.agents, *starting]
        for agent in sorted(agents, key=lambda agent: agent["status"] != "ACTIVE"):
            unknown = {"task": None, "task_since": None, "tool": None, "last": agent["activity"]}
            row: Fields = agent | summaries.get(agent["agent"], unknown)
            row["activity"] = overview.doing(row)
            about = [row[name] for name in ("agent", "harness", "host", "branch")]
            work = [state_span(row["condition"]), row["task"] or "", overview.time_at_task(row)]
            activity = overview.activity(row | {"state": "busy"} if row["task"] else row)
            yield row["agent"], row, [*about, *work, _count(row["unread"], "bold"), activity]


class Landed(Panel):
    heading = "Landed"
    first_rows = 2
    headings = ("COMMIT", "AGENT", "AGO", "WHAT")
    shows_headings = False

    def show(self, snapshot: Snapshot) -> None:
        super().show(snapshot)
        count = snapshot.now.get("landed_in_last_day", {}).get(snapshot.project)
        self.border_title = f"{self.heading}  {count or 'none'} in the last day"

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for each in _of_project(snapshot, "landed"):
            what = ("(flaky) " if each["flaky"] else "") + overview.title(each)
            commit = (each["commit"][:8], "green")
            yield each["id"], each, [commit, each["agent"], overview.age(each["at"]), what]


class Board(Panel):
    """The project's named tasks, with those first that have most need of the person."""

    heading = "Tasks"
    headings = ("TASK", "STAGE", "TITLE")
    shows_headings = False

    def show(self, snapshot: Snapshot) -> None:
        super().show(snapshot)
        counts = Counter(task["stage"] for task in snapshot.tasks)
        room = self.screen.size.width - len("─ Tasks   ─")
        self.border_title = f"{self.heading}  {overview.stage_counts(counts, room)}"

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for task in sorted(snapshot.tasks, key=task_table.urgency):
            stage = state_span(task_table.stage(task))
            yield task["id"], task, [task["id"], stage, task_table.summary(task)]


class MergeQueue(Panel):
    """The project's open landings, and its recent failures."""

    heading = "Merge queue"
    first_rows = 1
    headings = ("LANDING", "AGENT", "STATE", "FOR", "WHAT")
    optional = ("LANDING",)
    shows_headings = False

    def show(self, snapshot: Snapshot) -> None:
        super().show(snapshot)
        states = map(overview.queue_state, _of_project(snapshot, "merge_queues"))
        self.border_title = literal("  ".join([self.heading, *states]))

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for queue in _of_project(snapshot, "merge_queues"):
            for each in sorted(queue["waiting"], key=lambda each: each["status"] != "checking"):
                state, waited = state_span(each["status"]), overview.age(each["since"])
                yield (
                    each["id"],
                    each,
                    [each["id"], each["agent"], state, waited, overview.title(each)],
                )
        for each in _of_project(snapshot, "failed"):
            state, what = state_span(each["state"]), f"{overview.title(each)}: {each['cause']}"
            yield (
                each["id"],
                each,
                [each["id"], each["agent"], state, overview.age(each["at"]), what],
            )


def _of_project(snapshot: Snapshot, part: str) -> list[Fields]:
    return [each for each in snapshot.now.get(part, ()) if each["project"] == snapshot.project]


class Locks(Panel):
    """The held leases, except those on tasks and workflow steps, which have other panels."""

    heading = "Locks"
    headings = ("LOCK", "HOLDER", "LEFT")
    when_empty = "No locks are held."

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for lease in snapshot.leases:
            if lease["kind"] not in ("job", "step", "task"):
                left = max(lease["ttl"] - (time.time() - snapshot.leases_read_at), 0)
                cells: list[Span] = [name_of(lease), lease["holder"], duration(left)]
                yield lease["resource"], lease, cells


def name_of(lease: Fields) -> str:
    return str(lease["name"] if lease["kind"] in ("lock", "file") else lease["resource"])


class Queues(Panel):
    heading = "Queues"
    headings = ("QUEUE", "DEPTH", "LEASED", "DEAD")
    when_empty = "All queues are empty."

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for queue in snapshot.queues:
            counts = [
                _count(queue["depth"]),
                _count(queue["claimed"]),
                _count(queue["dead"], "red"),
            ]
            yield queue["queue"], queue, [queue["queue"], *counts]


class Workflows(Panel):
    heading = "Workflows"
    headings = ("FLOW", "STATE", "DONE", "NOW")

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for flow in sorted(snapshot.workflows, key=lambda flow: flow["status"] == "completed"):
            done = len(flow["completed"])
            total = done + sum(len(flow[state]) for state in ("ready", "claimed", "pending"))
            # A failed workflow does not list all of its steps.
            progress = str(done) if flow["status"] == "failed" else f"{done}/{total}"
            now = ", ".join(flow["claimed"] or flow["ready"])
            yield (
                flow["flow_id"],
                flow,
                [flow["flow_id"], state_span(flow["status"]), progress, now],
            )


class Peers(Panel):
    heading = "Peers"
    headings = ("HOST", "STATE", "OUTBOX")

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for peer in snapshot.peers:
            cells = [peer["name"], state_span(peer["state"]), _count(peer["outbox"], "yellow")]
            yield peer["host_id"], peer, cells


class Messages(Panel):
    heading = "Messages"
    headings = ("TIME", "FROM", "TO", "STATE", "SUBJECT")

    def cursor_follows_row(self) -> bool:
        """Keep the newest message in view, unless the person is choosing a message."""
        return self.has_focus and self.cursor_row > 0

    def rows_of(self, snapshot: Snapshot) -> Iterator[Row]:
        for trace in snapshot.messages:
            at = sent_at(trace).astimezone().strftime("%T")
            to = ", ".join(copy["agent"] for copy in trace["recipients"])
            sender, subject = trace["from"] or "", trace["subject"] or ""
            yield trace["id"], trace, [(at, "dim"), sender, to, state_span(trace["state"]), subject]


class Tasks(Panel):
    """The tasks in one queue."""

    heading = "Tasks"
    headings = ("ID", "STATE", "TRIES", "AGE", "SUBJECT")
    when_empty = "It is empty."

    def show_queue(self, contents: Fields) -> None:
        def row(task: Fields, state: str) -> Row:
            about = [str(task["attempt"]), task["age_human"], task["subject"]]
            return task["id"], task | {"state": state}, [task["id"], state_span(state), *about]

        def claim(lease: Fields) -> str:
            return f"claimed by {lease['holder']}, {duration(lease['ttl'])} left"

        self.fill(
            [
                *(row(task, "dead") for task in contents["dead_letters"]),
                *(row(task, claim(task["lease"])) for task in contents["working"]),
                *(row(task, "waiting") for task in contents["waiting"]),
            ]
        )
