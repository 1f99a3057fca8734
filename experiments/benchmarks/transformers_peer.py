"""Transformers, for `bench beam` and `bench methods` to race. It needs the `bench` extra."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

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
        return self._timed(prompt, new_tokens, do_sample=False, num_beams=width)

    def guidance_us(self, prompt: Sequence[int], negative: Sequence[int], new_tokens: int) -> float:
        ids = torch.tensor([negative])
        return self._timed(prompt, new_tokens, do_sample=False, guidance_scale=1.5, negative_prompt_ids=ids)

    def best_of_us(self, prompt: Sequence[int], samples: int, new_tokens: int) -> float:
        """Drawing the samples, without choosing among them."""
        return self._timed(
            prompt, new_tokens, do_sample=True, top_k=0, top_p=0.95, num_return_sequences=samples
        )

    def _timed(self, prompt: Sequence[int], new_tokens: int, **options: Any) -> float:
        """The time of one whole generation that may not end early."""
        ids, lengths = torch.tensor([prompt]), {"min_new_tokens": new_tokens, "max_new_tokens": new_tokens}
        started = perf_counter()
        with torch.inference_mode():
            self._model.generate(
                ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **lengths, **options
            )
        return (perf_counter() - started) * 1e6
