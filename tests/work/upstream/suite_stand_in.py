"""The stand-in itself: what the other tests rely on it to notice, and to answer as GitHub does."""

import json

import pytest
from graphql import parse

from tests.support.github import GitHub, Reply, references
from tests.support.github.cost import cost
from tests.support.github.schema import schema
from tests.support.host import Host
from tests.work.landing.support import IDENTITY, Checkout


@pytest.fixture
def host():
    with Host(home="/nonexistent") as host:  # no daemon is needed
        yield host


@pytest.fixture
def github(host):
    with GitHub(host) as github:
        github.colleague_pushes({"a": "a\n"})
        yield github


def gh(host, *arguments, code=0):
    return host.spawn("gh", *arguments).finish(code)


def query(host, fields, code=0):
    text = f'query={{repository(owner: "acme", name: "shop") {{{fields}}}}}'
    return gh(host, "api", "graphql", "-f", text, code=code).json


def test_gh_opens_lists_and_reads_a_pull_request(host, github):
    github.colleague_pushes({"a": "ours\n"}, branch="topic")
    create = ("pr", "create", "-R", github.name, "-B", "main", "-H", "topic", "-t", "T", "-b", "B")
    assert gh(host, *create).text == github.pull(1).url
    assert "already exists" in gh(host, *create, code=1).err
    (pull := github.pull(1)).review("ann", "CHANGES_REQUESTED", "No", [("a", 1, "Why?")])
    job = pull.fail_check("tests", "1 failed")
    pull.pass_check("deploy", is_status=True)
    github.colleague_pushes({"a": "theirs\n"})
    fields = "mergeable,reviewDecision,statusCheckRollup"
    [listed] = gh(host, "pr", "list", "-R", github.name, "-H", "topic", "--json", fields).json
    assert (listed["mergeable"], listed["reviewDecision"]) == ("CONFLICTING", "CHANGES_REQUESTED")
    assert [e["__typename"] for e in listed["statusCheckRollup"]] == ["CheckRun", "StatusContext"]
    flag = "--allow-escape-sequences"
    flags = [flag] if flag in gh(host, "api", "--help").out else []
    log = gh(host, "api", *flags, f"repos/acme/shop/actions/jobs/{job.id}/logs").out
    assert "Z \x1b[31m1 failed" in log
    assert len(gh(host, "api", "repos/acme/shop/pulls?head=acme:topic").json) == 1

    github.page_size = 1
    pull.comment("ann", "one"), pull.comment("ann", "two")
    page = "pullRequest(number: 1) {comments(%s) {nodes {body} pageInfo {endCursor}}}"
    first = query(host, page % "first: 9")["data"]["repository"]["pullRequest"]["comments"]
    assert first["nodes"] == [{"body": "one"}]
    assert "two" in json.dumps(
        query(host, page % f'first: 9, after: "{first["pageInfo"]["endCursor"]}"')
    )
    assert query(host, page % "first: 101", 1)["errors"][0]["type"] == "EXCESSIVE_PAGINATION"
    partial = query(host, "name pullRequest(number: 9) {state}", 1)
    assert partial["data"]["repository"] == {"name": "shop", "pullRequest": None}
    assert partial["errors"][0]["type"] == "NOT_FOUND"
    assert "data" not in query(host, "noSuchField", 1)


def test_each_switch_makes_gh_fail(host, github):
    for switch, value, code, text in [
        ("offline", True, 1, "dial unix"),
        ("logged_out", True, 4, "gh auth login"),
        ("refuses_token", True, 1, "HTTP 401"),
        ("rate_limit", "primary", 1, "API rate limit"),
        ("rate_limit", "secondary", 1, "secondary"),
        ("fixed_reply", Reply(502, "<html>"), 1, "502"),
    ]:
        setattr(github, switch, value)
        assert text in gh(host, "api", "graphql", "-f", "query={viewer{login}}", code=code).err
        setattr(github, switch, None)
    assert gh(host, "api", "user").json == {"login": "pat"}


def test_pushes_are_recorded_and_main_takes_none(host, github):
    (host.folder / ".gitconfig").write_text(IDENTITY)
    clone = Checkout(host, host.cwd)
    settings = [f"--config={key}={value}" for key, value in github.origin.clone_settings.items()]
    clone.git("clone", *settings, github.origin.path, ".")
    clone.commit({"b": "b\n"})
    clone.git("push", "origin", "HEAD:main", check=False)
    clone.git("push", "origin", "HEAD:refs/heads/topic")
    pull = github.open_pull("topic")
    clone.git("commit", "--amend", "--message", "Again")
    clone.git("push", "--force", "origin", "HEAD:topic")
    pushes = [(each.branch, each.is_forced) for each in github.pushes]
    assert pushes == [("main", False), ("topic", False), ("topic", True)]
    assert github.origin.files() == {"a": "a\n"}
    fetches = github.count("fetch")
    assert (
        clone.git("ls-remote", "origin", "refs/pull/1/head").split()[0] == clone.head == pull.head
    )
    assert github.count("fetch") == fetches + 1
    github.offline = True
    assert not clone.git("ls-remote", "origin", check=False)


@pytest.mark.parametrize(("method", "commits"), [("merge", 3), ("squash", 1), ("rebase", 2)])
def test_a_merge_is_real_and_its_commits_close_issues(github, method, commits):
    github.colleague_pushes({"b": "b\n"}, "Fix #3", "topic")
    pull = github.open_pull("topic", "Title", "Closes #4, not `fixes #5`")
    pull.push({"c": "c\n"})
    before = github.colleague_pushes({"d": "d\n"})
    pull.merge(method, delete_branch=True)
    assert github.origin.branches == {"main": pull.merge_commit}
    assert list(github.origin.files()) == ["a", "b", "c", "d"]
    assert len(github.origin.git("rev-list", f"{before}..main").split()) == commits
    assert github.origin.contains("main", pull.head) == (method == "merge")
    assert github.closed_issues == {"#3", "#4"}


def test_references_count_outside_code_only():
    text = references.prose("\\@ann `@bob` a@b.c FIXES: x/y#1\n```\n@cy closes #2\n```\nfix GH-3")
    assert references.mentions(text) == {"ann"}
    assert references.closes(text, "acme/shop") == {"x/y#1", "#3"}


def test_points_match_the_example_in_githubs_manual():
    nested = (
        "repositories(first: 100) {nodes {issues(first: 50) {nodes {labels(first: 60) {nodes {id"
    )
    assert cost(schema(), parse(f"{{viewer {{{nested}{'}' * 8}"), {}) == (51, 305_100)
