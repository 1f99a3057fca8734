"""Named chains to start from."""

from typing import Any

from experiments.errors import InputError
from experiments.sampling.base import Sampler
from experiments.sampling.stage import Setup, Stage
from experiments.schema import setting


class ModelChain(Sampler):
    """The chain that the model's own files recommend. A run writes it out as stages."""

    type = "model"
    is_selector = True
    is_random = True

    flags: str = setting("", "llama.cpp's sampling flags, for values that are not the model's.")

    def start(self, setup: Setup) -> Stage:
        raise InputError("the model was not on this machine when the experiment was planned: run it anew")


_LLAMA_CPP: list[dict[str, Any]] = [
    {"type": "top_k", "k": 40},
    {"type": "top_p", "p": 0.95},
    {"type": "min_p", "p": 0.05},
    {"type": "temperature", "t": 0.8},
    {"type": "sample"},
]

NAMED_CHAINS: dict[str, list[dict[str, Any]]] = {
    "greedy": [{"type": "greedy"}],
    "greedy + dry": [{"type": "dry"}, {"type": "greedy"}],
    "untruncated": [{"type": "sample"}],
    "model": [{"type": ModelChain.type}],
    "llama.cpp": _LLAMA_CPP,
    "llama.cpp + dry": [{"type": "dry"}, *_LLAMA_CPP],
    "transformers": [
        {"type": "temperature", "t": 1.0},
        {"type": "top_k", "k": 50},
        {"type": "top_p", "p": 1.0},
        {"type": "sample"},
    ],
    "nucleus": [{"type": "top_p", "p": 0.95}, {"type": "sample"}],
    "min-p": [{"type": "min_p", "p": 0.1}, {"type": "temperature", "t": 1.5}, {"type": "sample"}],
    "creative": [{"type": "dry"}, {"type": "min_p", "p": 0.02}, {"type": "xtc"}, {"type": "sample"}],
    "mirostat": [{"type": "mirostat_v2"}],
}
