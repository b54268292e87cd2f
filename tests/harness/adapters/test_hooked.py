"""The harnesses that have hooks and cannot be woken.

The input of Gemini CLI, Copilot CLI and Hermes was captured from the real programs. That of Cursor
and Antigravity is written from their documented fields.
"""

import json
import re
import uuid
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.harness.adapters import antigravity, copilot, cursor, gemini, hermes
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.transports import hooks
from tests.harness.adapters.support import CAPTURED_IN, PAYLOADS
from tests.support.host import send

ADAPTERS = [
    gemini.Gemini(),
    copilot.Copilot(),
    cursor.Cursor(),
    antigravity.Antigravity(),
    hermes.Hermes(),
]
PROMPT = {
    "gemini": "BeforeAgent",
    "copilot": "userPromptSubmitted",
    "cursor": "beforeSubmitPrompt",
    "agy": "PreInvocation",
    "hermes": "pre_llm_call",
}
END = {
    "gemini": "AfterAgent",
    "copilot": "agentStop",
    "cursor": "stop",
    "agy": "Stop",
    "hermes": "on_session_end",
}
TEXT = object()
"""Stands for the daemon's words in an expected output."""
SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{8}_\d{6}_[0-9a-f]{6}")


@dataclass
class Program:
    host: object
    harness: str

    def __post_init__(self):
        self.session = str(uuid.uuid4())
        self.lead = self.host.agent("lead")
        self._client = self.host.client(owner=self.host.owner(), env={"RHIZO_AGENT_NAME": "ada"})

    def __call__(self, capture, **changes):
        text = (PAYLOADS / self.harness / f"{capture}.json").read_text()
        text = SESSION_ID.sub(self.session, text.replace(CAPTURED_IN, str(self.host.cwd)))
        hook = {"event": capture.partition("-")[0], "input": json.dumps(json.loads(text) | changes)}
        reply = self._client.call("harness.hook", hook, harness=self.harness)
        if reply["parcel"]:
            self._client.call("harness.confirm", parcel=reply["parcel"])
        assert reply["code"] == 0
        return json.loads(reply["stdout"])

    def prompt(self):
        self(PROMPT[self.harness])
        return self


def shape(output, word):
    """`output` with TEXT for each string that holds `word`."""
    if isinstance(output, dict):
        return {key: shape(value, word) for key, value in output.items()}
    if isinstance(output, list):
        return [shape(value, word) for value in output]
    return TEXT if word in output else output


def specific_to(event):
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": TEXT}}


@pytest.mark.parametrize(
    ("harness", "capture", "expected"),
    [
        ("gemini", "BeforeAgent", specific_to("BeforeAgent")),
        ("gemini", "AfterTool-write_file", specific_to("AfterTool")),
        ("gemini", "AfterAgent", {"decision": "deny", "reason": TEXT}),
        ("copilot", "userPromptSubmitted", {"additionalContext": TEXT}),
        ("copilot", "postToolUse-create", {"additionalContext": TEXT}),
        ("copilot", "agentStop", {"decision": "block", "reason": TEXT}),
        ("cursor", "postToolUse-Write", {"additional_context": TEXT}),
        ("cursor", "stop", {"followup_message": TEXT}),
        ("agy", "PreInvocation", {"injectSteps": [{"userMessage": TEXT}]}),
        ("agy", "PreInvocation-later", {"injectSteps": [{"userMessage": TEXT}]}),
        ("agy", "Stop", {"decision": "continue", "reason": TEXT}),
        ("hermes", "pre_llm_call", {"context": TEXT}),
        ("hermes", "pre_verify", {"action": "continue", "message": TEXT}),
    ],
)
def test_mail_is_delivered_once_at_each_hook_point(rhizo, harness, capture, expected):
    program = Program(rhizo, harness).prompt()
    assert rhizo.row("ada")["state"] == "BUSY"
    sent = send(program.lead, "ada", "the schema moved")
    notice = {"systemMessage": "Rhizo: mail from @lead: subject"} if harness == "gemini" else {}
    assert shape(program(capture), "the schema moved") == expected | notice
    assert program(capture) == {}
    assert program(END[harness]) == {}
    assert (rhizo.state_of(sent["id"]), rhizo.row("ada")["state"]) == ("settled", "IDLE")


