"""Best-of-N: draw several samples, and choose one.

| `by` | From |
|---|---|
| `logprob` | Sample-and-rank: Adiwardana et al., "Towards a Human-like Open-Domain Chatbot" (2020) |
| `confidence` | Kang et al., "Scalable Best-of-N Selection for LLMs via Self-Certainty" (2025) |
| `majority` | Wang et al., "Self-Consistency Improves Chain of Thought Reasoning" (2023) |
| `stop_at` | Aggarwal et al., "Let's Sample Step by Step: Adaptive-Consistency" (2023) |
| `mbr` | Eikema and Aziz, "Is MAP Decoding All You Need?" (2020) |
"""

import math
from statistics import fmean
from typing import Literal

from experiments.decoding.branch import Branch
from experiments.decoding.method import Method
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.tasks import gather
from experiments.metrics.text.consensus import mean_chrf
from experiments.schema import setting

_SCORES = {
    "logprob": "mean log-probability",
    "confidence": "self-certainty",
    "majority": "number of samples with its answer",
    "mbr": "mean chrF against the other samples",
    "judge": "rating by the judge",
}


class BestOf(Method):
    """Draw several samples, and keep the best one."""

    is_random = False

    n: int = setting(8, "Samples to draw.", ge=1, le=256)
    by: Literal["logprob", "confidence", "majority", "mbr", "judge"] = setting(
        "logprob",
        "What chooses: mean log-probability, self-certainty, a vote, agreement by chrF, or the judge.",
    )
    criterion: str | None = setting(
        None,
        "For judge: a criterion's name, or a yes-or-no question. Empty: all the judge's criteria.",
        min_length=1,
        max_length=2000,
    )
    stop_at: float | None = setting(
        None, "For majority: stop drawing once the leading answer is this sure to win.", gt=0.5, lt=1
    )

    @property
    def branches_at_once(self) -> int:
        return self.n

    @property
    def uses_judge(self) -> bool:
        return self.by == "judge"

    def check(self, settings: DecodingSettings) -> None:
        if settings.deterministic:
            raise ValueError(
                "its samples would all be equal: use a chain that samples, such as samplers: nucleus"
            )
        if self.criterion is not None and self.by != "judge":
            raise ValueError("criterion is a question for the judge, so it needs by: judge")
        if self.stop_at is not None and self.by != "majority":
            raise ValueError("stop_at settles a vote, so it needs by: majority")

    async def decode(self, branch: Branch) -> list[Branch]:
        samples: list[Branch] = []
        while wanted := self._still_needed(branch, samples):
            samples += await gather(*(branch.fork().generate() for _ in range(wanted)))
        for sample, score in zip(samples, await self._scores(branch, samples), strict=True):
            sample.score = score
        ranked = sorted(samples, key=lambda sample: -(sample.score or 0))
        best = ranked[0]
        if self.by == "majority" and not best.score:
            branch.note("No sample gave an answer, so there was nothing to vote on.")
        if len(samples) < self.n:
            branch.note(f"The vote was settled after {len(samples)} of {self.n} samples.")
        tied = sum(sample.score == best.score for sample in samples) > 1
        branch.note(
            f"Sample {samples.index(best) + 1} of {len(samples)} {'is the first with' if tied else 'has'} "
            f"the highest {_SCORES[self.by]}: {best.score:.4g}."
        )
        branch.keep("order_drawn", [samples.index(sample) + 1 for sample in ranked])
        return ranked

    def _still_needed(self, branch: Branch, samples: list[Branch]) -> int:
        """The fewest further samples that could settle the vote. They are drawn in one batch."""
        left = self.n - len(samples)
        if self.stop_at is None:
            return left
        first, second = [*sorted(map(len, branch.vote(samples)), reverse=True), 0, 0][:2]
        return next((more for more in range(left) if lead_chance(first + more, second) >= self.stop_at), left)

    async def _scores(self, branch: Branch, samples: list[Branch]) -> list[float]:
        if self.by == "judge":
            return await gather(*(sample.rate(self.criterion) for sample in samples))
        if self.by == "majority":
            votes = {sample: len(group) for group in branch.vote(samples) for sample in group}
            return [votes.get(sample, 0) for sample in samples]
        if self.by == "mbr":
            return mean_chrf([sample.reply for sample in samples])
        return [fmean(sample.logprobs if self.by == "logprob" else sample.certainties) for sample in samples]


def lead_chance(first: int, second: int) -> float:
    """The chance that the leading answer is really the likelier: P(Beta(first + 1, second + 1) > 1/2)."""
    draws = first + second + 1
    return float(sum(math.comb(draws, k) for k in range(first + 1)) / 2**draws)
