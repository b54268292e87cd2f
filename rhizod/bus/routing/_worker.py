"""The local model's child process. It answers each JSON line on stdin with one on stdout."""

import json
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from rhizod.bus.routing._classifier import Classifier
from rhizod.bus.routing._encoder import Encoder, locate


def send(**message: object) -> None:
    print(json.dumps(message), flush=True)


@lru_cache(maxsize=2)
def encoder_of(model: str) -> Encoder:
    notice = f"Downloading the routing model {model}. This happens once."
    return Encoder(*locate(model, Path(sys.argv[1]), partial(send, notice=notice)))


@lru_cache(maxsize=256)
def classifier_of(model: str, training_set: tuple[tuple[str, ...], ...]) -> Classifier:
    return Classifier(training_set, encoder_of(model).encode_cached)


def probabilities(model: str, text: str, training_sets: list[Any]) -> list[list[float]]:
    embedding = encoder_of(model).encode(text)
    classifiers = (
        classifier_of(model, tuple(map(tuple, training_set))) for training_set in training_sets
    )
    return [classifier.probabilities(text, embedding) for classifier in classifiers]


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            send(probabilities=probabilities(**json.loads(line)))
        except Exception as error:  # noqa: BLE001 - the three libraries share no narrower base
            send(error=str(error).strip().partition("\n")[0][:300] or type(error).__name__)
