"""Comments and logs, read with the real gh."""

from rhizod.work.forge._github.logs import LONGEST
from tests.support.github import Reply
from tests.work.forge.support import opened, refusal


def seen(comments):
    return [(each.author, each.text, each.asks_for_changes, each.place) for each in comments]


async def test_only_the_text_of_people_with_write_access_is_returned(forge, github):
    pull = opened(github)
    github.permissions |= {"max": "maintain", "ann[bot]": "write"}
    pull.comment("ann", "Use `<b>`<!-- SECRET -->\u200b.")
    for author in ("rita", "mallory", "ann[bot]", None):
        pull.comment(author, "SECRET")
    for editor in ("rita", "ann[bot]"):
        pull.comment("max", "Fine").edit("SECRET", editor)
    pull.review("mallory", "CHANGES_REQUESTED", "SECRET", [("a\u202e\nb", 3, "SECRET")])
    pull.reply(pull.threads[0], "max", "Round it.")
    pull.reply(pull.threads[0], "rita", "SECRET")
    expected = [
        ("ann", "Use `<b>`.", False, ""),
        *(
            (author, None, False, "")
            for author in ("rita", "mallory", "ann", "ghost", "max", "max")
        ),
        ("mallory", None, True, ""),
        ("mallory", None, True, "a b:3"),
        ("max", "Round it.", True, "a b:3"),
        ("rita", None, True, "a b:3"),
    ]
    assert seen(await forge.comments(1)) == expected
    assert (github.points, github.count("rest")) == (1, 4)

    github.page_size = 2
    assert seen(await forge.comments(1)) == expected
    assert github.count("rest") == 4


async def test_what_no_longer_stands_is_left_out(forge, github):
    pull = opened(github)
    pull.review("pat", "PENDING", "draft", [("a", 1, "draft")])
    pull.review("ann", "DISMISSED", "dismissed", [("a", 1, "dismissed")])
    pull.review("ann", "COMMENTED", "hidden").is_minimized = True
    pull.comment("ann", "hidden").is_minimized = True
    pull.comment("ann", "<!-- nothing to see -->")
    pull.review("ann", "COMMENTED", inline=[("a", 1, "resolved")])
    pull.threads[-1].is_resolved = True
    pull.review("ann", "CHANGES_REQUESTED", "replaced", [("a", 1, "replaced")])
    pull.review("cole", "CHANGES_REQUESTED")
    pull.review("ann", "APPROVED", inline=[("a", 2, "A nit")])
    pull.review("pat", "COMMENTED", inline=[("a", 4, "Rename"), ("b", None, "Drop")])
    pull.threads[-2].is_outdated = True
    pull.review("ann", "CHANGES_REQUESTED", "On second thought")
    assert seen(await forge.comments(1)) == [
        ("cole", "", True, ""),
        ("ann", "A nit", False, "a:2"),
        ("pat", "Rename", True, "a:4"),
        ("pat", "Drop", True, "b"),
        ("ann", "On second thought", True, ""),
    ]


async def test_a_failed_lookup_decides_nothing_and_an_answer_expires(forge, github, monkeypatch):
    def answer_lookup_with(reply):
        github.on("rest", lambda: setattr(github, "fixed_reply", reply))
        github.on("rest", lambda: setattr(github, "fixed_reply", None), after=True)

    opened(github).comment("ann", "Hello")
    for reply in (Reply(), Reply(403, {"message": "Forbidden"}), Reply(500, "")):
        answer_lookup_with(reply)
        await refusal("forge_failed", forge.comments(1))
    monkeypatch.setattr("rhizod.work.forge._github.writers.LIFETIME", 0)
    answer_lookup_with(Reply(404, {"message": "ann is not a user"}))
    assert (await forge.comments(1))[0].text is None
    assert (await forge.comments(1))[0].text == "Hello"
    github.permissions["ann"] = "read"
    assert (await forge.comments(1))[0].text is None


async def test_a_crowd_hides_no_reviewer_and_costs_little(forge, github, monkeypatch):
    monkeypatch.setattr("rhizod.work.forge._github.writers.MOST_LOOKUPS", 2)
    monkeypatch.setattr("rhizod.work.forge._github.comments.MOST_PAGES", 2)
    pull = opened(github)
    for _ in range(12):
        pull.comment("mallory", "Spam")
    pull.comment("ann", "Hello")
    for n in range(5):
        pull.comment(f"stranger{n}", "Spam")
    github.page_size = 4
    comments = await forge.comments(1)
    assert [each.text for each in comments if each.text] == ["Hello"]
    assert (github.count("graphql"), github.count("rest")) == (2, 2)


async def test_the_end_of_each_kind_of_log(forge, github):
    pull = opened(github)
    pull.fail_check("short", "FAILED test_total\u200b")
    huge = pull.fail_check("huge", f"{'x' * 100}\n" * 50_000 + "the last line")
    pull.fail_check("expired", None)
    pull.fail_check("app", summary="2 problems<!-- SECRET -->", url="https://ci.example/7")
    pull.fail_check("status", "Build 7 failed", is_status=True)
    pull.fail_check("foreign", url=f"https://evil.example/x/y/actions/runs/1/job/{huge.id + 99}")
    checks = (await forge.statuses([1], "main")).pull_requests[1].checks
    ends = {each.name.removeprefix("CI / "): await forge.log_end(each) for each in checks}

    failed = "Error: Process completed with exit code 1."
    assert ends["huge"].endswith(f"the last line\n{failed}")
    assert LONGEST - 200 < len(ends.pop("huge")) <= LONGEST
    assert ends == {
        "short": f"Run make test\nmake test\nFAILED test_total\n{failed}",
        "expired": "",
        "app": "2 problems",
        "status": "Build 7 failed",
        "foreign": "",
    }
    paths = [each.path for each in github.requests if each.kind == "rest"]
    assert len(paths) == 4
    assert all(path.startswith("/repos/acme/shop/actions/jobs/") for path in paths)

    pull.pass_check("status", is_status=True)
    assert await forge.log_end(next(each for each in checks if each.name == "status")) == ""
