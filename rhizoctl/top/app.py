"""The dashboard's layout, its keys and what they do."""

import asyncio
import threading
import time
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import Any

from textual import events, on
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Static

from rhizoctl.cli import diagrams, doctor_report, installation, overview
from rhizoctl.cli.colour import Span
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.findings import Finding
from rhizoctl.common.text import duration, one_line
from rhizoctl.top import layout, pages
from rhizoctl.top.dialogs import Answer, Backlog, Confirm, Form, Page
from rhizoctl.top.panels import (
    Agents,
    Board,
    Landed,
    Locks,
    MergeQueue,
    Messages,
    Needs,
    Panel,
    Peers,
    Queues,
    Workflows,
    literal,
    name_of,
)
from rhizoctl.top.source import REREAD, Connect, Fields, Source


class Changed(Message):
    """Posted when the source has read a new snapshot."""


class Top(App[None]):
    TITLE = "rhizoctl top"
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "top.tcss"
    BINDINGS = [Binding("ctrl+c", "quit", show=False)]

    def __init__(self, connect: Connect, reread: float = REREAD) -> None:
        super().__init__()
        self._dashboard = Dashboard(connect, Source(connect, reread))

    def on_mount(self) -> None:
        self.push_screen(self._dashboard)


class Dashboard(Screen[None]):
    AUTO_FOCUS = "Agents"
    ALLOW_IN_MAXIMIZED_VIEW = "#status, Footer"
    BINDINGS = [
        Binding("tab", "app.focus_next", "Panel", show=False),
        Binding("a", "answer", "Answer"),
        Binding("s", "send", "Send"),
        Binding("f", "free", "Free"),
        Binding("r", "retry", "Retry"),
        Binding("c", "cancel", "Cancel run"),
        Binding("z", "zoom", "Zoom"),
        Binding("question_mark", "keys", "Keys"),
        Binding("q", "app.quit", "Quit"),
    ]

    def __init__(self, connect: Connect, source: Source) -> None:
        super().__init__()
        self._connect, self._source = connect, source

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield Needs()
        yield Landed()
        yield Agents()
        yield Board()
        yield MergeQueue()
        yield Horizontal(Locks(), Queues(), id="work")
        yield Horizontal(Workflows(), Peers(), id="plans")
        yield Messages()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._source.start(lambda: self.post_message(Changed()))
        self.set_interval(1, self._tick)
        self.watch(self, "maximized", self._arrange)
        self._show()

    def on_unmount(self) -> None:
        self._source.close()

    # Showing.

    @on(Changed)
    def _show(self) -> None:
        for panel in self.query(Panel):
            panel.show(self._source.snapshot)
            panel.display = bool(panel.length) or isinstance(panel, Agents)
        if not (self.focused and self.focused.display):
            self.minimize()
            self.set_focus(self.query_one(Agents))
        self._arrange()
        self._tick()

    @on(events.Resize)
    @on(events.DescendantFocus)
    def _arrange(self) -> None:
        """Give each band of panels as much height as it needs and the screen can spare."""
        claims: dict[Widget, layout.Claim] = {}
        for band in self.query_children("Panel, Horizontal"):
            panels = [band] if isinstance(band, Panel) else list(band.query(Panel))
            band.display = any(each.display for each in panels)
            if band.display:
                claims[band] = layout.Claim(
                    rows=max(1, *(each.length for each in panels)),
                    first_rows=panels[0].first_rows,
                    has_headings=panels[0].shows_headings,
                    has_focus=self.focused in panels,
                )
        room = self.size.height - 2  # for the status line and the footer
        for band, height in zip(claims, layout.heights([*claims.values()], room), strict=True):
            band.styles.height = room if band is self.maximized else height

    def _tick(self) -> None:
        """Refresh what changes with time alone: the ages in the panels, and the status."""
        snapshot = self._source.snapshot
        for kind in (Needs, Landed, Agents, MergeQueue, Locks):
            self.query_one(kind).show(snapshot)
        problem, silence = snapshot.problem, time.time() - snapshot.read_at
        if not problem and silence > 3 * self._source.reread:
            problem = "The daemon does not answer."
        state: Span = ("live", "green")
        if problem:
            state = (f"{duration(silence)} old, reconnecting. {one_line(problem)}", "bold red")
        self.query_one("#status", Static).update(
            literal(("Rhizo", "bold"), f"  {snapshot.project}  ", state)
        )

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_keys(self) -> None:
        self.app.push_screen(Page("Keys", pages.keys()))

    # Opening.

    @on(Panel.RowSelected)
    def _open_selected(self, event: Panel.RowSelected) -> None:
        if isinstance(panel := event.data_table, Panel) and (row := panel.selected):
            self._run_in_background(self._open(panel, row))

    async def _open(self, panel: Panel, row: Fields) -> str | None:
        """Show the dialog for a panel's row, and return a notice to display, if there is one."""
        room = min(self.size.width, 116) - 12  # within a dialog
        match panel:
            case Needs():
                return await self._answer(row, room)
            case Board():
                page = Page(row["id"], pages.board_task(await self._call("task.get", id=row["id"])))
            case MergeQueue() | Landed():
                landings = await self._call("land.list")
                found = next((each for each in landings if each["id"] == row["id"]), row)
                page = Page(row["id"], pages.landing(found))
            case Agents():
                found = await self._call("doctor.agent", installation.place(), name=row["agent"])
                lines = doctor_report.describe([Finding(**each) for each in found], room)
                page = Page(row["agent"], pages.agent(row, lines))
            case Locks():
                page = Page(name_of(row), pages.lease(row))
            case Queues():
                return await self._open_queue(row["queue"])
            case Workflows():
                flow = await self._call("workflow.status", id=row["flow_id"])
                page = Page("Workflow", pages.of_lines(diagrams.draw(flow, room)))
            case Peers():
                page = Page(row["name"], pages.peer(row))
            case _:
                trace = await self._call("mail.trace", id=row["id"])
                page = Page(row["id"], pages.message(trace, await self._read_message(row["id"])))
        await self.app.push_screen_wait(page)
        return None

    async def _read_message(self, message_id: str) -> Fields | None:
        try:
            return dict(await self._call("mail.read", id=message_id, length=pages.LONGEST_BODY))
        except RhizoError as error:
            if error.code != "unknown_message":
                raise
            return None

    async def _open_queue(self, queue: str) -> str | None:
        while choice := await self.app.push_screen_wait(
            Backlog(await self._call("queue.show", queue=queue))
        ):
            verb, task = choice
            if verb == "retry":
                await self._call("queue.retry", queue=queue, ids=[task["id"]])
                return f"{task['id']} is queued again."
            await self.app.push_screen_wait(Page(task["id"], pages.task(task)))
        return None

    # Acting.

    def action_answer(self) -> None:
        needs = self.query_one(Needs)
        if need := needs.selected:
            self._run_in_background(self._open(needs, need))
        else:
            self.notify("Nothing needs you.")

    async def _answer(self, need: Fields, room: int) -> str | None:
        async def give(**response: object) -> str:
            return str(await self._call("overview.answer", response, id=need["id"]))

        lines = overview.quoted(need["text"], room, is_prose=need["kind"] != "permission")
        heading = f"{need['agent'] or need['project']}: {need['kind']}, {len(lines)} lines"
        if not need["answerable"]:
            await self.app.push_screen_wait(Page(heading, pages.of_lines(lines)))
            return None
        match await self.app.push_screen_wait(Answer(heading, pages.of_lines(lines))):
            case "allow" | "deny" as verdict:
                return await give(allow=verdict == "allow")
            case "dismiss":
                return await give(dismiss=True)
            case "text":
                form = Form("Answer", lambda typed: give(text=typed["body"]), {"body": ""}, [])
                return await self._ask(form)
        return None

    def action_send(self) -> None:
        async def send(values: dict[str, str]) -> str:
            receipt = await self._call("mail.send", values)
            away = "It is offline." if receipt["recipient_status"] == "OFFLINE" else ""
            return f"Queued for {receipt['recipient']}. {receipt['note'] or away}".strip()

        chosen = self.query_one(Agents).selected
        fields = {"to": chosen["agent"] if chosen else "", "subject": "", "body": ""}
        names = [agent["agent"] for agent in self._source.snapshot.agents]
        self._run_in_background(self._ask(Form("Send", send, fields, names)))

    def action_cancel(self) -> None:
        async def cancel(values: dict[str, str]) -> str:
            await self._call("run.cancel", run_id=values["run"], reason=values["reason"])
            return f"Run {values['run']} is cancelled."

        runs = sorted({lease["run_id"] for lease in self._source.snapshot.leases} - {None})
        row = self.focused.selected if isinstance(self.focused, Locks) else None
        likely = (row and row["run_id"]) or (runs[0] if len(runs) == 1 else "")
        fields = {"run": likely, "reason": "Cancelled from rhizoctl top"}
        note = f"Work is held for: {', '.join(runs)}" if runs else "No work is held for any run."
        self._run_in_background(self._ask(Form("Cancel run", cancel, fields, runs, note)))

    def action_free(self) -> None:
        async def free(lease: Fields) -> str | None:
            question = f"Take {name_of(lease)} from {lease['holder']}, who may still be using it?"
            if not await self.app.push_screen_wait(Confirm("Free", question)):
                return None
            await self._call("lease.free", resource=lease["resource"], token=lease["fencing_token"])
            return f"{name_of(lease)} is free, and {lease['holder']} is told."

        task = self.focused.selected if isinstance(self.focused, Board) else None
        if lease := (task and task["lease"]) or self._chosen_in(Locks):
            self._run_in_background(free(lease))

    def action_retry(self) -> None:
        async def retry(queue: Fields) -> str | None:
            if not queue["dead"]:
                return f"{queue['queue']} has no dead letters."
            question = "Queue the dead letters of {queue} again? There are {dead}."
            if not await self.app.push_screen_wait(Confirm("Retry", question.format_map(queue))):
                return None
            return f"Retried {await self._call('queue.retry', queue=queue['queue'])}."

        if queue := self._chosen_in(Queues):
            self._run_in_background(retry(queue))

    def _chosen_in(self, kind: type[Panel]) -> Fields | None:
        """Return the selected row of a panel. If that panel lacks the focus, only focus it."""
        panel = self.query_one(kind)
        if panel is self.focused:
            return panel.selected
        if panel.display:
            self.minimize()
            self.set_focus(panel)
        else:
            self.notify(panel.when_empty)
        return None

    async def _ask(self, form: Form) -> str | None:
        return await self.app.push_screen_wait(form)

    def _run_in_background(self, action: Awaitable[str | None]) -> None:
        """Run an action in the background, and show its result or error as a notification."""

        async def attempt() -> None:
            try:
                if outcome := await action:
                    self.notify(one_line(outcome), markup=False)
            except RhizoError as error:
                text = one_line(f"{error.message} {error.hint}")
                self.notify(text, severity="error", markup=False)

        self.run_worker(attempt())

    async def _call(self, method: str, params: Fields | None = None, /, **more: Any) -> Any:
        """Call the daemon in a thread of its own.

        asyncio's thread pool is joined at exit, so a daemon that hangs would keep `top` from
        quitting.
        """
        answer: Future[Any] = Future()

        def call() -> None:
            try:
                with self._connect(False) as client:
                    answer.set_result(client.call(method, params, **more))
            except RhizoError as error:
                answer.set_exception(error)

        answer.set_running_or_notify_cancel()
        threading.Thread(target=call, daemon=True).start()
        return await asyncio.wrap_future(answer)
