"""Which parts of a Markdown plan become tasks, and what each says."""

import pytest

from tests.work.plans.support import graph, notes, read, refusal

SPEC_KIT = """
# Tasks: Lending

**Prerequisites**: plan.md

## Phase 1: Setup

- [x] T001 Make the package
- [x] T002 [P] Add a linter

## Phase 2: Foundational

**Purpose**: What every story needs

- [ ] T003 [P] Add the books table
- [ ] T004 [P] Add the members table

**Checkpoint**: The schema is ready

---

## Phase 3: User Story 1 - Borrow (Priority: P1)

### Tests for User Story 1

- [ ] T005 [P] [US1] Test a loan

### Implementation for User Story 1

- [ ] T006 [P] [US1] Add the loan model
- [ ] T007 [US1] Add the endpoint (depends on T005, T006)

## Phase 4: User Story 2 - Reserve (Priority: P3)

- [ ] T008 [US2] Add reservations

## Phase 5: Polish

- [ ] T009 Write the manual

## Notes

- [P] tasks touch different files
"""

KIRO = """
# Implementation Plan

## Tasks

- [x] 1. Schema
  - _Requirements: 5.2_
- [ ] 2. Storage
- [x] 2.1 Reading
- [ ] 2.2 Writing

  - Use one transaction
- [ ] 3. Screens
  - [ ] 3.1 List
  - [ ]* 3.2 Property tests
- [ ] 4. Checkpoint
"""

SUPERPOWERS = """
# Cache Plan

> Steps use boxes (`- [ ]`).

## Chunk 1: Core

### Task 1: Store

**Files:**
- Create: `store.py`

- [ ] **Step 1: Write the test**

```python
# not a heading
def test_store(): ...
```

- [ ] **Step 2: Commit**

Run: `git commit`

### Task 2: Evict

- [ ] **Step 1: Write the test**
"""


def waves(*lists):
    inner = ", ".join(f'{{"tasks": {each}}}' for each in lists).replace("'", '"')
    return f'\n## Graph\n\n```json\n{{"waves": [{inner}]}}\n```\n'


def test_a_spec_kit_phase_is_one_task_and_stories_overlap():
    assert graph(SPEC_KIT) == (
        "phase-1 phase-2<phase-1 phase-3<phase-2 phase-4<phase-2 phase-5<phase-3,phase-4"
    )
    plan = read(SPEC_KIT)
    first, _, story, *_ = plan.tasks
    assert (plan.format, plan.title) == ("markdown", "Tasks: Lending")
    assert [task.priority for task in plan.tasks] == [2, 2, 1, 3, 2]
    assert (first.status, first.line, story.status) == ("completed", 5, "open")
    assert story.title == "User Story 1 - Borrow"
    assert story.spec == SPEC_KIT[SPEC_KIT.index("## Phase 3") : SPEC_KIT.index("\n\n## Phase 4")]
    assert plan.notes == ["Text without boxes is in no task: line 3, 'Notes'."]


def test_a_fine_task_has_the_headings_and_prose_around_its_box():
    assert graph(SPEC_KIT, fine=True) == (
        "t001 t002<t001 t003<t002 t004<t002 t005<t003,t004 t006<t005 t007<t005,t006 "
        "t008<t003,t004 t009<t007,t008"
    )
    tasks = {task.id: task for task in read(SPEC_KIT, fine=True).tasks}
    assert (tasks["t006"].title, tasks["t006"].priority) == ("Add the loan model", 1)
    assert tasks["t003"].spec.split("\n\n") == [
        "# Tasks: Lending",
        "**Prerequisites**: plan.md",
        "## Phase 2: Foundational",
        "**Purpose**: What every story needs",
        "**Checkpoint**: The schema is ready",
        "- [ ] T003 [P] Add the books table",
    ]


