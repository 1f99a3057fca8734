"""Beam search by Transformers, for `bench beam` to race. It needs the `bench` extra."""

from collections.abc import Sequence
from time import perf_counter

import torch
import transformers


class TransformersPeer:
    def __init__(self, name: str, revision: str | None, threads: int) -> None:
        torch.set_num_threads(threads)
        transformers.logging.disable_progress_bar()
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            name, revision=revision, dtype=torch.float32
        )

    def search_us(self, prompt: Sequence[int], width: int, new_tokens: int) -> float:
        """The time of one whole search that may not end early."""
        ids = torch.tensor([prompt])
        started = perf_counter()
        with torch.inference_mode():
            self._model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                do_sample=False,
                num_beams=width,
                min_new_tokens=new_tokens,
                max_new_tokens=new_tokens,
                pad_token_id=0,
            )
        return (perf_counter() - started) * 1e6
