"""Reading routes files: the schema, the mistakes that are reported, and how layers merge."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.bus.routing import yaml_tree
from rhizod.bus.routing.config_methods import STARTER
from rhizod.bus.routing.files import BadRoutes
from tests.bus.routing.support import labelled, routes_of
from tests.support.servers import CHECKOUT

TARGET = "target: {queue: 'swarm:a'}"


def problems(*texts):
    with pytest.raises(BadRoutes) as caught:
        routes_of(*texts)
    return caught.value.details["problems"]


def rules(*names):
    listed = (f"{{name: {name}, match: {{domain: docs}}, {TARGET}}}" for name in names)
    return f"routes: [{', '.join(listed)}]"


def test_words_that_yaml_would_convert_stay_words():
    routes = routes_of("""
        questions:
          on: {type: choice, instructions: Which, options: [no, on, yes, 1.10, 007, true]}
        routes:
          - {name: off, match: {on: no}, target: {queue: "swarm:{{ on }}", lease_seconds: 60}}
    """)
    assert list(routes.questions["on"].outcomes) == ["no", "on", "yes", "1.10", "007", "true"]
    assert (routes.rules[0].name, routes.rules[0].target.lease_seconds) == ("off", 60)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"---\n{text}\n\n---\n".encode(),
        lambda text: json.dumps(yaml_tree.parse(text.encode()).plain(), indent="\t").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "markers", "json"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    text = STARTER.read_text()
    assert routes_of(saved(text)).files[1].content == routes_of(text).files[1].content


def test_the_starter_is_clean_also_with_its_examples_uncommented():
    active, mark, samples = STARTER.read_text().partition("# questions:")
    lines = [line[2:] for line in (mark + samples).splitlines() if not line[2:3].isupper()]
    routes = routes_of(active + "\n".join(line for line in lines if not line.startswith("`")))
    assert not routes.warnings
    assert list(routes.questions) == ["domain", "urgency", "team"]


def test_the_manuals_sample_is_clean():
    sample = re.search(
        r"```yaml\n(.*?)```", (CHECKOUT / "docs/guides/routing.md").read_text(), re.S
    )[1]
    routes = routes_of(sample)
    assert (len(routes.rules), routes.warnings) == (3, [])


def test_no_held_out_task_is_close_to_an_example():
    def words(text):
        return set(re.findall(r"\w+", text.lower()))

    questions = routes_of().questions.values()
    examples = [words(text) for q in questions for texts in q.examples.values() for text in texts]
    for task in labelled("held_out"):
        own = words(task["text"])
        assert max(len(own & other) / len(own | other) for other in examples) < 0.6, task["text"]


def test_anchors_and_merge_keys_work():
    routes = routes_of("""
        x-slow: &slow {queue: "swarm:slow", lease_seconds: 7200}
        routes:
          - {name: a, match: {domain: docs}, target: {<<: *slow, queue: "swarm:docs"}}
    """)
    target = routes.rules[0].target
    assert (target.queue, target.lease_seconds) == ("swarm:docs", 7200)


BOMB = "x-0: &a0 [x, x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
QUESTION = "questions:\n  q:\n    instructions: Why\n"
RULE = f"routes:\n  - {TARGET}\n    match:\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (BOMB, 7, "aliases expand"),
        (f"x-a: &a {'x' * 100_000}\nx-b: [*a, *a, *a]", 2, "aliases expand"),
        ("x-a: &a [*a]", 1, "no finished anchor"),
        ("x-a: " + "[" * 5000, 1, "nested more than"),
        ("#" * 300_000, 1, "larger than"),
        (b"version: 1\ndescription: caf\xe9\n", 2, "not UTF-8"),
        ("routes:\n\t- a", 2, "bad YAML"),
        ("version: 1\nroutes: [a\nlimits: {}", 3, "begins on line 2"),
        ("version: 1\nversion: 2", 2, "set twice"),
        ("version: 1\n---\nroutes: []", 3, "second YAML document"),
        ("- a", 1, "must be a mapping"),
        ("version: 1\nRoutes: []", 2, "Did you mean 'routes'"),
        ("limits:\n  max_chunks: 0", 2, "limits.max_chunks"),
        ("\n#\nlimits:\n  chunk_size: 10\n  chunk_overlap: 10", 2, "less than chunk_size"),
        ("limits:\n  defaults:\n    score: any", 3, "'max', 'min'"),
        (QUESTION + "    type: pick", 4, "choice, score or noul"),
        (QUESTION + "    type: choice", 2, "needs `options`"),
        (QUESTION + "    type: score\n    levels: [one]", 5, "at least 2"),
        (QUESTION + "    type: noul\n    aggregate: max", 5, "'any', 'all'"),
        (QUESTION + "    type: noul\n    examples: {maybe: [a]}", 2, "none of no, yes"),
        ("questions:\n  q: {type: noul}", 2, "instructions: this is required"),
        ("questions:\n  q: {examples: {a: [b]}}", 2, "needs a `type`"),
        ("questions:\n  not: {type: noul, instructions: a}", 2, "another id"),
        ("routes:\n  - name: a\n    target:\n      tags: [a]", 3, "queue: this is required"),
        ("routes:\n  - target:\n      queue: a\n      lease_seconds: 0", 4, "greater than 0"),
        ("routes:\n  - target:\n      queue: {{ domain }}", 3, "put quotes"),
        ("routes:\n  - target:\n      queue: 'a:{{ domian }}'", 3, "Did you mean 'domain'"),
        ("routes:\n  - target:\n      queue: 'a {{ domain'", 3, "no valid queue name"),
        (f"routes:\n  - {TARGET}\n    mach: {{}}", 3, "Did you mean 'match'"),
        (RULE + "      topic: a", 4, "no question 'topic'"),
        (RULE + "      domain:", 4, "nothing to compare"),
        (RULE + "      domain: [docs, Backend]", 4, "Did you mean 'backend'"),
        (RULE + "      domain.score: 1", 4, "fields choice and confidence"),
        (RULE + "      domain: {gt: 1}", 4, "no number"),
        (RULE + "      urgency: '>= 1'", 4, "not a number"),
        (RULE + "      urgency:\n        gt: 0\n        ge: 1", 6, "operators are"),
        (RULE + "      urgency: {gt: nan}", 4, "must be a number"),
        (RULE + "      or:\n        - domain: docs\n        - not: {urgent: 1}", 6, "'urgency'"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_is_named_with_its_file_and_line(text, line, words):
    (problem,) = problems(text)
    assert problem.startswith(f"1.yaml:{line}: ")
    assert words in problem


def test_a_syntax_error_does_not_quote_a_key():
    assert "sk-123" not in problems("service:\n  api_key: 'sk-123")[0]


def test_an_option_that_cannot_be_part_of_a_queue_name_is_found_before_any_task():
    text = """
        questions:
          q: {type: choice, instructions: Which, options: [help desk, R&D]}
        routes: [{target: {queue: "swarm:{{ q }}"}}]
    """
    assert ["'R&D'" in problem for problem in problems(text)] == [True]


def test_warnings():
    routes = routes_of(f"""
        routes:
          - {{name: a, {TARGET}}}
          - {{name: a, match: "*", target: {{queue: b, priority: 1, tags: ["{{{{ who }}}}"]}}}}
    """)
    said = "\n".join(map(str, routes.warnings))
    expected = ("version", "2: routes: 'a' matches every", "3: routes: a second rule", "swarm:")
    assert all(words in said for words in (*expected, "priority", "no question 'who'")), said


def test_new_rules_go_in_front_in_their_order_and_known_ones_keep_their_place():
    routes = routes_of(rules("a", "b"), rules("c", "b", "d"))
    placed = [(rule.name, rule.file.label) for rule in routes.rules]
    assert placed == [
        *[("c", "2.yaml"), ("d", "2.yaml"), ("a", "1.yaml"), ("b", "2.yaml")],
        ("default-domain-swarm", "built-in"),
    ]


def test_a_higher_layer_can_set_a_limit_back_to_its_default():
    limits = routes_of(
        "limits: {chunk_size: 500, max_chunks: 3, defaults: {score: min}}",
        "limits: {max_chunks: 10, defaults: {noul: all}}",
    ).limits
    assert (limits.chunk_size, limits.overlap, limits.max_chunks) == (500, 50, 10)
    assert (limits.defaults.score, limits.defaults.noul) == ("min", "all")


def test_a_lower_rule_is_left_out_when_its_question_is_replaced():
    routes = routes_of(rules("a"), "questions: {domain: {type: noul, instructions: Why}}")
    assert not routes.rules
    assert any("'a' is left out" in problem.text for problem in routes.warnings)


def test_examples_are_added_inherited_by_a_narrower_choice_and_dropped_by_another():
    def taught(question):
        return routes_of(f"questions: {{domain: {question}}}").questions["domain"].examples

    built_in = routes_of().questions["domain"].examples
    assert taught("{examples: {docs: [Mine]}}") == built_in | {"docs": [*built_in["docs"], "Mine"]}
    choice = "{type: choice, instructions: Which, options: [%s]}"
    assert taught(choice % "docs, backend") == {key: built_in[key] for key in ("docs", "backend")}
    assert taught(choice % "docs, legal") == {}


WORDS = st.sampled_from(
    [
        "version",
        "service",
        "url",
        "limits",
        "chunk_size",
        "chunk_overlap",
        "defaults",
        "questions",
        "type",
        "choice",
        "score",
        "noul",
        "instructions",
        "options",
        "criteria",
        "levels",
        "examples",
        "aggregate",
        "routes",
        "name",
        "match",
        "target",
        "queue",
        "tags",
        "and",
        "or",
        "not",
        "gte",
        "lt",
        "domain",
        "urgency",
        "domain.confidence",
        "docs",
        "yes",
        "*",
        "0",
        "1.5",
        "-1",
        "nan",
        "<<",
        "{{domain}}",
    ]
)
TREES = st.recursive(
    st.none() | WORDS | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)
SOUND = {
    "limits": {"chunk_size": "100", "defaults": {"score": "min"}},
    "questions": {
        "domain": {"type": "choice", "instructions": "a", "criteria": {"docs": "b", "c": None}},
        "urgency": {"type": "score", "instructions": "a", "levels": ["b", "c"]},
        "q": {"type": "noul", "instructions": "a", "examples": {"yes": ["b"]}},
    },
    "routes": [
        {
            "match": {"or": [{"domain": ["docs"]}, {"not": {"urgency": {"gte": "1"}}}], "q": "no"},
            "target": {"queue": "swarm:{{ domain }}", "tags": ["{{ q }}"]},
        }
    ],
}


@st.composite
def damaged(draw, tree):
    """`tree` with one part, at any depth, replaced or added."""
    if not isinstance(tree, (dict, list)) or draw(st.integers(0, 7)) == 7:
        return draw(TREES)
    if isinstance(tree, list):
        return [*tree[:-1], draw(damaged(tree[-1]))]
    key = draw(st.sampled_from([*tree, *tree, draw(WORDS)]))
    return tree | {key: draw(damaged(tree.get(key)))}


def loads_or_points_into(text):
    try:
        routes_of(text)
    except BadRoutes as error:
        for problem in error.details["problems"]:
            path, line, _ = problem.encode().split(b":", 2)
            assert path == b"1.yaml"
            assert 1 <= int(line) <= len(text.splitlines()) + 1


@pytest.mark.slow
@settings(max_examples=200)
@given(damaged(SOUND))
def test_any_structure_loads_or_is_refused_with_a_line(tree):
    loads_or_points_into(json.dumps(tree, indent=1).encode())


PIECES = st.sampled_from([*"[]{}:,-?&*!|>'\"%#\\\t\n ", "&a ", "*a", "<<: ", "!!", "---", "\\U"])


@settings(max_examples=200)
@given(st.integers(250, 1050), st.integers(0, 30), st.lists(PIECES.map(str.encode) | st.binary()))
def test_any_edit_loads_or_is_refused_with_a_line(start, length, pieces):
    text = STARTER.read_bytes()[:1100]
    loads_or_points_into(text[:start] + b"".join(pieces) + text[start + length :])


@given(TREES.filter(lambda tree: "<<" not in str(tree)))
def test_json_reads_as_json_does(tree):
    assert yaml_tree.parse(json.dumps(tree).encode()).plain() == tree
