"""Opening, finding and polling pull requests with the real gh, and each way in which that fails."""

import json
import shutil
from pathlib import Path

from rhizod.work.forge.interface import Description, Link, Status
from tests.support.github import Reply
from tests.work.forge.support import opened, refusal

PLAIN = Description("Orders", [("Task", "Add orders.")])


def outcomes(checks):
    return {each.name: each.outcome for each in checks}


async def test_a_pull_request_is_opened_once_and_found_again(forge, github):
    branch, title = "rhizo/{branch}", "--web @ann {owner} $(id) fixes #3\nnext"
    github.colleague_pushes({"a": "1\n"}, branch=branch)
    github.open_pull(branch, fork="mallory")
    assert await forge.find(branch) is None

    description = Description(title, [("Task", "@cole, fixes #4 <!-- x -->")], closes="#5")
    link = await forge.open(branch, "main", description)
    pull = github.pulls[2]
    assert link == Link(2, pull.url)
    assert pull.title == "--web @ ann {owner} $(id) fixes # 3 next"
    assert await forge.open(branch, "main", description) == link

    pull.close()
    await forge.open(branch, "main", Description("", []))
    assert github.pulls[3].title == "rhizo/{branch}"
    github.pulls[3].close()
    github.open_pull(branch, fork="mallory")
    github.page_size = 1
    assert (await forge.find(branch)).number == 3

    pull.reopen()
    pull.merge("squash", with_body=True)
    assert (github.closed_issues, github.mentioned) == ({"#5"}, set())
    error = await refusal("forge_failed", forge.open("rhizo/unpushed", "main", PLAIN))
    assert "must be a branch" in error.message


async def test_one_query_tells_every_state(forge, github):
    merged, closed = opened(github, "rhizo/merged"), opened(github, "rhizo/closed")
    conflicting, quiet = opened(github, "rhizo/conflict", {"a": "1\n"}), opened(github)
    merged.merge("squash", delete_branch=True)
    closed.close()
    github.check(github.colleague_pushes({"a": "2\n"}), "tests", "FAILURE")

    found = await forge.statuses([1, 2, 3, 4, 99], "main")
    assert found.pull_requests == {
        1: Status("merged", merged.head, merged.merge_commit),
        2: Status("closed", closed.head),
        3: Status("open", conflicting.head, has_conflict=True),
        4: Status("open", quiet.head),
    }
    assert outcomes(found.base_checks) == {"CI / tests": "failed"}
    assert github.count() == 1

    github.knows_mergeability, activities = False, {""}
    for act in (
        lambda: conflicting.comment("ann", "Why?"),
        lambda: conflicting.review("ann", "COMMENTED", inline=[("a", 1, "No")]),
        lambda: conflicting.comments[0].edit("Why not?"),
    ):
        act()
        status = (await forge.statuses([3], "gone")).pull_requests[3]
        assert not status.has_conflict
        assert status.activity not in activities
        activities.add(status.activity)


async def test_only_the_latest_run_of_a_check_counts(forge, github):
    pull = opened(github)
    for name in ("mended", "again", "running"):
        pull.fail_check(name)
    before = (await forge.statuses([1], "main")).pull_requests[1].checks
    pull.pass_check("mended")
    pull.fail_check("again")
    pull.start_check("running")
    pull.pass_check("again", workflow="Docs")
    pull.fail_check("twice")
    pull.pass_check("twice", event="push")
    pull.check("cancelled", "CANCELLED")
    pull.check("skipped", "SKIPPED", url="javascript:alert(1)")
    pull.check("slow", "TIMED_OUT")
    pull.check("jenkins\u202e\n" + "x" * 300, "ERROR", is_status=True)
    pull.start_check("deploy", is_status=True)
    github.page_size = 5

    checks = (await forge.statuses([1], "main")).pull_requests[1].checks
    assert sorted((each.name, each.outcome) for each in checks) == [
        ("CI / again", "failed"),
        ("CI / cancelled", "stopped"),
        ("CI / mended", "passed"),
        ("CI / running", "pending"),
        ("CI / skipped", "passed"),
        ("CI / slow", "failed"),
        ("CI / twice", "failed"),
        ("CI / twice", "passed"),
        ("Docs / again", "passed"),
        ("deploy", "pending"),
        (f"jenkins {'x' * 191}…", "failed"),
    ]
    assert not {each.id for each in before} & {each.id for each in checks}
    assert [each.name for each in checks if not each.url] == ["CI / skipped"]


async def test_a_poll_of_25_costs_a_point_for_each_hundred_checks(forge, github):
    pulls = [opened(github, f"rhizo/{n}") for n in range(26)]
    assert len((await forge.statuses(range(1, 26), "main")).pull_requests) == 25
    assert github.points == 1
    for pull in pulls[:5]:
        for n in range(101):
            github.check(pull.heads[-1], f"job {n}", "SUCCESS")
    found = (await forge.statuses(range(1, 27), "main")).pull_requests
    assert [len(each.checks) for each in found.values()] == [101] * 5 + [0] * 21
    assert github.points == 1 + 3


