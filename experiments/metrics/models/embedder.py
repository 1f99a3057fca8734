"""A sentence-embedding model, run by onnxruntime as sentence-transformers would run it."""

import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.errors import InputError
from experiments.metrics.models.vectors import Vector

_POOLINGS: dict[str, Callable[[Vector], Vector]] = {
    "mean": lambda states: states.mean(axis=0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}
_MODULES = ("Transformer", "Pooling", "Normalize")
_LONGEST_WINDOW = 2048
"""Attention's memory grows with the square of the window, and some models allow 32,768 tokens."""


class Embedded(NamedTuple):
    vector: Vector
    """Of length 1."""
    tokens: int
    unknown_tokens: int


class Embedder:
    def __init__(self, weights: Path, files: Mapping[str, Path], threads: int) -> None:
        """`files` are the tokenizer and the configurations, by their names in the repository."""
        import onnxruntime
        from tokenizers import Tokenizer

        def read(name: str) -> Any:
            return json.loads(files[name].read_bytes()) if name in files else {}

        for module in read("modules.json"):
            if (kind := module["type"].rpartition(".")[2]) not in _MODULES:
                raise InputError(f"its {kind} module is not supported")
        if read("config_sentence_transformers.json").get("default_prompt_name"):
            raise InputError("its default prompt is not supported")
        self._pool = _POOLINGS[_pooling(read("1_Pooling/config.json"))]
        own, tokenizer_config = read("sentence_bert_config.json"), read("tokenizer_config.json")
        self._lowers = bool(own.get("do_lower_case"))
        self._tokenizer = Tokenizer.from_file(str(files["tokenizer.json"]))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._unknown = self._tokenizer.token_to_id(
            getattr(self._tokenizer.model, "unk_token", None) or "<unk>"
        )
        windows = (
            own.get("max_seq_length") or tokenizer_config.get("model_max_length"),
            read("config.json").get("max_position_embeddings"),
            _LONGEST_WINDOW,
        )
        self._room = int(min(filter(None, windows))) - self._tokenizer.num_special_tokens_to_add(False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def embed(self, text: str) -> Embedded:
        """A text longer than the window is cut into equal parts, whose embeddings are averaged.

        Each text runs alone, so that no neighbour in a batch changes its rounding.
        """
        text = text.strip()
        encoding = self._tokenizer.encode(text.lower() if self._lowers else text, add_special_tokens=False)
        tokens, unknown = len(encoding), sum(token == self._unknown for token in encoding.ids)
        if tokens > self._room:
            encoding.truncate(math.ceil(tokens / math.ceil(tokens / self._room)))
        whole = self._tokenizer.post_process(encoding)
        total = sum(
            len(part) * _unit(self._pool(self._states(part.ids))) for part in (whole, *whole.overflowing)
        )
        return Embedded(_unit(np.asarray(total)), tokens, unknown)

    def _states(self, ids: Sequence[int]) -> Vector:
        tokens = np.array([ids], np.int64)
        known = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
            "position_ids": np.arange(len(ids), dtype=np.int64)[None],
        }
        inputs = {each.name: known[each.name] for each in self._session.get_inputs() if each.name in known}
        states = self._session.run(None, inputs)[0]
        if states.shape[:-1] != tokens.shape:
            raise InputError(
                "its ONNX file does not give a vector for each token, so it is no embedding model"
            )
        return np.asarray(states[0], np.float32)


def _pooling(config: Mapping[str, Any]) -> str:
    """Older files have a flag for each mode. With no file, sentence-transformers takes the mean."""
    flags = [
        name.removeprefix("pooling_mode_") for name, on in config.items() if on is True and "_mode_" in name
    ]
    modes = config.get("pooling_mode") or [
        flag.removesuffix("_tokens").removesuffix("_token") for flag in flags
    ]
    mode = modes if isinstance(modes, str) else " and ".join(modes) or "mean"
    if mode not in _POOLINGS:
        raise InputError(f"its pooling, {mode}, is not supported")
    return mode


def _unit(vector: Vector) -> Vector:
    length = np.linalg.norm(vector)
    if not 0 < length < np.inf:
        raise InputError("it gave an embedding that is zero or not finite")
    return vector / length


@functools.lru_cache(maxsize=1)
def _loaded(weights: Path, files: tuple[tuple[str, Path], ...], threads: int) -> Embedder:
    return Embedder(weights, dict(files), threads)


def embed(weights: Path, files: Mapping[str, Path], threads: int, text: str) -> Embedded:
    """For a child process, which keeps the model from one call to the next."""
    return _loaded(weights, tuple(files.items()), threads).embed(text)
