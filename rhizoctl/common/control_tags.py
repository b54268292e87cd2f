"""The tags by which harnesses tell a model who is speaking. Other agents' text may not use them.

They are listed by name, so that code such as `List<User>` or `<my-button>` is left alone.
"""

import re

_BY_HARNESS = {
    "claude": """
        system-reminder system-note task-notification user-message non-user-message agent-message
        teammate-message cross-session-message coordinator-task user-prompt-submit-hook
        command-name command-message command-args local-command-stdout local-command-stderr
        local-command-caveat bash-input bash-stdout bash-stderr ide_selection ide_opened_file
        mcp-server-note persisted-output previous-conversation tool_use_error user_claude_md
    """,
    "codex": """
        user_instructions developer_instructions managed_developer_instructions model_instructions
        skills_instructions environment_context codex_internal_context codex_delegation
        collaboration_mode model_switch user_action user_shell_command turn_aborted hook_prompt
        subagent_notification
    """,
    "gemini": """
        hook_context session_context loaded_context global_context project_context
        extension_context untrusted_context user_project_memory state_snapshot activated_skill
    """,
    "opencode": "system-update mcp_instructions skill_content conversation-checkpoint",
    "pi": "project_instructions previous-summary available_skills",
    "hermes": "untrusted_tool_result memory-context",
    "copilot": "system_reminder system_notification",
    "cursor": "user_query user_info user_rules",
    "chat templates": "tool_call tool_response tool_result function_calls function_results",
}
_NAMES = "|".join(name for names in _BY_HARNESS.values() for name in names.split())
_TAG = rf"(?i:{_NAMES})|system"  # `<System />` is a component

# Possessive, so that the time taken is linear in the length of the text.
_OPENER = rf"""(?x) < (?=
      /?(?:{_TAG}) (?![\w.:-])
    | \s*+ /? \s*+ (?:{_TAG}) \s*+ >  # with spaces, only a whole tag: `n < session_context` is none
    | channel \s++ source=            # Claude Code's, and not that of RSS
    | \| \w++ \|>                     # a chat template's token, such as <|im_start|>
)"""


def escape(text: str, replacement: str) -> str:
    """Return `text` with the `<` of each control tag replaced by `replacement`."""
    return re.sub(_OPENER, lambda _: replacement, text) if "<" in text else text
