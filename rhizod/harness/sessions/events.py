"""The events that harnesses report and the answers that they get, in a harness-neutral form."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import Field

from rhizod.base.rpc.registry import Model
from rhizod.harness.sessions.obstacles import Dialog, Failure

Kind = Literal[
    "session_start",
    "turn_start",
    "before_tool",
    "after_tool",
    "said",
    "turn_end",
    "interrupted",
    "retrying",
    "dialog_opened",
    "dialog_closed",
    "bell",
    "moved",
    "session_end",
]
SessionId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:-]*$", max_length=160)]
AbsolutePath = Annotated[str, Field(pattern=r"^/[^\x00]*$", max_length=4096)]

_PATCH_HEADER = re.compile(
    r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE
)


class Event(Model):
    """Something that happened in a session. Any event registers a session that is not yet known."""

    kind: Kind = Field(
        description="`interrupted` is a turn that ended unfinished, `retrying` is one that waits "
        "to ask its model again, `bell` is the harness noticing its bell file, and `moved` is a "
        "change of folder."
    )
    session: SessionId = Field(description="The harness's own id. A subagent gives its parent's.")
    subagent: bool = Field(
        default=False, description="It is guarded, and is given none of the mail."
    )
    scripted: bool = Field(
        default=False, description="At `session_start`: it answers one prompt for a script."
    )
    keeps_context: bool = Field(
        default=False,
        description="At `session_start`: it is late or repeated, and the model still has what it "
        "was told before.",
    )
    replaces: SessionId | bool = Field(
        default=False,
        description="It takes the place and the name of that session or, if true, of the last "
        "one in its process.",
    )
    carries: bool = Field(
        default=False,
        description="The answer's `context` will reach the model. At `turn_end`, it continues "
        "the turn.",
    )
    cwd: AbsolutePath | None = None
    transcript: AbsolutePath | None = None
    tool: str = Field(default="", description="Empty at `after_tool` means that all have finished.")
    paths: list[str] = Field(
        default=[], description="The files that the tool edits. May be relative."
    )
    patch: str = Field(default="", description="A `*** Begin Patch` text, in place of `paths`.")
    digest: str = Field(
        default="", max_length=64, description="At `after_tool`: a hash of the call's arguments."
    )
    failed: bool = Field(default=False, description="At `after_tool`: the call failed.")
    text: str = Field(default="", description="What the assistant said, at `said` or `turn_end`.")
    by_person: bool = Field(
        default=False, description="They gave the prompt at `turn_start`, or `interrupted` it."
    )
    background: list[Annotated[str, Field(max_length=200)]] | None = Field(
        default=None,
        description="The ids of the commands and subagents that outlast the turn. Give it at the "
        "turn's end, and at `said` if it changes later.",
    )
    ago: float = Field(default=0, ge=0, description="Seconds since, if it was noticed late.")
    failure: Failure | None = Field(
        default=None, description="Why it is `retrying`, or `interrupted` if the turn failed."
    )
    dialog: Dialog | None = Field(default=None, description="At `dialog_opened`.")
    closes: str | None = Field(
        default=None,
        description="The `ref` of a dialog that is over. Without it, `dialog_closed` means all.",
    )
    tokens: int | None = Field(
        default=None,
        ge=0,
        description="The conversation's total so far. Give it at `turn_start` too, so that a task "
        "is not charged with what a resumed conversation used before.",
    )
    details: dict[str, str] = Field(
        default={}, description="Kept in `session.details` for the adapter."
    )

    @property
    def files(self) -> list[str]:
        """The files that the tool edits, from `paths` and `patch`, without impossible names."""
        named = dict.fromkeys([*self.paths, *paths_in_patch(self.patch)])
        return [path for path in named if 0 < len(path) <= 4096 and "\0" not in path]


class Answer(Model):
    """The daemon's answer to an event. `parcel` is the id of the context batch that it carries."""

    context: str = Field(default="", description="Text for the model. Only if the event `carries`.")
    denial: str = Field(
        default="", description="Refuse the tool call, and give the model this reason."
    )
    stop: str = Field(default="", description="End the turn now, and show the person this reason.")
    notice: str = Field(default="", description="One line to show the person, about a delivery.")
    bell: str | None = Field(default=None, description="The file to watch from now on.")
    parcel: str | None = Field(default=None, description="If set, follow with `harness.confirm`.")


class Output(Model):
    """What `rhizo-hook` prints and exits with. Through MCP, `stdout` is the tool's result."""

    stdout: str = "{}"
    stderr: str = ""
    code: int = 0

    @classmethod
    def of(cls, value: Any) -> "Output":
        return cls(stdout=json.dumps(value))

    @classmethod
    def showing(cls, answer: Answer, fields: dict[str, Any]) -> "Output":
        """Return `fields` as JSON output, with the answer's notice added for the person to see."""
        return cls.of(fields | {"systemMessage": answer.notice} if answer.notice else fields)

    @classmethod
    def specific_to(cls, name: str, answer: Answer, **more: Any) -> "Output":
        """Render an answer as `hookSpecificOutput`, Claude Code's format, which others copy."""
        fields = {
            "additionalContext": answer.context,
            "permissionDecision": answer.denial and "deny",
            "permissionDecisionReason": answer.denial,
            "watchPaths": answer.bell and [answer.bell],
        }
        given = {field: value for field, value in fields.items() if value}
        specific = {"hookSpecificOutput": {"hookEventName": name, **given}}
        return cls.showing(answer, (specific if given else {}) | more)


def paths_in_patch(patch: str) -> list[str]:
    """The files that a `*** Begin Patch` text adds, changes, deletes or moves to."""
    return [path.strip() for path in _PATCH_HEADER.findall(patch)]
