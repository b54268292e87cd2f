"""The settings of harnesses."""

from typing import Annotated

from rhizod.base.rpc.registry import Model
from rhizod.core.config.declarations import DAEMON, HARMLESS, SECONDS, setting


class HarnessKeys(Model):
    wake_limit: Annotated[int, HARMLESS] = setting(
        20, "Times that two agents may wake each other within `wake_window`.", ge=1
    )
    wake_window: Annotated[int, HARMLESS, SECONDS] = setting(
        300, "Seconds over which wakes are counted, and for which they then pause.", ge=1, le=86400
    )
    recent_edit_window: Annotated[int, HARMLESS, SECONDS] = setting(
        600, "Seconds for which another agent's edit is worth a warning. 0 is none.", ge=0, le=86400
    )
    desktop_notifications: Annotated[bool, HARMLESS] = setting(
        True, "Show a banner when mail waits for a session that cannot be woken."
    )
    answer_prompts: Annotated[bool, DAEMON] = setting(
        False, "Let a person answer a harness's dialogs from Rhizo. No variable can set it."
    )
