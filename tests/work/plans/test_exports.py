"""The JSON of task-master, beads and gh."""

import json

import pytest

from tests.work.plans.support import graph, notes, read, refusal


def item(name, *needs, **fields):
    return {"id": name, "title": f"Do {name}", "dependencies": list(needs), **fields}


TASKS = [
    item(1, status="done", priority="high", details="With care", testStrategy="Run it"),
    item(2, 3, subtasks=[item(1, status="done"), item(2, 1, "4.1")]),
    item("3", "1", priority="low"),
    item(4, status="cancelled", subtasks=[item(1)]),
    item(5, 2, status="deferred"),
]


@pytest.mark.parametrize("value", [{"tasks": TASKS}, {"master": {"tasks": TASKS}}, TASKS])
@pytest.mark.parametrize("wrapper", ["{}", "The plan:\n```json\n{}\n```"])
def test_task_master(value, wrapper):
    text = wrapper.format(json.dumps(value, indent=1))
    assert graph(text) == "1 3<1 4 2<3,4 5<2"
    plan = read(text)
    assert plan.format == "task-master"
    assert [(task.status, task.priority) for task in plan.tasks] == [
        *[("completed", 1), ("open", 3), ("cancelled", 2), ("open", 2), ("open", 4)]
    ]
    assert plan.tasks[0].spec == "# Do 1\n\n## Details\n\nWith care\n\n## Test strategy\n\nRun it"
    assert "Do 1 (subtask 1, done)" in plan.tasks[3].spec
    assert text.split("\n")[plan.tasks[1].line].strip() == '"id": "3",'
    assert graph(text, fine=True) == "1 3<1 2.1<3 4.1 2.2<3,2.1,4.1 5<2.1,2.2"


def test_each_tag_has_ids_of_its_own():
    tag = {"tasks": [item(1), item(2, 1)]}
    text = json.dumps({"New UI": tag, "master": tag})
    assert graph(text) == "new-ui.1 new-ui.2<new-ui.1 1 2<1"
    assert "New UI" in notes(text)


def beads(*records):
    return "\n".join(map(json.dumps, records))


def link(target, kind="blocks"):
    return {"depends_on_id": target, "type": kind}


def test_a_parent_waits_for_its_children_and_they_for_its_blockers():
    text = beads(
        item("epic", link("base"), link("leaf")),
        item("part", link("epic", "parent-child")),
        item("leaf", link("part", "parent-child"), link("epic"), link("old", "related")),
        item("base", link("gone"), priority=0, status="closed", design="Plain"),
        item("gone", status="tombstone"),
        item("next", link("epic", "Waits_for"), link("base", "conditional-blocks")),
    )
    assert graph(text) == "base leaf<base part<base,leaf epic<base,leaf,part next<epic,base"
    plan = read(text)
    base = plan.tasks[0]
    assert (plan.format, base.status, base.priority, base.line) == ("beads", "completed", 0, 4)
    assert base.spec == "# Do base\n\n## Design\n\nPlain"
    assert "left out: gone." in notes(text) and "left out: related." in notes(text)


def test_only_a_listing_of_beads_may_lack_a_dependency():
    bead = item("bd-1", link("bd-9"))
    assert "Line 1: the dependency 'bd-9' is not in the plan" in refusal(beads(bead))
    assert "on the board: bd-9." in notes(json.dumps([bead]))


def issues(*bodies, **fields):
    url = "https://forge.example/o/r/issues/"
    listed = [
        {"number": n, "title": f"Fix {n}", "body": body, "url": f"{url}{n}", **fields}
        for n, body in enumerate(bodies, 1)
    ]
    return json.dumps(listed[::-1])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Depends on #1 and #2.", "issue-1 issue-2"),
        ("**Blocked by:** o/r#2", "issue-2"),
        ("blocked by https://forge.example/o/r/issues/1", "issue-1"),
        ("## Depends on\r\n\r\n- [ ] #1 the schema\r\n- #2", "issue-1 issue-2"),
        ("Like #1. Not blocked by #2.", ""),
        ("`depends on #1` <!-- depends on #2 -->", ""),
        ("Depends on other/repo#1", ""),
    ],
)
def test_issues_wait_only_for_those_that_they_name(body, expected):
    tasks = read(issues("", None, body)).tasks
    assert [task.id for task in tasks] == ["issue-1", "issue-2", "issue-3"]
    assert [task.depends_on for task in tasks] == [(), (), tuple(expected.split())]


def test_an_issue_loses_its_hidden_text_and_comments():
    text = issues(
        "Seen<!-- unseen -->. Depends on #9", title="Fix\u200b it", comments=[{"body": "Hi"}]
    )
    (task,) = read(text).tasks
    assert (task.title, task.spec) == ("Fix it", "# Fix it\n\nSeen. Depends on #9")
    assert task.issue == "https://forge.example/o/r/issues/1"
    assert all(word in notes(text) for word in ("Hidden text", "Comments", "#9 (named by #1)"))


@pytest.mark.parametrize(
    ("fields", "status", "priority"),
    [
        ({"state": "CLOSED", "labels": [{"name": "bug"}, {"name": "P0"}]}, "completed", 0),
        ({"state": "CLOSED", "stateReason": "NOT_PLANNED"}, "cancelled", 2),
        ({"state": "OPEN", "labels": [{"name": "priority: low"}]}, "open", 3),
        ({"labels": [{"name": "low-hanging fruit"}, {"name": "not urgent"}]}, "open", 2),
    ],
)
def test_an_issues_state_and_labels(fields, status, priority):
    (task,) = read(issues("", **fields)).tasks
    assert (task.status, task.priority) == (status, priority)


def test_a_list_without_bodies_says_how_to_get_them():
    text = '[{"number": 7, "title": "Fix"}]'
    assert read(text).tasks[0].issue == "#7"
    assert "--json number,title,body" in notes(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"tasks": [\n{"id": 1,\n]}', "bad_plan: Line 3: the JSON cannot be read"),
        ('{"tasks": [\n{"id": 1, "title": 5}]}', "Line 2: 'title' should be a valid string"),
        ('{"tasks": [\n{"id": {}, "title": "a"}]}', "Line 2: 'id' should be"),
        ('{"tasks": [\n{"title": "a"}]}', "Line 2: 'id' is missing"),
        ('{"tasks": 3}', "Line 1: 'tasks' should be a valid list"),
        ('{"tasks": []}', "The plan has no tasks"),
        ("[]", "there are no tasks"),
        ('{"name": "shop"}', "this JSON is not a plan"),
        ('[{"title": "a"}]', "has no number. Use: gh issue list --json number,title,body"),
        ('[{"number": 1}]', "has no title"),
        ('{"a":' * 5000, "nested too deeply"),
        (beads(item("a"), item("A")), "Line 2: the id 'a' is already used on line 1"),
        (beads(item("a", link("b")), item("b", link("a"))), "a (line 1) -> b (line 2) -> a"),
        (json.dumps({"tasks": [item(1, 7)]}), "bad_graph: Line 1: the dependency '7' is not"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_export_is_refused_with_its_line(text, expected):
    assert expected in refusal(text)


def test_a_terminals_colour_codes_change_nothing():
    plain = "## Schema\n- [ ] Add it\n## API\n- [ ] Serve it\n"
    assert read(plain.replace("## API", "\x1b[1;32m## API\x1b[0m")) == read(plain)
