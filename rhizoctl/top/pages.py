"""The text of the dashboard's detail pages: the key help, and a page for each kind of row."""

from datetime import datetime

from rich.text import Text

from rhizoctl.cli.colour import Span
from rhizoctl.cli.events import clock
from rhizoctl.common.text import duration, one_line
from rhizoctl.top.panels import literal, state_span
from rhizoctl.top.source import Fields

LONGEST_BODY = 20_000

KEYS = {
    "tab, shift+tab": "Go to the next or the previous panel",
    "up, down": "Choose a row",
    "enter": "Open it. An agent's page says whether it hears its mail",
    "a": "Answer what needs you",
    "z": "Give the panel the whole screen, or give that back",
    "s": "Send a message, by default to the chosen agent",
    "f": "Free the chosen lock, or take the chosen task from its holder",
    "r": "Retry a queue's dead letters, or one in an open queue",
    "c": "Cancel a run",
    "q": "Quit",
}


def of_lines(lines: list[list[Span]]) -> Text:
    return Text("\n").join(literal(*line) for line in lines)


def _facts(facts: dict[str, object]) -> list[list[Span]]:
    """Return an aligned line of label and value for each fact that is not empty."""
    margin = max(map(len, facts)) + 2
    return [[(k.ljust(margin), "bold"), one_line(str(v))] for k, v in facts.items() if v]


def keys() -> Text:
    return of_lines(_facts(dict(KEYS)))


def agent(row: Fields, findings: list[list[Span]]) -> Text:
    facts = {
        name.capitalize(): row[name] for name in ("harness", "host", "branch", "task", "activity")
    }
    facts |= {"Tags": ", ".join(row["tags"]), "Last act": f"{duration(row['elapsed_seconds'])} ago"}
    return of_lines([*_facts(facts), [], *findings])


def board_task(row: Fields) -> Text:
    names = (
        "title",
        "stage",
        "stalled",
        "owner",
        "target",
        "depends_on",
        "progress",
        "plan",
        "issue",
    )
    facts = {name.replace("_", " ").capitalize(): row[name] for name in names}
    facts["Priority"] = str(row["priority"])
    facts["Waits for"] = ", ".join(row["blocked_by"])
    facts["Outcome"] = "Text, with no commit" if row["no_commit"] else ""
    lines = _facts(facts)
    for name in ("result", "spec"):
        if text := row[name]:
            lines += [[], [(name.capitalize(), "bold")], *_body(text, len(text))]
    return of_lines(lines)


def landing(row: Fields) -> Text:
    """Return a landing's page. A guest knows only what the panel shows of its home's landings."""
    names = ("subject", "agent", "task", "state", "reviewer", "blocked")
    facts: dict[str, object] = {name.capitalize(): row.get(name) for name in names}
    facts["Runs"] = ", ".join(f"{run['id']} {run['outcome']}" for run in row.get("runs", ()))
    detail = "\n".join([row.get("detail", ""), *row.get("files", ())]).strip()
    return of_lines([*_facts(facts), [], *(_body(detail, len(detail)) if detail else ())])


def lease(row: Fields) -> Text:
    facts = {
        "Holder": f"{row['holder']} (a command)" if row["command"] else row["holder"],
        "Reason": row["reason"],
        "Run": row["run_id"],
        "Since": clock(row["acquired_at"] * 1000),
        "Until": clock(row["expires_at"] * 1000),
        "Token": row["fencing_token"],
    }
    return of_lines(_facts(facts))


def peer(row: Fields) -> Text:
    facts = {name.capitalize(): row[name] for name in ("state", "problem", "endpoint", "outbox")}
    facts |= {"Projects": ", ".join(row["projects"] or ["all"]), "Id": row["host_id"]}
    return of_lines(_facts(facts))


def task(row: Fields) -> Text:
    facts = {name.capitalize(): row[name] for name in ("from", "subject", "state", "attempt")}
    return of_lines([*_facts(facts), [], *_body(row["body"], len(row["body"]))])


def message(trace: Fields, content: Fields | None) -> Text:
    """Return a message's page: its delivery trace, and its body if `content` is available."""
    lines = _facts({name.capitalize(): trace[name] for name in ("from", "type", "subject")})
    for copy in trace["recipients"]:
        lines.append([("To".ljust(len("Subject  ")), "bold"), f"{copy['agent']}: "])
        lines[-1] += [state_span(copy["state"]), f" (attempts: {copy['attempt']})"]
        for step in ("queued", "delivered", "settled", "acked"):
            if at := copy[f"{step}_at"]:
                when = clock(datetime.fromisoformat(at).timestamp() * 1000)
                lines.append([(f"{'':11}{when}  {step}", "dim")])
        lines += [[(f"{'':11}{one_line(copy['note'])}", "yellow")]] if copy["note"] else []
    if not content:
        return of_lines([*lines, [], [("Its body is not kept in this project.", "dim")]])
    return of_lines([*lines, [], *_body(content["body"], content["total"])])


def _body(text: str, total: int) -> list[list[Span]]:
    """Return a body's lines, each behind a bar so that none passes for the dashboard's own text."""
    lines: list[list[Span]] = [[("│ ", "dim"), line] for line in text[:LONGEST_BODY].splitlines()]
    if total > LONGEST_BODY:
        lines.append([(f"{total - LONGEST_BODY} more characters are left out.", "dim")])
    return lines
