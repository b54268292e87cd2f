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
UNDESCRIBED_BIAS = 0.04
"""Added to the score of such an outcome. Without it, most tasks would get a yes."""


class Classifier:
    def __init__(
        self, training_set: Sequence[Sequence[str]], encode: Callable[[str], Vector]
    ) -> None:
        """Train on each outcome's description, which may be empty, followed by its examples."""
        groups = [[text for text in group if text] for group in training_set]
        self._bias = np.array([0 if group else UNDESCRIBED_BIAS for group in groups])
        groups = [group or [NEUTRAL] for group in groups]
        texts = [text for group in groups for text in group]
        sizes = np.array([len(group) for group in groups])
        fewest = int(sizes.min())
        self._sharpness = min(25 + fewest / 8, 45)
        self._spelling = NgramVectorizer(texts, weight=min(fewest / 10, 3))
        self._embeddings = np.array([encode(text) for text in texts])

        spellings = np.array([self._spelling.vector(text) for text in texts])
        kernel = self._similarity(self._embeddings) + spellings @ spellings.T
        # Each outcome has the same total weight, however many examples it has.
        targets = np.repeat(np.diag(1 / sizes), sizes, axis=0)
        targets -= targets.mean(axis=1, keepdims=True)
        weights = np.linalg.solve(kernel + RIDGE * np.eye(len(texts)), targets)
        # At unit length, scores are on one scale for every question.
        length = math.sqrt(max((weights * (kernel @ weights)).sum(axis=0).mean(), 1e-6))
        self._weights = (weights / length).astype(np.float32)
        self._weights_by_ngram = spellings.T @ self._weights

    def probabilities(self, text: str, embedding: Vector) -> list[float]:
        """Return each outcome's probability for a text and its embedding."""
        scores = self._similarity(embedding) @ self._weights + self._bias
        scores += self._spelling.vector(text) @ self._weights_by_ngram
        odds = np.exp(self._sharpness * (scores - scores.max()))
        return [float(share) for share in odds / odds.sum()]

    def _similarity(self, embedding: Vector) -> Vector:
        """Return the similarity to each example.

        The kernel rises steeply, so that one close example outweighs many distant ones.
        """
        return np.expm1(2 * embedding @ self._embeddings.T) / 3.5


class NgramVectorizer:
    """Turns a text into a vector of its character 4-grams, in which rare ones weigh more."""

    MAX_NGRAMS = 16_000

    def __init__(self, texts: Sequence[str], weight: float) -> None:
        self._seen = Counter(ngram for text in texts for ngram in _ngrams(text))
        self._column = {
            ngram: at for at, (ngram, _) in enumerate(self._seen.most_common(self.MAX_NGRAMS))
        }
        self._texts = len(texts)
        self._length = math.sqrt(weight)

    def vector(self, text: str) -> Vector:
        rarity = {
            ngram: math.log((self._texts + 1) / (self._seen[ngram] + 0.5))
            for ngram in _ngrams(text)
        }
        scale = self._length / (math.hypot(*rarity.values()) or 1)
        vector = np.zeros(len(self._column), dtype=np.float32)
        for ngram in rarity.keys() & self._column.keys():
            vector[self._column[ngram]] = rarity[ngram] * scale
        return vector


def _ngrams(text: str) -> list[str]:
    """Return the distinct character 4-grams of a text's words.

    Those of the first word are also listed with a marker, because the opening verb matters:
    "Document the API" is not work on the API.
    """
    words = [f" {word} " for word in re.findall(r"\w+", text.lower())]
    ngrams = [[word[at : at + 4] for at in range(max(len(word) - 3, 1))] for word in words]
    opening = [f"^{ngram}" for first in ngrams[:1] for ngram in first]
    return list(dict.fromkeys([*opening, *(ngram for each in ngrams for ngram in each)]))
