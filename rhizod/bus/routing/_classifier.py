"""A classifier for one question, trained on the descriptions and examples of its outcomes.

This is kernel ridge regression on two views of a text: its meaning, from the embedding model, and
its spelling, as weighted character 4-grams. The small model knows little jargon, and spelling makes
up for that once there are examples to learn from. The constants were chosen on
tests/bus/routing/tasks/development.tsv.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from rhizod.bus.routing._encoder import Vector

RIDGE = 0.5
NEUTRAL = "Is this a software task?"
"""The training text for an outcome that has none, such as the no of a yes-or-no question."""
BENEFIT_OF_DOUBT = 0.04
"""Added to the score of such an outcome. Without it, most tasks would get a yes."""


class Classifier:
    def __init__(self, lesson: Sequence[Sequence[str]], encode: Callable[[str], Vector]) -> None:
        """Train on `lesson`: for each outcome, its description (or "") and then its examples."""
        groups = [[text for text in group if text] for group in lesson]
        self._head_start = np.array([0 if group else BENEFIT_OF_DOUBT for group in groups])
        groups = [group or [NEUTRAL] for group in groups]
        texts = [text for group in groups for text in group]
        sizes = np.array([len(group) for group in groups])
        fewest = int(sizes.min())
        self._sharpness = min(25 + fewest / 8, 45)
        self._spelling = Spelling(texts, weight=min(fewest / 10, 3))
        self._meanings = np.array([encode(text) for text in texts])

        spellings = np.array([self._spelling.vector(text) for text in texts])
        kernel = self._nearness(self._meanings) + spellings @ spellings.T
        # Each outcome has the same total weight, however many examples it has.
        targets = np.repeat(np.diag(1 / sizes), sizes, axis=0)
        targets -= targets.mean(axis=1, keepdims=True)
        votes = np.linalg.solve(kernel + RIDGE * np.eye(len(texts)), targets)
        # At unit length, scores are on one scale for every question.
        length = math.sqrt(max((votes * (kernel @ votes)).sum(axis=0).mean(), 1e-6))
        self._votes = (votes / length).astype(np.float32)
        self._votes_by_run = spellings.T @ self._votes

    def probabilities(self, text: str, meaning: Vector) -> list[float]:
        """Return each outcome's probability for a text and its embedding."""
        scores = self._nearness(meaning) @ self._votes + self._head_start
        scores += self._spelling.vector(text) @ self._votes_by_run
        odds = np.exp(self._sharpness * (scores - scores.max()))
        return [float(share) for share in odds / odds.sum()]

    def _nearness(self, meaning: Vector) -> Vector:
        """Return the similarity to each example.

        The kernel rises steeply, so that one close example outweighs many distant ones.
        """
        return np.expm1(2 * meaning @ self._meanings.T) / 3.5


class Spelling:
    """Turns a text into a vector of its character 4-grams, in which rare ones weigh more."""

    MOST_RUNS = 16_000

    def __init__(self, texts: Sequence[str], weight: float) -> None:
        self._seen = Counter(run for text in texts for run in _runs(text))
        self._column = {
            run: at for at, (run, _) in enumerate(self._seen.most_common(self.MOST_RUNS))
        }
        self._texts = len(texts)
        self._length = math.sqrt(weight)

    def vector(self, text: str) -> Vector:
        rarity = {run: math.log((self._texts + 1) / (self._seen[run] + 0.5)) for run in _runs(text)}
        scale = self._length / (math.hypot(*rarity.values()) or 1)
        vector = np.zeros(len(self._column), dtype=np.float32)
        for run in rarity.keys() & self._column.keys():
            vector[self._column[run]] = rarity[run] * scale
        return vector


def _runs(text: str) -> list[str]:
    """Return the distinct character 4-grams of a text's words.

    Those of the first word are also listed with a marker, because the opening verb matters:
    "Document the API" is not work on the API.
    """
    words = [f" {word} " for word in re.findall(r"\w+", text.lower())]
    runs = [[word[at : at + 4] for at in range(max(len(word) - 3, 1))] for word in words]
    opening = [f"^{run}" for first in runs[:1] for run in first]
    return list(dict.fromkeys([*opening, *(run for each in runs for run in each)]))
