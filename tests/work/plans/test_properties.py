"""Generated plans give the graph that they were made from, and no text breaks the reader."""

import json
import random
import re

import pytest

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans.plan import MOST_TASKS
from rhizod.work.plans.reader import read_plan
from tests.work.plans import test_exports, test_markdown, test_ordering
from tests.work.plans.support import read, refusal

TITLES = ["Add the table", "Größe prüfen", "添加登录", "Run `a | b`", "Fix <Button>", "It depends"]
NOISE = ["", "Some prose.", "```\n- [ ] T999 code\n```", "<!-- - [ ] gone -->", "> - [ ] quoted"]
PHRASES = ["(depends on {})", "(after {})", "[blocked by: {}]", "\n{indent}- Depends on: {}"]


def generate(rng):
    """Sections of boxes. Each box is (id, is done, is parallel, stated dependencies or None)."""
    sections, count = [], 0
    for _ in range(rng.randint(2, 4)):
        boxes = []
        for _ in range(rng.randint(1, 5)):
            count += 1
            earlier = [box[0] for box in boxes]
            is_stated = earlier and rng.random() < 0.3
            stated = rng.sample(earlier, rng.randint(1, len(earlier))) if is_stated else None
            boxes.append((f"t{count:03}", rng.random() < 0.2, rng.random() < 0.4, stated))
        sections.append(boxes)
    return sections


def render(rng, sections):
    heading = rng.choice(
        ["## Phase {}: A", "Phase {}\n-----", "**Phase {} - A**", "### Phase {} ###"]
    )
    bullet = rng.choice(["- ", "* ", "+ ", "1. ", "12) ", "• ", "", "-\t"])
    phrase, joiner = rng.choice(PHRASES), rng.choice([", ", " and ", " & "])
    blocks = [rng.choice(["", "# The plan"])]
    for number, boxes in enumerate(sections, 1):
        lines = []
        for name, is_done, is_parallel, stated in boxes:
            words = [f"{bullet}[{rng.choice('xX') if is_done else ' '}]", name.upper()]
            words += ["[P]"] * is_parallel + [rng.choice(TITLES)]
            if stated:
                words.append(phrase.format(joiner.join(stated).upper(), indent="    "))
            lines.append(" ".join(words))
        blocks += [
            heading.format(number),
            rng.choice(NOISE),
            rng.choice(["\n", "\n\n"]).join(lines),
        ]
    text = rng.choice(["{}", "Here:\n\n````markdown\n{}\n````"]).format("\n\n".join(blocks))
    return text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))


def expected_waits(sections):
    """For each box, every box that must be finished before it starts."""
    waits, above = {}, set()
    for boxes in sections:
        before_run = set(above)
        for name, _, is_parallel, stated in boxes:
            if stated:
                waits[name] = set(stated).union(*(waits[other] for other in stated))
            else:
                waits[name] = set(before_run if is_parallel else above)
            above.add(name)
            if not is_parallel:
                before_run = set(above)
    return waits


def closure(tasks, through=lambda task: True):
    waits = {}
    for task in filter(through, tasks):
        needs = [name for name in task.depends_on if name in waits]
        waits[task.id] = set(needs).union(*(waits[name] for name in needs))
    return waits


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_plan_gives_its_graph_in_every_style(seed):
    rng = random.Random(seed)
    for _ in range(40):
        sections = generate(rng)
        text, boxes = render(rng, sections), [box for each in sections for box in each]
        tasks, expected = read_plan(text, fine=True).tasks, expected_waits(sections)
        assert [(task.id, task.status == "completed") for task in tasks] == [b[:2] for b in boxes]
        assert closure(tasks) == expected, text
        if not any(stated for *_, stated in boxes):
            waits = closure(tasks, lambda task: task.status == "open")
            assert waits == {name: expected[name] & waits.keys() for name in waits}, text
        coarse = [(task.id, task.status == "completed") for task in read_plan(text).tasks]
        assert coarse == [
            (f"phase-{n}", all(box[1] for box in each)) for n, each in enumerate(sections, 1)
        ]


SAMPLES = [
    test_markdown.SPEC_KIT,
    test_markdown.KIRO + test_markdown.waves(["1"], ["2.1", "3.1"]),
    test_markdown.SUPERPOWERS,
    test_ordering.STORIES,
    json.dumps({"master": {"tasks": test_exports.TASKS}}, indent=1),
    test_exports.beads(test_exports.item("a"), test_exports.item("b", test_exports.link("a"))),
    test_exports.issues("<p hidden>a</p> ![b](c 'd')\n\n[e]: f\n\n|g|\n|-|", "`h` depends on #1"),
]
PIECES = [
    *"\n\t#*`[]()<>|:-\"'\\\ud800\u0663é",
    *("\n- [ ] ", "\n  - [x] 1. ", "\n## ", "\n**A**\n", "\n---\n", "\n```md\n", "<!--", "~~"),
    *(" (depends on T001-T005)", "\nDepends on: Phase 2\n", "\n### Task 1\n", " [P]", "\nA:\n"),
    *("null", "[]", "{}", "1.5", "true", '"\\ud800"', '"parent-child"', "-1"),
]


def mangled(rng):
    parts = re.findall(r'"[^"\n]*"|\w+|\W', rng.choice(SAMPLES))
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(parts))
        parts[at : at + rng.choice([0, 1, 1, 9])] = [rng.choice([*PIECES, rng.choice(parts)])]
    return "".join(parts if rng.random() < 0.8 else rng.choices(PIECES, k=20))


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_valid_plan_or_a_refusal(seed):
    rng, read_count = random.Random(seed), 0
    for _ in range(200):
        try:
            plan = read_plan(mangled(rng), fine=rng.random() < 0.5)
        except Invalid as error:
            assert error.code in {"bad_plan", "bad_graph"} and error.hint
            assert error.message.isprintable()
            continue
        seen = set()
        for task in plan.tasks:
            assert re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", task.id) and task.id not in seen
            assert 0 < len(task.title) <= 200 and "\n" not in task.title
            assert task.spec and seen >= set(task.depends_on)
            seen.add(task.id)
        read_count += bool(plan.model_dump_json())
    assert read_count > 50


def test_a_chain_may_be_longer_than_the_stack_is_deep():
    text = "".join(f"- [ ] T{n} a (depends on T{n + 1})\n" for n in range(1200)) + "- [ ] T1200 a"
    assert [task.id for task in read(text, fine=True).tasks][:2] == ["t1200", "t1199"]


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "- [ ] a\n" * (MOST_TASKS + 1), "20,000 tasks"),
        (lambda: '{"id": "a", "title": "b"}\n' * (MOST_TASKS + 1), "20,000 tasks"),
        (lambda: "a\n" * 200_000, "200,000 lines"),
        (lambda: ("## A\n" + "- [ ] [P] a\n" * 500) * 2, "200,000 dependencies"),
        (lambda: "".join(f"{'  ' * n}- [ ] a\n" for n in range(30)), "Line 21: lists are nested"),
    ],
)
def test_a_plan_past_a_limit_is_refused(make, limit):
    message = refusal(make(), fine=True)
    assert message.startswith("too_large") and limit in message
