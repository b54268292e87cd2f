"""The dependencies between a Markdown plan's tasks."""

import pytest

from tests.work.plans.support import graph, notes, read, refusal

FOUR = "- [ ] T001 Schema\n- [ ] T002 Api\n- [ ] T003 Read and write\n- [ ] T004 Docs"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (" (depends on T001)", "t001"),
        (" (Depends on: `T001` and **T002**)", "t001 t002"),
        (", which depends on T1.", "t001"),
        (" (depends on T001-T003)", "t001 t002 t003"),
        (" [deps: T001\u2013002]", "t001 t002"),
        (" (after T001 through T002)", "t001 t002"),
        (" (blocked by task 2)", "t002"),
        (" (depends on T001 (the tables), T002)", "t001 t002"),
        (" (depends on T001 for tables, T002 for routes)", "t001 t002"),
        (" (depends on T001,\n  T002)", "t001 t002"),
        ("\uff08依赖 T001、T002\uff09", "t001 t002"),
        ("\n  - **Depends on:** T001", "t001"),
        ("\n  - _Depends on: Schema, Read and write_", "t001 t003"),
        ("\n  Depends on:\n  - T001: tables\n  - T002", "t001 t002"),
        ("\n  Dependencies: none", ""),
        (" (no dependencies)", ""),
        ("\n  - _Requirements: 1.2_", "t003"),
        (", which depends on the weather", "t003"),
        (", which depends on 2 servers", "t003"),
        (" (requires Python 3.11)", "t003"),
        (" (requires 2.4 or later)", "t003"),
        (" (after 5 minutes)", "t003"),
        (", no longer blocked by T001", "t003"),
        ("\n  Dependencies: React 18", "t003"),
        ("\n  依赖\uff1areact", "t003"),
        ("\n  ```\n  depends on T001\n  ```", "t003"),
        (" <!-- depends on T009 -->", "t003"),
    ],
)
def test_spellings_of_a_dependency(words, expected):
    assert read(FOUR + words, fine=True).tasks[-1].depends_on == tuple(expected.split())


def test_a_dependency_that_names_no_task_is_noted():
    assert "were not used: line 4." in notes(f"{FOUR} (depends on legal review)", fine=True)


@pytest.mark.parametrize("fine", [False, True])
@pytest.mark.parametrize("name", ["T009", "T001-T009", "Task 9", "9"])
def test_an_unknown_dependency_is_refused(name, fine):
    message = refusal(f"{FOUR} (depends on {name})", fine)
    assert message.startswith(f"bad_graph: Line 4: the dependency '{name}' is not in the plan.")


@pytest.mark.parametrize("fine", [False, True])
def test_a_cycle_is_shown(fine):
    text = "- [ ] T1 a (depends on T3)\n- [ ] T2 b (depends on T1)\n- [ ] T3 c (depends on T2)"
    assert "t1 (line 1) -> t3 (line 3) -> t2 (line 2) -> t1." in refusal(text, fine)
    assert "t1 (line 1) -> t1." in refusal("- [ ] T1 a (depends on T1)", fine)


def test_an_ambiguous_dependency_is_refused():
    text = "- [ ] Test\n- [ ] Test\n- [ ] Ship\n  Depends on: Test"
    assert "Line 4: 'Test' could mean any of the lines 1, 2." in refusal(text, fine=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- [ ] a\n- [ ] [P] b\n- [ ] c [P]\n- [ ] d", "a b<a c<a d<b,c"),
        ("- [ ] a\n- [x] b\n- [x] c\n- [ ] d", "a b<a c<b d<a,c"),
        ("- [ ] a\n- [ ] ~~b~~\n- [ ] c", "a b<a c<a"),
        ("- [ ] T1 a\n- [ ] T2 b\n- [ ] T3 c (after T1)\n- [ ] T4 d", "t1 t2<t1 t3<t1 t4<t2,t3"),
        ("- [ ] T1 a (depends on T3)\n- [ ] T2 b\n- [ ] T3 c", "t2 t3<t2 t1<t3"),
        ("- [ ] T1 a\n- [ ] T2 [P] b (after T1)\n- [ ] T3 [P] c", "t1 t2<t1 t3<t1"),
        ("1. [ ] a\n2. [ ] b\n3. [ ] c (depends on step 1)", "a b<a c<a"),
        ("Api:\n- [ ] [P] a\n- [ ] [P] b\n\nUi:\n- [ ] [P] c", "a b c<a,b"),
        ("Steps:\n    - [ ] a\n      - [ ] b\n    - [ ] c", "a c<a"),
        ("- [ ] A1 a\n- [ ] A2 b\n- [ ] B1 c (after A1)", "a1-a a2-b<a1-a b1-c<a1-a"),
        ("- [ ] UI-1 a\n- [ ] UI-2 b\n- [ ] UI-3 c (after UI-1)", "ui-1 ui-2<ui-1 ui-3<ui-1"),
        ("- Api\n  - [ ] a\n- Ui\n  - [ ] b", "a b<a"),
        ("## A\n- [ ] a\n- [ ] b\n## B\n- [ ] c\n## C\nDepends on: A\n- [ ] d", "a b<a c<b d<b"),
    ],
)
def test_the_order_of_boxes(text, expected):
    assert graph(text, fine=True) == expected


def test_a_section_may_say_what_it_depends_on():
    text = """
    ### Task 1: Schema
    - [ ] a
    ### Task 2: Api
    **Depends on:** none
    - [ ] b
    ### Task 3: Ui
    - [ ] c

    **Dependencies**: Task 1
    ### Task 4: Docs
    - [ ] d
    ### Task 5: Release
    #### Dependencies

    - Task 2
    """
    assert graph(text) == "task-1 task-2 task-3<task-1 task-4<task-2,task-3 task-5<task-2"


def test_a_plan_without_ids_may_depend_only_on_its_titles():
    text = "## Api\n- [ ] a\n## Ui\nDepends on: The design\n- [ ] b"
    assert "Line 4: the dependency 'The design' is not in the plan" in refusal(text)


STORIES = """
## Phase 1: Base
- [ ] T1 a
## Phase 2: User Story 1
- [ ] T2 [US1] b
## Phase 3: User Story 2
- [ ] T3 [US2] c
"""


@pytest.mark.parametrize(
    "more",
    [
        "- [ ] T4 [US2] d (depends on T2)",
        "## Order\n- **User Story 2 (P2)**: Depends on US1 - reads its table",
        "## Order\n- **US2**: Can start after User Story 1",
        "## Order\n- **Reserve (Phase 3)**: Depends on Phase 2",
    ],
)
def test_a_story_may_wait_for_another(more):
    assert graph(STORIES + more) == "phase-1 phase-2<phase-1 phase-3<phase-1,phase-2"


def test_sections_that_need_each_other_suggest_fine():
    text = STORIES.replace("T2 [US1] b", "T2 [US1] b\n- [ ] T5 [US1] e (after T3)")
    text += "- [ ] T4 [US2] d (after T2)"
    assert "--fine" in refusal(text)
    assert len(read(text, fine=True).tasks) == 5