@pytest.mark.parametrize(
    ("harness", "capture", "changes"),
    [
        ("copilot", "postToolUse-in-subagent", {}),
        ("copilot", "agentStop-in-subagent", {}),
        ("cursor", "beforeSubmitPrompt", {}),
        ("cursor", "stop", {"status": "aborted"}),
        ("agy", "Stop", {"terminationReason": "CANCELED"}),
        ("hermes", "post_tool_call-write_file", {}),
        ("hermes", "on_session_end", {}),
        ("hermes", "pre_llm_call", {"extra": {"task_id": "sa-0-1f2e3d4c"}}),
    ],
)
def test_mail_stays_where_the_answer_would_not_reach_the_model(rhizo, harness, capture, changes):
    program = Program(rhizo, harness).prompt()
    sent = send(program.lead, "ada")
    assert program(capture, **changes) == {}
    assert rhizo.state_of(sent["id"]) == "queued"


def test_a_gemini_subagent_does_not_take_the_mail(rhizo):
    program = Program(rhizo, "gemini").prompt()
    program("BeforeTool-invoke_agent")
    send(program.lead, "ada", "for the parent")
    assert program("AfterTool-write_file") == {}
    shown = {"systemMessage": "Rhizo: mail from @lead: subject"}
    told = program("AfterTool-invoke_agent")
    assert shape(told, "for the parent") == specific_to("AfterTool") | shown


@pytest.mark.parametrize(
    ("harness", "capture", "expected"),
    [
        ("gemini", "BeforeTool-write_file", {"decision": "deny", "reason": TEXT}),
        (
            "copilot",
            "preToolUse-create",
            {"permissionDecision": "deny", "permissionDecisionReason": TEXT},
        ),
        (
            "cursor",
            "preToolUse-Write",
            {"permission": "deny", "agent_message": TEXT, "user_message": TEXT},
        ),
        ("hermes", "pre_tool_call-write_file", {"action": "block", "message": TEXT}),
    ],
)
def test_an_edit_under_a_lock_is_denied(rhizo, harness, capture, expected):
    rhizo.shell("git init -q")
    program = Program(rhizo, harness).prompt()
    assert program(capture) == {}
    program.lead.call("lock.acquire", name="file:a.py", ttl=60)
    assert shape(program(capture), "a.py is locked by lead") == expected


@pytest.mark.parametrize(
    ("harness", "end", "start"),
    [
        ("gemini", "SessionEnd-clear", "SessionStart-clear"),
        ("hermes", "on_session_finalize-clear", "pre_llm_call"),
    ],
)
def test_a_new_conversation_keeps_the_name(rhizo, harness, end, start):
    program = Program(rhizo, harness).prompt()
    rhizo("open", "renamed", "--session-id", f"{harness}:{program.session}")
    program(end)
    program.session = str(uuid.uuid4())
    program(start)
    assert rhizo.call("session.get", key=f"{harness}:{program.session}")["agent"] == "renamed"


@pytest.mark.parametrize(
    ("harness", "start", "end"),
    [
        ("gemini", "SessionStart", "SessionEnd-clear"),
        ("copilot", "sessionStart", "sessionEnd"),
        ("cursor", "sessionStart", "sessionEnd"),
        ("hermes", "pre_llm_call", "on_session_finalize"),
    ],
)
def test_a_session_is_on_the_roster_from_its_start_to_its_end(rhizo, harness, start, end):
    program = Program(rhizo, harness)
    program(start)
    assert rhizo.row("ada")["harness"] == harness
    program(end, reason="exit")
    assert not rhizo.row("ada")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("path"), inner),
    max_leaves=3,
)


@pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda adapter: adapter.name)
@settings(max_examples=60)
@given(data=st.data())
def test_a_field_of_any_type_gives_a_valid_event_or_none(adapter, data):
    file = data.draw(st.sampled_from(sorted((PAYLOADS / adapter.name).iterdir())))
    payload = Payload(json.loads(file.read_text()))
    payload[data.draw(st.sampled_from(sorted(payload)))] = data.draw(JSON)
    event = hooks.translate(adapter, file.stem.partition("-")[0], payload)
    assert event is None or event.model_validate(event.model_dump()) == event
