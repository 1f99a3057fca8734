"""Contrastive decoding: Li et al., "Contrastive Decoding: Open-ended Text Generation as Optimization" (2023).

`beta` is from O'Brien and Lewis, "Contrastive Decoding Improves Reasoning in Large Language Models" (2023).
"""

import math

import numpy as np

from experiments.decoding.branch import Branch, NoCandidates
from experiments.decoding.method import Method
from experiments.decoding.tasks import gather
from experiments.engine.settings import ModelName
from experiments.schema import setting

_UNLIKELY = np.float32(-100)
"""A token that the amateur rules out must not win with an infinite score."""


class Contrastive(Method):
    """Prefer the tokens that the model likes more than a weaker model does."""

    is_random = False

    amateur: ModelName = setting(help="A weaker model with the same vocabulary.")
    alpha: float = setting(
        0.1, "Only tokens at least this many times as likely as the best compete.", gt=0, le=1
    )
    beta: float = setting(0.5, "How strongly the amateur's liking counts against a token.", ge=0, le=100)

    async def decode(self, branch: Branch) -> Branch:
        weaker = branch.beside(model=self.amateur)
        while not branch.done:
            expert, amateur = await gather(branch.next_logprobs(), weaker.next_logprobs())
            scores = (1 + self.beta) * expert - self.beta * np.maximum(amateur, _UNLIKELY)
            plausible = expert >= expert.max() + math.log(self.alpha)
            try:
                token = branch.draw(np.where(plausible, scores, -np.inf))
            except NoCandidates:
                # A grammar or min_tokens allows none of the plausible tokens, so the expert chooses alone.
                token = branch.draw(expert)
            branch.append(token)
            weaker.append(token)
        return branch
