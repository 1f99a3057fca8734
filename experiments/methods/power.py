"""Power sampling: Karan and Du, "Reasoning with Sampling: Your Base Model is Smarter Than You Think"
(2025).
"""

import math
from typing import NamedTuple

from experiments.decoding.branch import Branch
from experiments.decoding.method import Method
from experiments.decoding.settings import DecodingSettings
from experiments.schema import setting


class _Sample(NamedTuple):
    branch: Branch
    weights: list[float]
    """For each token, the log of its target probability over its probability under the proposal."""


class Power(Method):
    """Sample whole outputs from the model's distribution raised to a power, by Metropolis-Hastings."""

    alpha: float = setting(
        4, "The power. 1 is plain sampling, and higher favours likely outputs.", ge=1, le=64
    )
    block: int = setting(32, "Tokens to add before each round of steps.", ge=1)
    steps: int = setting(4, "Steps in a round. Each draws a random ending again.", ge=0, le=200)

    @property
    def branches_at_once(self) -> int:
        return 2

    def check(self, settings: DecodingSettings) -> None:
        if settings.deterministic or settings.selector.type != "sample":
            raise ValueError(
                "it draws tokens by their probability: use a chain such as samplers: untruncated"
            )

    async def decode(self, branch: Branch) -> Branch:
        current, longest, horizon, accepted, tried = _Sample(branch.fork(), []), branch.room, 0, 0, 0
        while horizon < longest:
            # An output that has ended must still compete with the longer ones.
            horizon = longest if current.branch.done else min(horizon + self.block, longest)
            await self._grow(current, horizon)
            for _ in range(self.steps):
                cut = int(branch.rng.integers(len(current.weights)))
                proposal = _Sample(current.branch.fork(), current.weights[:cut])
                proposal.branch.rewind(len(current.weights) - cut)
                await self._grow(proposal, horizon)
                gain = sum(proposal.weights[cut:]) - sum(current.weights[cut:])
                # The way back must cut at the same token, which is less likely in a longer output.
                gain += math.log(len(current.weights) / len(proposal.weights))
                tried += 1
                if branch.rng.random() < math.exp(min(gain, 0)):
                    current, accepted = proposal, accepted + 1
        branch.note(f"It accepted {accepted} of {tried} proposed endings.")
        return current.branch

    async def _grow(self, sample: _Sample, horizon: int) -> None:
        """The proposal: temperature 1 / alpha, and then the chain's filters."""
        while not sample.branch.done and len(sample.weights) < horizon:
            powered = self.alpha * await sample.branch.next_logprobs()
            token, proposed = sample.branch.filter(powered).draw(sample.branch.rng)
            sample.branch.append(token)
            sample.weights.append(max(float(powered[token]), -1e6) - proposed)
