import os
from datetime import datetime, timedelta

import pytest

from rhizod.core.config.activity import seconds_in
from tests.harness.activity.support import ClaudeLog, CodexLog, Speaker, pairs
from tests.support.host import kill, send, until

HOUR = 3600


def listed(host, **settings):
    with host.client(settings=settings) as client:
        return [row["session"] for row in client.call("activity.sessions")["sessions"]]


def row_of(host, key, **params):
    rows = host.call("activity.sessions", **params)["sessions"]
    (row,) = [row for row in rows if row["session"] == key] or [None]
    return row


def test_recency_goes_by_the_times_in_files_that_were_touched_lately(archive):
    inside = CodexLog(archive.folder, ago=24 * HOUR - 600).turn("Hi.")
    os.utime(ClaudeLog(archive.folder).turn("Its file says that it is old.").path, (0, 0))
    outside = ClaudeLog(archive.folder, ago=24 * HOUR + 60).turn("Hi.")
    slightly_ahead = ClaudeLog(archive.folder, ago=-240).turn("Hi.")
    ClaudeLog(archive.folder, ago=-HOUR).turn("Far ahead.")
    undated = ClaudeLog(archive.folder)
    undated.write(undated.line("user", "Hi.", timestamp=None))

    assert listed(archive) == [slightly_ahead.key, inside.key]
    assert listed(archive, **{"sessions.recent_window": "1h30m"}) == [slightly_ahead.key]
    assert listed(archive, **{"sessions.recent_window": "2d"})[2:] == [outside.key]
    assert listed(archive, **{"sessions.recent_window": "0s"}) == []
    row = row_of(archive, inside.key)
    assert (row["status"], row["delivery_capable"], row["branch"]) == ("recent", False, "main")
    last, until_then = map(datetime.fromisoformat, (row["last_activity_at"], row["recent_until"]))
    assert until_then - last == timedelta(hours=24)
    assert row_of(archive, inside.key, debug=True)["status"] == "recent (catalog)"


def test_at_most_64_recent_rows_are_listed(archive):
    logs = [ClaudeLog(archive.folder, ago=60 * n).prompt() for n in range(70)]
    ran = archive("sessions", "--json")
    assert [row["session"] for row in ran.json["sessions"]] == [log.key for log in logs[:64]]
    assert ran.json["recent_sessions"]["omitted"] == 6
    assert "6 more" in ran.err


@pytest.mark.parametrize("span", ["", "h", "-1h", "24 hours", "٣h"])
def test_a_bad_window_is_refused(span):
    with pytest.raises(ValueError, match="length of time"):
        seconds_in(span)


def test_a_session_is_live_then_recent_then_live_again(rhizo, refused):
    rhizo.shell("git init -q -b paging && mkdir src")
    api, lead = Speaker(rhizo, "api", cwd=rhizo.cwd / "src"), rhizo.agent("lead")
    api.turn("Hello.")
    row = row_of(rhizo, api.key)
    assert (row["name"], row["status"], row["delivery_capable"]) == ("api", "live", True)
    assert (row["branch"], row["worktree"]) == ("paging", str(rhizo.cwd))
    found = rhizo.call("history.search", text="Hello.")["sessions"]
    (match,) = (each for each in found if each["session"] == api.key)
    assert (match["branch"], match["worktree"]) == ("paging", str(rhizo.cwd))
    own_view = api.shell().call("activity.sessions", here=True, debug=True)["sessions"]
    assert {"live (direct, self)"} == {r["status"] for r in own_view if r["session"] == api.key}
    assert api.key in rhizo("sessions").out
    assert send(lead, api.key)["recipient"] == send(lead, api.session.upper())["recipient"] == "api"

    kill(api.process.pid)
    until(lambda: row_of(rhizo, api.key)["status"] == "recent")
    with refused("recent_not_live") as caught:
        send(lead, api.session, force=True)
    assert "recent, not live" in caught.value.message
    assert send(lead, "api")["inbox_depth"] == 3
    assert ("text", "Hello.") in pairs(lead.call("history.read", session=api.key)["items"])

    Speaker(rhizo, None, session=api.session)
    assert row_of(rhizo, api.key)["status"] == "live"


def test_an_id_does_not_reach_the_session_that_took_its_name(rhizo, refused):
    api, lead = Speaker(rhizo, "api"), rhizo.agent("lead")
    old, api.session = api.key, f"{api.session}-next"
    api("SessionStart-clear")
    assert send(lead, api.key)["recipient"] == "api"
    with refused("recent_not_live"):
        send(lead, old)


def test_a_session_that_never_used_rhizo_takes_no_mail(archive):
    log = CodexLog(archive.folder).turn("Hi.")
    ran = archive("send", "--to", log.id, "--subject", "S", "--body", "B", code=1)
    assert "recent, not live" in ran.err


def test_a_session_with_no_hooks_is_live_while_its_harness_runs(rhizo):
    owner = rhizo.owner()
    key = f"claude:bare-{owner.pid}"
    rhizo.agent("bare", owner=owner, session_id=key)
    assert row_of(rhizo, key, debug=True)["status"] == "live (no hooks)"
    assert send(rhizo.agent("lead"), key)["recipient"] == "bare"
    kill(owner.pid)
    until(lambda: not row_of(rhizo, key))