async def test_an_enterprise_server_is_asked_for_no_new_fields(clone, github):
    opened(github).fail_check(log="boom")
    github.logged_out = True
    forge = await clone.forge("git@ghe.invalid:Acme/Shop.git", GH_ENTERPRISE_TOKEN=github.token)
    [check] = (await forge.statuses([1], "main")).pull_requests[1].checks
    assert "boom" in await forge.log_end(check)
    assert await forge.comments(1) == []
    github.colleague_pushes({"b": "1\n"}, branch="rhizo/b")
    assert (await forge.open("rhizo/b", "main", PLAIN)).number == 2
    assert all(each.path.startswith("/api/") for each in github.requests)
    assert " event " not in github.requests[0].body


async def test_each_failure_has_its_code_and_passes(forge, github):
    opened(github).fail_check()
    [check] = (await forge.statuses([1], "main")).pull_requests[1].checks
    github.retry_after = 900
    for switch, value, code in (
        ("offline", True, "offline"),
        ("logged_out", True, "logged_out"),
        ("refuses_token", True, "logged_out"),
        ("rate_limit", "primary", "rate_limited"),
        ("rate_limit", "secondary", "rate_limited"),
    ):
        setattr(github, switch, value)
        error = await refusal(code, forge.statuses([1], "main"))
        if code == "rate_limited":
            assert 890 < error.details["retry_after"] < 910
        await refusal(code, forge.open("rhizo/orders", "main", PLAIN))
        await refusal(code, forge.log_end(check))
        setattr(github, switch, False)
    assert await forge.find("rhizo/orders")


async def test_a_bad_reply_is_never_taken_for_an_answer(forge, github):
    nulls = {"data": {"repository": {"pr1": None, "pullRequests": {}, "pullRequest": {}}}}
    for github.fixed_reply in (Reply(), Reply(200, nulls)):
        await refusal("forge_failed", forge.statuses([1], "main"))
        await refusal("forge_failed", forge.find("rhizo/orders"))
        await refusal("forge_failed", forge.comments(1))
        await refusal("forge_failed", forge.open("rhizo/orders", "main", PLAIN))
    for github.fixed_reply in (
        Reply(200, "<html>Sign in to the Wi-Fi</html>"),
        Reply(502, "Bad Gateway"),
        Reply(200, nulls | {"errors": [{"message": "Timed out", "path": ["repository", "pr1"]}]}),
    ):
        await refusal("forge_failed", forge.statuses([1], "main"))


async def test_nulls_in_optional_parts_count_as_empty(forge, github):
    def commit(oid, *runs):
        return {"oid": oid, "statusCheckRollup": {"contexts": {"nodes": runs}}}

    def pull(last_commit):
        fields = dict.fromkeys(("mergeable", "mergeCommit", "comments", "reviews"))
        return fields | {"state": "OPEN", "headRefOid": head, "commits": {"nodes": [last_commit]}}

    head = opened(github).head
    run = {"id": "1", "name": "lint", "status": "QUEUED", "checkSuite": {"workflowRun": None}}
    data = {"ref": None, "pr1": pull({"commit": commit(head, None, run)})}
    github.fixed_reply = Reply(200, {"data": {"repository": data}})
    found = (await forge.statuses([1], "main")).pull_requests[1]
    assert outcomes(found.checks) == {"lint": "pending"}

    github.pulls[1].pass_check()
    data["pr1"] = pull({"commit": commit("0" * 40, run)})  # the list of commits lags
    github.on("graphql", lambda: setattr(github, "fixed_reply", None), after=True)
    found = (await forge.statuses([1], "main")).pull_requests[1]
    assert outcomes(found.checks) == {"CI / tests": "passed"}


async def test_an_unknown_repository_names_the_setting(clone, github):
    forge = await clone.forge("https://github.com/acme/other")
    error = await refusal("forge_failed", forge.statuses([1], "main"))
    assert "acme/other" in error.message
    assert "github.repo" in error.hint


async def test_no_token_reaches_an_error(clone, github):
    github.fixed_reply = Reply(403, {"message": f"A proxy refused {github.token} /log?sig=SECRET"})
    stored = await refusal("forge_failed", (await clone.forge()).find("x"))
    assert "A proxy refused" in stored.message
    assert "SECRET" not in stored.message
    assert github.token not in json.dumps(stored.as_json())
    github.token = "0123456789abcdef" * 2  # of the old kind, which has no telling shape
    github.fixed_reply = Reply(403, {"message": f"A proxy refused {github.token}"})
    forge = await clone.forge(GH_TOKEN=github.token)
    given = await refusal("forge_failed", forge.find("x"))
    assert github.token not in json.dumps(given.as_json()) + repr(forge)


async def test_the_last_of_the_allowance_is_left_alone(clone, forge, github):
    github.allowance_left = 400
    assert await forge.find("x") is None
    error = await refusal("rate_limited", (await clone.forge()).find("x"))
    assert error.details["retry_after"] > 3000
    assert github.count() == 1


async def test_without_gh_on_path_the_fetched_one_is_used(clone, github, monkeypatch):
    (programs := clone.host.folder / "only-git").mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("RHIZO_FETCH_SERVER", "false")
    forge = await clone.forge(PATH=str(programs))
    error = await refusal("forge_failed", forge.find("x"))
    assert error.message == "gh is not on PATH, and fetch_server is off."
    Path(clone.host.home.data, "gh").symlink_to(github.folder)
    assert await forge.find("x") is None
