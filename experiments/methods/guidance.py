"""Classifier-free guidance: Sanchez et al., "Stay on Topic with Classifier-Free Guidance" (2023).

With the question alone as the negative prompt, it is context-aware decoding: Shi et al., "Trusting Your
Evidence" (2023).
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from experiments.decoding.branch import Branch
from experiments.decoding.method import Method
from experiments.decoding.tasks import gather
from experiments.schema import setting
from experiments.templates import worded


class Guidance(Method):
    """Push the output away from what the model would write for another prompt."""

    is_random = False

    negative_prompt: str = setting(
        "",
        "The prompt to push away from: a template over the prompt's columns, such as {{ question }}.",
        max_length=100_000,
    )
    scale: float = setting(1.5, "1 is plain decoding, and higher values push harder.", ge=0, le=100)

    @property
    def branches_at_once(self) -> int:
        return 2

    def for_prompt(self, prompt: str, columns: Mapping[str, Any]) -> Self:
        text = worded("negative_prompt", self.negative_prompt, {"prompt": prompt, **columns})
        return self.model_copy(update={"negative_prompt": text})

    async def decode(self, branch: Branch) -> Branch:
        negative = branch.beside(prompt=self.negative_prompt)
        while not branch.done:
            wanted, unwanted = await gather(branch.next_logprobs(), negative.next_logprobs())
            # A token that the model rules out under either prompt stays ruled out.
            with np.errstate(invalid="ignore"):
                scores = unwanted + self.scale * (wanted - unwanted)
            token = branch.draw(np.fmax(scores, -np.inf, out=scores))
            branch.append(token)
            negative.append(token)
        return branch