@pytest.mark.parametrize("fine", [False, True])
def test_kiros_numbered_items_are_tasks_however_their_parts_are_indented(fine):
    assert graph(KIRO, fine) == "1 2<1 3<2 4<3"
    tasks = read(KIRO, fine).tasks
    assert [task.status for task in tasks] == ["completed", "open", "open", "open"]
    assert "Use one transaction" in tasks[1].spec and "Screens" not in tasks[1].spec
    assert "Optional boxes are imported like the others: line 14." in notes(KIRO, fine)


def test_waves_replace_the_order_of_the_file():
    assert graph(KIRO + waves(["1"], ["2.1", "2.2", "3.1"])) == "1 2<1 3<1 4<2,3"
    assert graph(KIRO + waves([1], ["3.1"], ["2.1"], ["2.2"])) == "1 3<1 2<3 4<2"
    interleaved = KIRO + waves(["1"], ["2.1", "3.1"], ["2.2", "3.2"])
    assert graph(interleaved) == "1 2<1 3<2 4<3"
    assert "span several waves keep the order of the file: 2, 3." in notes(interleaved)
    assert "Line 19: the dependency '9' is not" in refusal(KIRO + waves(["9"]))
    assert "Line 19: the waves cannot be read" in refusal(KIRO + waves("[1,"))


def test_a_step_keeps_the_text_that_follows_it():
    assert graph(SUPERPOWERS) == "task-1 task-2<task-1"
    test, commit, other = read(SUPERPOWERS, fine=True).tasks
    assert [test.id, commit.id, other.id] == ["task-1.step-1", "task-1.step-2", "task-2.step-1"]
    assert test.title == "Write the test"
    assert "def test_store" in test.spec and "git commit" not in test.spec
    assert "def test_store" not in commit.spec and "git commit" in commit.spec
    assert "store.py" in commit.spec


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## 1. Api\n- [ ] 1.1 a\n- [ ] 1.2 b\n## 2. Ui\n- [ ] 2.1 c", "1 2<1"),
        ("## 4. Stories\n### US-001: A\n- [ ] a\n### US-002: B\n- [ ] b", "us-001 us-002<us-001"),
        ("# Phase 2 plan\n## Api\n- [ ] a\n## Ui\n- [ ] b", "api ui<api"),
        ("# Plan\n## Steps\n- [ ] a\n## Tests\n- [ ] b", "steps tests<steps"),
        ("## Api\n### Auth\n- [ ] a\n### Db\n- [ ] b\n## Ui\n- [ ] c", "auth db<auth ui<db"),
        ("## Api\n### Tests\n- [ ] a\n### Steps\n- [ ] b\n## Ui\n- [ ] c", "api ui<api"),
        (
            "## Phase 1\n### Api\n- [ ] a\n### Ui\n- [ ] b\n## Phase 2\n- [ ] c",
            "phase-1 phase-2<phase-1",
        ),
        ("## Phase 1\n### 1.1 Api\n- [ ] a\n### 1.2 Ui\n- [ ] b", "1.1 1.2<1.1"),
        (
            "## Phase 1\n### Task 1\n- [ ] a\n## Phase 2\n### Task 1\n- [ ] b",
            "phase-1.task-1 phase-2.task-1<phase-1.task-1",
        ),
        ("# Shop\n- [ ] a\n## Ui\n- [ ] b", "shop ui<shop"),
        ("# Api\n- [ ] a\n# Ui\n- [ ] b", "api ui<api"),
        ("Api\n===\n- [ ] a\n\nUi\n===\n- [ ] b", "api ui<api"),
        ("**Api**\n- [ ] a\n**Ui:**\n- [ ] b", "api ui<api"),
        ("Phase 1: Api\n- [ ] a\nPhase 2: Ui\n- [ ] b", "phase-1 phase-2<phase-1"),
        ("##Api\n- [ ] a\n##Ui\n- [ ] b", "api ui<api"),
        ("## Api\n**Read**\n- [ ] a\n\n**Write**\n- [ ] b\n## Ui\n- [ ] c", "api ui<api"),
        ("## 🚀 Étape 1 : Api\n- [ ] a\n## Étape 2 : Ui\n- [ ] b", "etape-1 etape-2<etape-1"),
        ("## S3: Bucket\n- [ ] a\n## S3: Policy\n- [ ] b", "s3-bucket s3-policy<s3-bucket"),
        ("# Plan\n### Task 1: Api\nDo it.\n### Task 2: Ui\nAnd this.", "task-1 task-2<task-1"),
        ("## [x] Api\nDone.\n## [ ] Ui\nNot yet.", "api ui<api"),
        (
            "<details>\n<summary>Plan</summary>\n## Api\n- [ ] a\n## Ui\n- [ ] b\n</details>",
            "api ui<api",
        ),
        ("## Phase 1: A\n### Tests\n- [ ] T1 a\n### Models\n- [ ] T2 b", "phase-1"),
        (
            "# A\n## B\n### Step 1: Steps\n- [ ] a\n### Step 2: Tests\n- [ ] b",
            "b.step-1 b.step-2<b.step-1",
        ),
        ("**Api**\n**Files:**\n- [ ] a\n\n**Ui**\n**Files:**\n- [ ] b", "api ui<api"),
        (
            "## Part 2 review\n- [ ] a\n## Part 2 docs\n- [ ] b",
            "part-2-review part-2-docs<part-2-review",
        ),
        ("## 1 Api\n- [ ] a\n## 2 - Ui\n- [ ] b", "1 2<1"),
        ("- [ ] 1.0 Api\n- [ ] 1.1 a\n- [ ] 2.0 Ui\n  - [ ] 2.1 b", "1.0 2.0<1.0"),
        ("# Export\nAs CSV.\n## Acceptance criteria\n- [ ] a", "export"),
    ],
)
def test_sections_become_the_tasks_that_their_author_meant(text, expected):
    assert graph(text) == expected


