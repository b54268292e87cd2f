"""Conditions, templates, chunks and aggregation."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.base.rpc.errors import Invalid
from rhizod.bus.routing import chunks, conditions
from rhizod.bus.routing.answers import ChoiceAnswer, NoulAnswer, ScoreAnswer
from rhizod.bus.routing.chunks import Limits
from tests.bus.routing.support import choice, noul, routes_of, score

ANSWERS = {
    "domain": ChoiceAnswer(**choice("docs", 0.6)),
    "urgency": ScoreAnswer(**score(1.5)),
    "risky": NoulAnswer(**noul(0.25)),
    "team": ChoiceAnswer(**choice("help desk")),
}
QUESTIONS = """
    questions:
      risky: {type: noul, instructions: Is it risky}
      team: {type: choice, instructions: Whose, options: [help desk]}
      unanswered: {type: noul, instructions: Well}
"""


def destination(match="{}", target="{queue: 'swarm:a'}"):
    rule = routes_of(QUESTIONS, f"routes: [{{match: {match}, target: {target}}}]").rules[0]
    return rule.destination(ANSWERS)


@pytest.mark.parametrize(
    ("match", "holds"),
    [
        ("{}", True),
        ("'*'", True),
        ("{domain: '*'}", True),
        ("{domain.choice: docs}", True),
        ("{domain: [backend, docs]}", True),
        ("{domain: [backend]}", False),
        ("{domain: docs, urgency: {gt: 1.5}}", False),
        ("{urgency.score: {gte: 1.5, lte: 1.5}}", True),
        ("{urgency: {gt: 1.6, lt: 2}}", False),
        ("{urgency: {lt: 1.5, gt: 0}}", False),
        ("{urgency: [1, 1.50]}", True),
        ("{domain.confidence: {lt: 0.7}}", True),
        ("{risky.noul: {gte: 0.5}}", False),
        ("{risky: no}", True),
        ("{risky: True}", False),
        ("{or: [{domain: backend}, {and: [{risky: no}, {not: {domain: devops}}]}]}", True),
        ("{not: {domain: docs, risky: yes}}", True),
        ("{unanswered: '*'}", False),
        ("{not: {unanswered: yes}}", False),
        ("{or: [{unanswered: yes}, {domain: docs}]}", True),
    ],
)
def test_conditions(match, holds):
    assert bool(destination(match)) is holds


def test_templates():
    tags = "['u{{urgency}}', '{{ team }}', '{{ unanswered }}', '{{ typo }}', '{{ team.choice }}']"
    found = destination(target=f"{{queue: 'swarm:{{{{ domain.choice }}}}', tags: {tags}}}")
    assert (found.queue, found.tags) == ("swarm:docs", ["u1.5", "help-desk"])
    assert destination(target="{queue: 'swarm:{{ unanswered }}'}") is None


LEVELS = (0.0, 0.5, 1.0)
SIGNS = {"gte": ">=", "gt": ">", "lte": "<=", "lt": "<"}


def comparison(name, bounds):
    formula = " and ".join(f"{name} {SIGNS[sign]} {bound}" for sign, bound in bounds.items())
    return {name: {sign: str(bound) for sign, bound in bounds.items()}}, f"({formula})"


def joined(word, parts):
    matches, formulas = zip(*parts, strict=True)
    return {word: list(matches)}, f"({f' {word} '.join(formulas)})"


BOUNDS = st.dictionaries(st.sampled_from(list(SIGNS)), st.sampled_from(LEVELS), min_size=1)
MATCHES = st.recursive(
    st.builds(comparison, st.sampled_from("ab"), BOUNDS),
    lambda inner: (
        st.builds(joined, st.sampled_from(["and", "or"]), st.lists(inner, min_size=1, max_size=3))
        | inner.map(lambda part: ({"not": part[0]}, f"(not {part[1]})"))
    ),
    max_leaves=8,
)


@given(MATCHES)
def test_a_match_agrees_with_python_and_a_missing_answer_never_makes_one(pair):
    match, formula = pair
    condition = conditions.parse(json.loads(json.dumps(match)))
    for a, b in itertools.product(LEVELS, LEVELS):
        truth = eval(formula, {"a": a, "b": b})
        assert condition.holds({"a": NoulAnswer(noul=a), "b": NoulAnswer(noul=b)}) is truth
        assert condition.holds({"a": NoulAnswer(noul=a)}) in (truth, None)


@given(st.lists(st.booleans(), min_size=1, max_size=120), st.integers(1, 30), st.data())
def test_chunks_cover_the_text_within_the_limits_or_it_is_refused(breaks, size, data):
    overlap, most = data.draw(st.integers(0, size - 1)), data.draw(st.integers(1, 12))
    text = "".join("\n" if is_break else chr(256 + at) for at, is_break in enumerate(breaks))
    limits = Limits(chunk_size=size, chunk_overlap=overlap, max_chunks=most)
    if len(text) > most * size - (most - 1) * overlap:
        with pytest.raises(Invalid, match=f"has {len(text)} characters"):
            chunks.cut(text, limits)
        return
    pieces, reached = chunks.cut(text, limits), 0
    for start, piece in zip(itertools.count(0, size - overlap), pieces):
        assert 0 < len(piece) <= size
        assert start <= reached and text.startswith(piece, start)
        reached = start + len(piece)
    assert reached == len(text)
    assert len(pieces) <= most


def test_a_chunk_ends_at_a_delimiter_that_is_near():
    limits = Limits(chunk_size=10, chunk_overlap=6, split_delimiter=".")
    assert chunks.cut("a.cdefg.ijklmn", limits) == ["a.cdefg.", "efg.ijklmn"]


def test_the_other_strategies():
    def cut(strategy):
        return chunks.cut("a" * 50 + "z" * 50, Limits(chunk_size=20, overflow_strategy=strategy))

    assert cut("truncate") == ["a" * 20]
    assert cut("lead_tail") == ["a" * 9 + chunks.OMISSION + "z" * 9]
    with pytest.raises(Invalid, match="at most 20"):
        cut("fail_fast")


CHOICES = [
    choice("a", 0.9, a=0.9, b=0.1),
    choice("b", 0.9, b=0.9, c=0.1),
    choice("c", 0.5, b=0.45, c=0.5),
    choice("c", 0.5, b=0.45, c=0.5),
]
SCORES = [score(0.5), score(2), score(0.5)]


@pytest.mark.parametrize(
    ("kind", "parts", "how", "expected"),
    [
        (ChoiceAnswer, CHOICES, "max_confidence", "a"),
        (ChoiceAnswer, CHOICES, "mean_prob", "b"),
        (ChoiceAnswer, CHOICES, "majority_vote", "c"),
        (ScoreAnswer, SCORES, "max", 2),
        (ScoreAnswer, SCORES, "min", 0.5),
        (ScoreAnswer, SCORES, "mean", 1),
        (ScoreAnswer, SCORES, "sum", 3),
        (NoulAnswer, [noul(0.1), noul(0.5), noul(0.9)], "any", 0.5),
        (NoulAnswer, [noul(0.1), noul(0.4)], "any", 0),
        (NoulAnswer, [noul(0.5), noul(0.9)], "all", 1),
        (NoulAnswer, [noul(0.4), noul(0.9)], "all", 0),
        (NoulAnswer, [noul(0.25), noul(0.75)], "mean", 0.5),
    ],
)
def test_aggregates(kind, parts, how, expected):
    answer = kind.combine([kind(**part) for part in parts], how)
    assert getattr(answer, answer.type) == expected
