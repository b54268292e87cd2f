"""Reading a plan in any of the formats, which is told from its content."""

from rhizod.work.plans.plan import Notes, Plan


def read_plan(text: str, *, fine: bool = False) -> Plan:
    """Return the plan that `text` holds, or raise `Invalid` with the line that is wrong.

    With `fine`, each outermost box or subtask is a task. It can take seconds, so use a thread.
    """
    from rhizod.work.plans import _blocks, _markdown

    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    notes = Notes()
    outline = _blocks.outline_of(text.split("\n"), notes, fine=fine)
    return _markdown.plan_of(outline, notes, fine=fine)
