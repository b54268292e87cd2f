import os

import pytest

from tests.harness.activity.support import (
    EVERY_LOG,
    SECRET,
    SHELL_TOOL,
    ClaudeLog,
    CodexLog,
    Speaker,
    pairs,
)

HOUR = 3600


def found(host, **query):
    return [row["session"] for row in host.call("history.search", **query)["sessions"]]


def pages(host, method, **params):
    cursor = None
    while True:
        yield (page := host.call(method, cursor=cursor, **params))
        if not (cursor := page["next_cursor"]):
            return


@pytest.mark.parametrize("harness", EVERY_LOG)
def test_only_words_tool_names_and_turn_marks_are_shown(archive, harness):
    log = EVERY_LOG[harness](archive.folder).noise().turn(f"Use {SECRET} for it.")
    before = log.path.read_bytes()
    assert pairs(archive.call("history.read", session=log.id)["items"]) == [
        ("tool", SHELL_TOOL[harness]),
        ("text", "Use [REDACTED:github-token] for it."),
        ("turn", "ended"),
    ]
    assert found(archive, text="FOR  it") == [log.key]
    assert found(archive, text="hidden") == found(archive, text=SECRET[:12]) == []
    assert log.path.read_bytes() == before


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize("limit", [1, 4])
def test_pages_join_up_in_both_directions(archive, newest, limit):
    log = ClaudeLog(archive.folder).turn("One.").turn("Two.").turn("Three.")
    whole = archive.call("history.read", session=log.key)["items"]
    paged = list(pages(archive, "history.read", session=log.key, newest=newest, limit=limit))
    assert {len(page["items"]) for page in paged[:-1]} == {limit}
    assert [item for page in paged[:: -1 if newest else 1] for item in page["items"]] == whole


def test_a_page_is_bounded_in_bytes(archive):
    log = ClaudeLog(archive.folder).say("word " * 50_000).say("word " * 5000).say("Last.")
    first, second = pages(archive, "history.read", session=log.id)
    assert first["items"][0]["text"].endswith("word [cut]")
    assert [len(item["text"]) for item in second["items"]] == [24_999, 5]


def test_a_cursor_survives_appending_but_not_rewriting(archive, refused):
    log = ClaudeLog(archive.folder).say("One.").say("Two.")
    cursor = archive.call("history.read", session=log.id, limit=1)["next_cursor"]
    log.say("Three.")
    rest = archive.call("history.read", session=log.id, cursor=cursor)["items"]
    assert pairs(rest) == [("text", "Two."), ("text", "Three.")]
    log.path.unlink()
    log.turn("Other.")
    with refused("cursor_expired"):
        archive.call("history.read", session=log.id, cursor=cursor)
    for method, params in (("history.read", {"session": log.id}), ("history.search", {})):
        with refused("bad_cursor"):
            archive.call(method, cursor="nonsense", **params)


def test_search_filters_and_pages_newest_first(archive, refused):
    new = CodexLog(archive.folder, ago=HOUR).turn("Añadí la paginación.")
    middle = ClaudeLog(archive.folder, cwd="/srv/billing", ago=30 * HOUR).turn("Nothing.")
    old = ClaudeLog(archive.folder, ago=300 * HOUR).turn('Added "next_cursor".')
    old.write({"type": "custom-title", "customTitle": "Paging"}, {"aiTitle": "Automatic"})

    paged = [page["sessions"] for page in pages(archive, "history.search", limit=2)]
    assert [[row["session"] for row in page] for page in paged] == [
        [new.key, middle.key],
        [old.key],
    ]
    assert [row["status"] for page in paged for row in page] == ["recent", "ended", "ended"]
    assert paged[1][0]["title"] == "Paging"
    assert found(archive, text="PAGINACIÓN") == found(archive, harness="Codex") == [new.key]
    assert found(archive, text='"next_cursor"') == found(archive, text="paging") == [old.key]
    assert found(archive, text="billing") == found(archive, since="2d", before="2h") == [middle.key]
    assert found(archive, before="2001-01-01") == []
    with refused("invalid_params"):
        found(archive, since="yesterday")
    with refused("no_history"):
        found(archive, harness="vim")


def test_a_search_goes_on_from_the_middle_of_a_large_file(archive):
    log = ClaudeLog(archive.folder).prompt()
    with log.path.open("ab") as file:
        for _ in range(70):
            file.seek(file.truncate(file.tell() + 1024 * 1024))
            file.write(b"\n")
            file.flush()
    log.turn("The needle.")
    first, second = pages(archive, "history.search", text="needle")
    assert (first["sessions"], second["sessions"][0]["excerpt"]) == ([], "The needle.")
    assert "The needle." in archive("history", "search", "needle").out
    assert "[text] The needle." in archive("history", "read", log.id).out


def test_subagents_links_and_pipes_are_not_sessions(archive, refused):
    real = ClaudeLog(archive.folder).turn("Real.")
    helper = CodexLog(archive.folder, source={"subagent": {}}).turn("HIDDEN")
    real.path.with_name("link.jsonl").symlink_to(real.path)
    os.mkfifo(real.path.with_name("pipe.jsonl"))
    real.path.with_name("folder.jsonl").mkdir()
    real.path.with_name("empty.jsonl").touch()
    assert found(archive) == [real.key]
    for session in (helper.id, "link", "pipe", "folder"):
        with refused("unknown_session"):
            archive.call("history.read", session=session)


def test_the_index_follows_the_files_and_outlives_damage(archive):
    first, second = (ClaudeLog(archive.folder, ago=n).turn("Hi.") for n in (10, 20))
    assert found(archive) == [first.key, second.key]
    second.ago = 0
    second.turn("Again.")
    assert found(archive) == [second.key, first.key]
    first.path.unlink()
    assert found(archive) == [second.key]
    (archive.folder / "rhizo/data/transcripts.db").write_text("not a database" * 100)
    assert found(archive) == [second.key]


def test_a_private_session_has_no_history(archive, refused):
    log = ClaudeLog(archive.folder).turn("Hush.")
    assert archive("session", "visibility", log.id, "private").text == f"{log.key} is private."
    assert found(archive) == found(archive, text="hush") == []
    assert archive.call("activity.sessions")["sessions"] == []
    with refused("session_private"):
        archive.call("history.read", session=log.id)
    assert "Write private or public" in archive("session", "visibility", log.id, "on", code=2).err
    archive.call("session.visibility", session=log.key, visibility="public")
    assert found(archive) == [log.key]


def test_a_name_in_several_other_projects_must_say_which(own, refused):
    for project in ("shop", "bank"):
        own.shell(f"git init -q ../{project}")
        Speaker(own, "api", cwd=own.folder / project).turn(project)
    for method in ("history.read", "session.visibility"):
        with refused("ambiguous_recipient") as caught:
            own.call(method, session="api")
        assert "bank/api, shop/api" in caught.value.message
    at_home = own.client(cwd=str(own.folder / "shop"))
    assert at_home.call("history.read", session="api")["session"]["project"] == "shop"
    assert own.call("history.read", session="bank/api")["session"]["project"] == "bank"


def test_a_session_that_codex_has_archived_is_still_found(archive):
    log = CodexLog(archive.folder).turn("The quokka migration is done.")
    assert found(archive, text="quokka") == [f"codex:{log.id}"]
    (folder := archive.folder / ".codex" / "archived_sessions").mkdir(exist_ok=True)
    log.path.rename(folder / log.path.name)
    assert found(archive, text="quokka") == [f"codex:{log.id}"]
