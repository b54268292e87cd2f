"""The dialogs that open over the dashboard. Escape closes any of them without acting."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from rich.text import Text
from textual import on
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Input, Label, Static, TextArea

from rhizoctl.common.errors import RhizoError, usage
from rhizoctl.top.panels import Tasks, literal
from rhizoctl.top.source import Fields

T = TypeVar("T")


class Dialog(ModalScreen[T]):
    """A framed modal screen. A subclass supplies `contents`, and `keys` for the frame's footer."""

    BINDINGS = [Binding("escape", "dismiss", "Close")]
    keys = "esc close"

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title, frame.border_subtitle = literal(self._heading), self.keys
            yield from self.contents()

    def contents(self) -> ComposeResult:
        raise NotImplementedError


class Page(Dialog[None]):
    """Shows scrollable text."""

    def __init__(self, heading: str, text: Text) -> None:
        super().__init__(heading)
        self._text = text

    def contents(self) -> ComposeResult:
        yield VerticalScroll(Static(self._text))


class Confirm(Dialog[bool]):
    BINDINGS = [Binding("y", "dismiss(True)", "Yes"), Binding("n", "dismiss(False)", "No")]
    keys = "y yes  n no"

    def __init__(self, heading: str, question: str) -> None:
        super().__init__(heading)
        self._question = question

    def contents(self) -> ComposeResult:
        yield Static(literal(self._question))


class Answer(Dialog[str]):
    """Shows an item that needs the person. The result is `allow`, `deny`, `text` or `dismiss`."""

    BINDINGS = [
        Binding("y", "dismiss('allow')", "Allow"),
        Binding("n", "dismiss('deny')", "Deny"),
        Binding("t", "dismiss('text')", "Text"),
        Binding("d", "dismiss('dismiss')", "Dismiss"),
    ]
    keys = "y allow  n deny  t answer in words  d dismiss  esc close"

    def __init__(self, heading: str, text: Text) -> None:
        super().__init__(heading)
        self._text = text

    def contents(self) -> ComposeResult:
        yield VerticalScroll(Static(self._text))


class Backlog(Dialog[tuple[str, Fields]]):
    """Lists a queue's tasks. The result is the action, `read` or `retry`, and the chosen task."""

    BINDINGS = [Binding("r", "choose('retry')", "Retry")]
    keys = "enter read  r retry this dead letter  esc close"

    def __init__(self, queue: Fields) -> None:
        summary = "{queue}: {depth} waiting, {claimed} claimed, {dead} dead"
        super().__init__(summary.format_map(queue))
        self._queue = queue

    def contents(self) -> ComposeResult:
        yield Tasks()

    def on_mount(self) -> None:
        self.query_one(Tasks).show_queue(self._queue)

    @on(Tasks.RowSelected)
    def _read(self, event: Tasks.RowSelected) -> None:
        event.stop()
        self.action_choose("read")

    def action_choose(self, verb: str) -> None:
        task = self.query_one(Tasks).selected
        if task and (verb == "read" or task["state"] == "dead"):
            self.dismiss((verb, task))
        else:
            self.notify("Only a dead letter can be retried.", severity="warning")


class Form(Dialog[str]):
    """A form that stays open, input intact, until `submit` succeeds. The result is `submit`'s."""

    AUTO_FOCUS = ""
    # With keys that come in a burst, the focus must move at once and submitting must wait its turn.
    BINDINGS = [
        Binding("enter", "next_field", priority=True),
        Binding("tab", "app.focus_next", priority=True),
        Binding("ctrl+s", "submit"),
    ]

    def __init__(
        self,
        heading: str,
        submit: Callable[[dict[str, str]], Awaitable[str]],
        fields: dict[str, str],
        choices: list[str],
        note: str = "",
    ) -> None:
        """`fields` maps names to initial values. `choices` are completions for the first field."""
        super().__init__(heading)
        self._submit, self._fields, self._choices = submit, fields, choices
        self._note, self._is_submitting = note, False
        self.keys = f"tab next  ctrl+s {heading.lower()}  esc close"

    def on_mount(self) -> None:
        first_empty = min(self._fields, key=lambda name: bool(self._fields[name]))
        self.set_focus(self.query_one(f"#{first_empty}"))

    def contents(self) -> ComposeResult:
        for number, (name, value) in enumerate(self._fields.items()):
            yield Label(name.capitalize())
            if name == "body":
                yield TextArea(value, id=name, compact=True)
            else:
                choices = SuggestFromList([] if number else self._choices)
                yield Input(value, id=name, suggester=choices, compact=True)
        yield Label(literal(self._note))
        yield Static(id="problem")

    def action_next_field(self) -> None:
        if self.focused and self.focused.id == [*self._fields][-1]:
            raise SkipAction  # there, Enter is a new line or submits
        self.focus_next()

    @on(Input.Submitted)
    def action_submit(self) -> None:
        if not self._is_submitting:
            self._is_submitting = True
            self.run_worker(self._try())

    async def _try(self) -> None:
        values = {each.id or "": each.value.strip() for each in self.query(Input)}
        values |= {each.id or "": each.text for each in self.query(TextArea)}
        try:
            if empty := [name for name in self._fields if not values[name].strip()]:
                raise usage(f"{empty[0].capitalize()} cannot be empty.")
            self.dismiss(await self._submit(values))
        except RhizoError as error:
            self.query_one("#problem", Static).update(literal(f"{error.message} {error.hint}"))
            self._is_submitting = False
