"""Search and read what sessions of Claude Code, Codex, OpenCode and Pi said and did.

Example:
  rhizoctl history search pagination
"""

import shlex
from typing import Annotated, Any

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call, say
from rhizoctl.common.activity_text import cells, dated

app = typer.Typer()
Cursor = Annotated[
    str | None, Option(help="Continue from the cursor at the end of an earlier page.")
]
_TIME = "Give an age, such as 7d, or a date."
_COLUMNS = ("NAME", "STATUS", "ACTIVE", "PROJECT", "SESSION", "TITLE")


@app.command()
def search(
    text: Annotated[
        str | None,
        Argument(help="Text to find in a session's name, title, branch, folder or words."),
    ] = None,
    harness: Annotated[str | None, Option(help="claude, codex, opencode or pi.")] = None,
    here: Annotated[bool, Option("--here", help="Only in this project.")] = False,
    since: Annotated[
        str | None, Option(help=f"Only sessions last active since then. {_TIME}")
    ] = None,
    before: Annotated[
        str | None, Option(help=f"Only sessions last active before then. {_TIME}")
    ] = None,
    host: Annotated[str | None, Option(help="A paired host that shares its history.")] = None,
    limit: Annotated[int, Option(min=1, max=100, help="Sessions on a page.")] = 20,
    cursor: Cursor = None,
) -> None:
    """Find sessions, newest first.

    Example:
      rhizoctl history search "next_cursor" --since 7d
    """
    query = {"text": text, "harness": harness, "since": since, "before": before, "host": host}
    here = here or "project" in invocation.flags
    page = _full_page("history.search", {**query, "here": here}, "sessions", limit, cursor)
    rows = [[*map(cells(row).get, _COLUMNS), row["excerpt"] or ""] for row in page["sessions"]]
    output.result(page, output.table((*_COLUMNS, "SAID"), rows, "No sessions found."))
    _offer_more(page)


@app.command()
def read(
    session: Annotated[str, Argument(help="A name or an id, with @HOST if remote.")],
    newest: Annotated[bool, Option("--newest", help="Begin with the newest page.")] = False,
    limit: Annotated[int, Option(min=1, max=200, help="Items on a page.")] = 50,
    cursor: Cursor = None,
) -> None:
    """Print what a session said, which tools it used, and where its turns ended.

    Example:
      rhizoctl history read api --newest
    """
    page = _full_page(
        "history.read", {"session": session, "newest": newest}, "items", limit, cursor
    )
    lines = [dated(item, "%Y-%m-%d %H:%M") for item in page["items"]]
    output.result(page, "\n".join(lines) or "There is nothing to show.")
    _offer_more(page)


def _full_page(
    method: str, params: dict[str, Any], field: str, limit: int, cursor: str | None
) -> Any:
    """Return up to `limit` results. The daemon bounds each call's work, so this may repeat."""
    found: list[Any] = []
    while True:
        page = call(method, params, limit=limit - len(found), cursor=cursor)
        found = page[field] + found if params.get("newest") else found + page[field]
        if not (cursor := page["next_cursor"]) or len(found) >= limit:
            return page | {field: found}


def _offer_more(page: Any) -> None:
    if page["next_cursor"] and not invocation.wants_json():
        say(f"For the next page, add: --cursor {shlex.quote(page['next_cursor'])}")
