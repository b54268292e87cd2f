"""The settings of harnesses."""

from typing import Annotated

from rhizod.base.rpc.registry import Model
from rhizod.core.config.declarations import DAEMON, HARMLESS, SECONDS, setting


class HarnessKeys(Model):
    wake_limit: Annotated[int, HARMLESS] = setting(
        20, "Times that two agents may wake each other within `wake_window`.", ge=1
    )
    wake_window: Annotated[int, HARMLESS, SECONDS] = setting(
        300,
        "Seconds over which wakes count towards `wake_limit`. Agents that reach the "
        "limit stop waking each other for this long.",
        ge=1,
        le=86400,
    )
    recent_edit_window: Annotated[int, HARMLESS, SECONDS] = setting(
        600,
        "Warn an agent that edits a file which another agent edited within this many "
        "seconds. 0 turns the warning off.",
        ge=0,
        le=86400,
    )
    desktop_notifications: Annotated[bool, HARMLESS] = setting(
        True, "Show a banner when mail waits for a session that cannot be woken."
    )
    answer_prompts: Annotated[bool, DAEMON] = setting(
        False,
        "Let a person answer a harness's dialogs from Rhizo. Only a config file can set "
        "this, not an environment variable.",
    )