def test_a_bare_list_is_one_task_and_a_note_suggests_fine():
    text = "- [ ] Buy milk\n  - [ ] Find a shop\n- [ ] Bake"
    (task,) = read(text).tasks
    assert (task.id, task.spec) == ("buy-milk", text)
    assert "--fine" in notes(text)
    assert graph(text, fine=True) == "buy-milk bake<buy-milk"


@pytest.mark.parametrize(
    "box",
    [
        *("* [ ] ", "+ [ ] ", "7. [ ] ", "7) [ ] ", "• [ ] ", "☐ ", "- ☐ ", "[ ] ", "-[ ] "),
        *("- [] ", "- [ ]", "-\t[ ]\t", "-\xa0[\xa0]\xa0"),
        *("-\u3000[\u3000]\u3000", "- \\[ \\] ", "    - [ ] "),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_spelling_of_a_box_is_read(box, newline):
    assert graph(f"\ufeff{box}One{newline}{box}Two", fine=True) == "one two<one"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("- [X] a", "completed"),
        ("☑ a", "completed"),
        ("- [✓] a", "completed"),
        ("- [-] a", "open"),
        ("## Task 1: a ✅\nText.", "completed"),
        ("- [~] a", "open"),
        ("- [ ] ~~a~~ (not needed)", "cancelled"),
        ("- [ ] ~~Redis~~ Valkey", "open"),
        ("- [x] a\n  - [ ] b", "open"),
        ("- [x] a\n  - [ ]* b", "completed"),
        ("- [ ] a\n  - [x] b", "open"),
    ],
)
def test_status(text, status):
    assert [task.status for task in read(text, fine=True).tasks] == [status]


@pytest.mark.parametrize(
    "other",
    ["```\n- [ ] b\n```", "Text\n\n    - [ ] b", "<!--\n- [ ] b\n-->", "> - [ ] b", "| [ ] b |"],
)
def test_a_box_that_is_no_task_is_noted(other):
    text = f"- [ ] a\n\n{other}\n\n- [ ] c"
    assert graph(text, fine=True) == "a c<a"
    assert "are not tasks: line" in notes(text, fine=True)
    assert "do not count: line" in refusal(f"# Plan\n\n{other}")


