import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.bus.mail.message import Envelope
from rhizod.harness.sessions.delivery import mail_frames
from rhizod.harness.sessions.events import paths_in_patch
from tests.harness.adapters.support import Window
from tests.support.host import send

swelling = st.text("a\n\x00é\U000e0001<_", min_size=1, max_size=4)
paths = st.text("ab /.*é:", min_size=1).map(str.strip).filter(bool)
HOOKS = ["UserPromptSubmit", "PreToolUse-Bash", "PostToolBatch", "Stop", "FileChanged"]
steps = st.lists(
    st.tuples(st.sampled_from(HOOKS), st.booleans())
    | st.tuples(st.sampled_from(["lead", "bob"]), st.sampled_from(["task", "status"])),
    max_size=14,
)


@settings(max_examples=40)
@given(swelling, st.integers(1, 9000))
def test_a_framed_message_fits_however_its_text_swells(text, times):
    fields = {"id": "m", "sender": "bob", "host": "h", "type": "task", "urgency": "soon"}
    message = Envelope.model_construct(
        **fields, subject=text * 250, body=text * times, redelivered=True
    )
    assert len(mail_frames.frame(message).encode()) < mail_frames.MAIL_BYTES


@given(st.lists(st.tuples(st.sampled_from(["Add File", "Update File", "Move to"]), paths)), paths)
def test_a_patch_names_its_files_and_none_that_it_quotes(headers, quoted):
    hunks = [f"*** {verb}: {path}\r\n+*** Delete File: {quoted}\r\n" for verb, path in headers]
    assert paths_in_patch("".join(hunks)) == [path for _, path in headers]


@pytest.mark.slow
def test_whatever_the_order_of_hooks_and_sends_each_message_is_heard_once_in_order(rhizo):
    (rhizo.cwd / ".rhizo.toml").write_text("wake_limit = 1000")
    claude = Window(rhizo, name="ann").start()
    senders = {name: rhizo.agent(name) for name in ("lead", "bob")}

    @settings(max_examples=30)
    @given(steps)
    def check(steps):
        sent, heard = [], ""
        for what, how in steps:
            if what in senders:
                sent.append(f"[{what} {len(sent)}]")
                send(senders[what], "ann", sent[-1], type=how)
            else:  # a hook that does not confirm was killed, and its text reached nobody
                heard += claude(what, confirm=how).text * how
        while rhizo.row("ann")["unread"]:
            heard += claude("UserPromptSubmit").text
        claude("Stop")

        for name in senders:
            assert re.findall(rf"\[{name} \d+\]", heard) == [s for s in sent if name in s]
        assert {each["state"] for each in rhizo.call("mail.peek", agent="ann", all=True)} <= {
            "settled"
        }

    check()
