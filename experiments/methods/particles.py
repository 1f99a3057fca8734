"""Particles: Loula et al., "Syntactic and Semantic Control of Large Language Models via Sequential Monte
Carlo" (2025).

Masking tokens one step at a time favours outputs that run into the constraint late. Weights undo that.
"""

import numpy as np

from experiments.decoding.branch import Branch, NoCandidates
from experiments.decoding.method import Method
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.tasks import gather
from experiments.errors import TrialError
from experiments.schema import setting


class Particles(Method):
    """Sample from the model's distribution given a constraint, such as a grammar, with weighted particles."""

    n: int = setting(8, "Particles.", ge=1, le=1024)
    resample_below: float = setting(
        0.5, "Resample when the effective number of particles falls below this part of n.", ge=0, le=1
    )

    @property
    def branches_at_once(self) -> int:
        return self.n

    def check(self, settings: DecodingSettings) -> None:
        if settings.deterministic or settings.selector.type != "sample":
            raise ValueError("it draws tokens by their probability: end the chain in sample")

    async def decode(self, branch: Branch) -> list[Branch]:
        particles, weights, resampled = [branch.fork() for _ in range(self.n)], np.full(self.n, 1 / self.n), 0
        while going := [i for i, particle in enumerate(particles) if weights[i] and not particle.done]:
            if 1 / (weights @ weights) < self.resample_below * self.n:
                particles = [particles[i].fork() for i in branch.rng.choice(self.n, self.n, p=weights)]
                weights, resampled = np.full(self.n, 1 / self.n), resampled + 1
                going = [i for i, particle in enumerate(particles) if not particle.done]
            weights[going] *= await gather(*(self._step(particles[i]) for i in going))
            if not weights.any():
                raise TrialError("every particle met a dead end, where the sampler chain allows no token")
            weights /= weights.sum()
        chosen = int(branch.rng.choice(self.n, p=weights))
        branch.note(f"Particle {chosen + 1} of {self.n} was drawn by its weight. Resamplings: {resampled}.")
        for particle, weight in zip(particles, weights, strict=True):
            particle.score = weight
        return [
            particles[i] for i in (chosen, *(i for i in np.argsort(-weights) if weights[i] and i != chosen))
        ]

    async def _step(self, particle: Branch) -> float:
        """Add a token, and return the model's probability of the tokens that the filters left."""
        logprobs = await particle.next_logprobs()
        try:
            left = particle.filter()
            particle.append(left.draw(particle.rng)[0])
        except NoCandidates:
            return 0
        return float(np.exp(logprobs[left.ids[left.scores > -np.inf]], dtype=np.float64).sum())
