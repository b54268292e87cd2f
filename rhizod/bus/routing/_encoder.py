"""Running a sentence embedding model on ONNX Runtime, and finding or downloading its files."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

Vector = NDArray[np.floating]

TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
WINDOW = 254
"""Tokens read at once. Longer text is read in windows, so none of it is ignored."""
MEASURED_REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}


class Encoder:
    def __init__(self, tokenizer: Path, weights: Path) -> None:
        spec = Tokenizer.from_file(str(tokenizer))
        spec.padding = spec.truncation = None
        self._tokenizer = spec.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a task is short, and idle threads spin
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.encode_cached = lru_cache(maxsize=10_000)(self.encode)
        """`encode` with a cache, so that adding an example does not encode the others again."""

    def encode(self, text: str) -> Vector:
        """Return a text's embedding: the mean of its tokens' vectors, scaled to unit length."""
        opening, *tokens, closing = self._tokenizer.encode(text).ids
        windows = (tokens[at : at + WINDOW] for at in range(0, len(tokens) or 1, WINDOW))
        total = np.sum([self._run([opening, *window, closing]) for window in windows], axis=0)
        return np.asarray(total / np.linalg.norm(total))

    def _run(self, tokens: list[int]) -> Vector:
        # Never batched: a quantized model's result would depend on the rest of the batch.
        ids = np.array([tokens], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        states, *_ = self._session.run(None, {name: given[name] for name in self._inputs})
        return np.asarray(states[0].sum(axis=0))


def locate(model: str, cache: Path, on_download: Callable[[], None]) -> tuple[Path, Path]:
    """Return the paths of a model's tokenizer and weights, downloading them unless in `cache`."""
    if Path(model).is_absolute():
        return _pair(lambda name: Path(model, name).resolve(strict=True))

    from huggingface_hub import hf_hub_download  # slow to import, and a folder needs none
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def fetch(name: str, *, offline: bool = False) -> Path:
        revision = MEASURED_REVISIONS.get(model)
        try:
            return Path(
                hf_hub_download(
                    model, name, revision=revision, cache_dir=cache, local_files_only=offline
                )
            )
        except EntryNotFoundError as error:
            if isinstance(error, LocalEntryNotFoundError) and not offline:
                raise ConnectionError(f"the download failed: {error.__cause__ or error}") from None
            raise FileNotFoundError(name) from None

    with suppress(FileNotFoundError):
        return _pair(lambda name: fetch(name, offline=True))
    on_download()
    return _pair(fetch)


def _pair(find: Callable[[str], Path]) -> tuple[Path, Path]:
    for name in WEIGHTS:
        with suppress(FileNotFoundError):
            return find(TOKENIZER), find(name)
    raise FileNotFoundError(f"it needs {TOKENIZER} and one of {', '.join(WEIGHTS)}.")