@pytest.mark.parametrize("text", ["", "Words.", "- [P] prose", "- [x](https://a.example)", "- [ ]"])
def test_a_text_without_tasks_is_refused(text):
    assert refusal(text).startswith("bad_plan: The text has no tasks.")


@pytest.mark.parametrize(
    ("line", "name", "title"),
    [
        ("T010a [P] [US1] Add it", "t010a", "Add it"),
        ("**T001**: Add `__init__.py`", "t001", "Add `__init__.py`"),
        ("[P] T001 Add it", "t001", "Add it"),
        ("3 retries for uploads", "3-retries-for-uploads", "3 retries for uploads"),
        ("SHA-256 for files", "sha-256-for-files", "SHA-256 for files"),
        ("Größe ändern", "grosse-andern", "Größe ändern"),
        ("Read [the guide](https://a.example)", "read-the-guide", "Read the guide"),
        ("Wrap a\n  long line", "wrap-a-long-line", "Wrap a long line"),
        ("Clear \x1b[2J", "clear-x1b-2j", "Clear \\x1b[2J"),
    ],
)
def test_ids_and_titles(line, name, title):
    (task,) = read(f"- [ ] {line}", fine=True).tasks
    assert (task.id, task.title) == (name, title)


def test_ids_are_short_and_survive_edits_elsewhere():
    titles = ["Добавить вход", "添加登录", "添加注销", "🎉", "x" * 300, "Commit", "Commit"]
    titles += [f"Write the integration tests for {part}" for part in ("orders", "users", "carts")]

    def ids(titles):
        return [task.id for task in read("".join(f"- [ ] {t}\n" for t in titles), fine=True).tasks]

    before = ids(titles)
    assert len(set(before)) == len(titles) and max(map(len, before)) <= 24
    assert ids(["New", *titles])[1:] == before
    for gone in (0, 7, 8):
        assert ids(titles[:gone] + titles[gone + 1 :]) == before[:gone] + before[gone + 1 :]


@pytest.mark.parametrize("fine", [False, True])
def test_a_repeated_id_is_refused(fine):
    text = "## A\n- [ ] T001 a\n## B\n- [ ] T001 b"
    assert "Line 4: the id 't001' is already used on line 2" in refusal(text, fine)


@pytest.mark.parametrize(
    ("text", "priority"),
    [
        ("## A (P0)\n- [ ] a", 0),
        ("## A [high priority]\n- [ ] a", 1),
        ("## A\n**Priority:** Low\n- [ ] a", 3),
        ("## A (P2P)\n- [ ] Add a priority: high flag", 2),
    ],
)
def test_priority(text, priority):
    assert read(text).tasks[0].priority == priority


@pytest.mark.parametrize(
    "wrapper",
    ["```markdown\n{}\n```", "Here it is:\n\n```md\n{}\n```\n\nShall I start?", "````\n{}\n````"],
)
@pytest.mark.parametrize("code", ["", "```sh\nmake\n```\n", "```\nmake\n```\n"])
def test_a_plan_in_a_fence_is_read_with_the_lines_of_the_whole_text(wrapper, code):
    text = wrapper.format(f"## Api\n- [ ] a\n{code}## Ui\n- [ ] b")
    assert graph(text) == "api ui<api"
    assert read(text).tasks[1].line == text.split("\n").index("## Ui") + 1


def test_an_example_in_a_fence_is_not_the_plan():
    example = "```markdown\n- [ ] Example\n```\n"
    assert graph(f"{example}- [ ] Real\n```sh\nmake\n```", fine=True) == "real"
    assert "lines 1, 4 could each be the plan" in refusal(example * 2)


def test_front_matter_is_not_read_and_says_so():
    text = "---\ntitle: Plan\ntodos: []\n---\n- [ ] a"
    assert (graph(text), notes(text)) == ("a", "The front matter, up to line 4, is not read.")
    assert "Line 2: Cursor's todos" in refusal("---\ntodos:\n  - id: a\n---\n# Plan")
    assert "Backlog.md" in refusal(
        "---\nid: B-1\ntitle: A\nstatus: To Do\nassignee: []\n---\n- [ ] a"
    )
