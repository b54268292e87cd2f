"""What a person reads: `who`, `inbox`, `log`, the notes of waits, and `top`."""

import os

from tests.client.watching.test_top import in_asyncio, showing, top
from tests.support.host import drain, send, until


def at_terminal(host, *args):
    keyboard, screen = os.openpty()
    try:
        host.start(*args, stdout=screen, env={"NO_COLOR": "1", "COLUMNS": "100"}).finish()
        os.write(screen, b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += os.read(keyboard, 65536)
        return shown.decode()
    finally:
        os.close(keyboard)
        os.close(screen)


def test_people_get_text_and_pipes_keep_their_fields(rhizo):
    api, _ = rhizo.agent("api"), rhizo.agent("web")
    api.call("agent.status", state="busy")
    api.call("agent.tag", action="set", tags=["db"])
    send(api, "web", "one\x1b[2J", subject="Schema")
    send(api, "web", "two")

    who = at_terminal(rhizo, "who")
    assert who.split()[:3] == ["AGENT", "STATE", "BRANCH"]
    assert all(word in who for word in ("working", "deaf"))
    assert "LISTENER" in rhizo("who").out
    assert "│ one\\x1b[2J" in at_terminal(rhizo, "inbox", "web")
    assert len(rhizo("inbox", "web").json) == 2
    log = rhizo("log", "--all").out
    assert all(words in log for words in ("api is working", "tags to db", 'to web: "Schema"'))

    assert "More mail waits for 'web' (1)" in rhizo("listen", "web").err
    timed_out = rhizo("listen", "api", "--timeout", "0.05")
    assert (timed_out.out, "timed out" in timed_out.err) == ("", True)


@in_asyncio
async def test_top_leads_with_what_needs_the_person_and_answers_it(rhizo):
    api = rhizo.agent("api")
    api.call("task.create", id="schema", title="Orders table")
    send(api, "human", "[bold]Ship?")

    async with top(rhizo, size=(100, 30)) as pilot:
        await showing(pilot, "Needs you 1", r"\[bold\]Ship", "schema .* Orders table")
        await pilot.press("a")
        await showing(pilot, "y allow")
        await pilot.press("y")
        await pilot.told("answer is queued")
    assert until(lambda: drain(api))[0]["body"] == "Yes."
