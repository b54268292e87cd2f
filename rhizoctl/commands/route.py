"""See which queue a task would go to, and manage the rules that decide it.

`route TEXT` is short for `route dry-run TEXT`.

Example:
  rhizoctl route "Investigate PostgreSQL deadlock during migration"
"""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rhizoctl.cli import arguments, invocation, output, route_options
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call


class TextOrSubcommand(TyperGroup):
    """A group that runs `dry-run` unless the first positional word names a subcommand."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0] in ctx.help_option_names:
            return super().parse_args(ctx, args)
        flags = [param for param in self.commands["dry-run"].params if hasattr(param, "is_flag")]
        with_value = {name for flag in flags if not flag.is_flag for name in flag.opts} | {"--"}
        for at, (before, word) in enumerate(zip(["", *args], args, strict=False)):
            if not word.startswith("-") and before not in with_value:
                if word in self.commands:
                    return super().parse_args(ctx, [word, *args[:at], *args[at + 1 :]])
                break
        return super().parse_args(ctx, ["dry-run", *args])


app = typer.Typer(cls=TextOrSubcommand, subcommand_metavar="TEXT... | COMMAND [ARGS]...")


@app.command()
@route_options.with_routing_flags
def dry_run(
    text: Annotated[
        list[str], Argument(metavar="TEXT...", help="The task, @FILE, or - for stdin.")
    ],
) -> None:
    """Show where a task would go and why, without enqueueing it.

    Example:
      rhizoctl route "Fix button CSS" --json
    """
    decision = call("route.decide", text=arguments.text_from(" ".join(text), "TEXT"))
    if invocation.wants_json():
        return output.json(decision, indent=2)
    target, confidence, cut = decision["target"], decision["confidence"], decision["aggregation"]
    place = ":".join(str(part) for part in (decision["file"], decision["line"]) if part)
    is_whole = cut["strategy"] == "direct"
    rows = {
        "Target Queue": target["queue"],
        "Confidence": "-" if confidence is None else f"{confidence:.2f}",
        "Evaluator": decision["evaluator"],
        "Rule": f"{decision['matched_rule']} ({place})",
        "Tags": ", ".join(target["tags"]),
        "Lease": f"{target['lease_seconds']} s",
        "Answers": [_describe(name, answer) for name, answer in decision["answers"].items()],
        "Chunks": "" if is_whole else "{chunks_evaluated} ({strategy})".format_map(cut),
    }
    return output.line(_labelled_rows("Routing Decision:", rows))


@app.command()
def init(
    user: Annotated[
        bool, Option("--global", "-g", help="Write the file that all projects inherit.")
    ] = False,
    force: Annotated[bool, Option("--force", "-f", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a starter rhizo-routes.yaml, with rules for incidents and for triage.

    Example:
      rhizoctl route init --global
    """
    written = call("route.init", user=user, force=force)
    if not written["created"]:
        invocation.say("It exists already, and is unchanged. --force replaces it.")
    output.result(written, written["path"])


@app.command("check", hidden=True)
@app.command()
@route_options.with_routing_flags
def lint(
    check_service: Annotated[
        bool, Option("--check-service", help="Also reach the service, or load the model.")
    ] = False,
) -> None:
    """Check the routes that apply here. Each mistake is given with its file and line.

    Example:
      rhizoctl route lint --check-service
    """
    report = call("route.lint", check_service=check_service)
    rows = {
        "Files": report["files"],
        "Questions": ", ".join(f"{name} ({kind})" for name, kind in report["questions"].items()),
        "Rules": ", ".join(report["rules"]),
        "Evaluator": f"{report['evaluator']}, ready" if check_service else report["evaluator"],
        "Service": ", ".join(f"{k} {v}" for k, v in (report["service"] or {}).items() if v),
        "Limits": "{overflow_strategy}, up to {max_chunks} chunks of {chunk_size} characters, "
        "overlapping by {chunk_overlap}".format_map(report["limits"]),
        "Warnings": report["warnings"],
    }
    output.result(report, _labelled_rows("Route configuration is valid", rows))


@app.command()
def key(
    forget: Annotated[bool, Option("--forget", help="Remove the stored key.")] = False,
) -> None:
    """Store the service's API key in the keyring. It is asked for, or read from stdin.

    Example:
      rhizoctl route key < key.txt
    """
    secret = None
    if not forget and sys.stdin and sys.stdin.isatty():
        secret = typer.prompt("API key", hide_input=True, err=True)
    elif not forget:
        secret = arguments.text_from("-", "The key")
    said = {
        "keyring": "The key is in the system keyring.",
        "file": "The key is in a file that only you can read, as no keyring is in use.",
        None: "No key is stored.",
    }
    place = call("route.key", key=secret)
    output.result({"stored_in": place}, said[place])


def _describe(name: str, answer: dict[str, Any]) -> str:
    value = answer[answer["type"]]
    shown = value if isinstance(value, str) else f"{value:.2f}"
    return f"{name} = {shown} (confidence {answer['confidence']:.2f})"


def _labelled_rows(title: str, rows: dict[str, Any]) -> str:
    lines = [title]
    for label, value in rows.items():
        for at, text in enumerate(filter(None, value if isinstance(value, list) else [value])):
            lines.append(f"  {'' if at else f'{label}:':14}{text}")
    return "\n".join(lines)
