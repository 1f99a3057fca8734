"""A user's plug-ins, as the second release took them. Their names are ones that later releases use too."""

import numpy as np

from workbench import Candidates, Metric, Output, Sampler, Step, setting


class Ban(Sampler):
    """Rule out one character for the first steps, and shake the rest a little."""

    is_random = True

    character: str = setting("8", "What is ruled out.", min_length=1, max_length=1)
    steps: int = setting(3, "For how many tokens.", ge=0)

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        seen = step.memory["seen"] = step.memory.get("seen", 0) + 1
        penalty = 100 * (candidates.ids == ord(self.character)) * (seen <= self.steps)
        shake = step.rng.uniform(0, 0.5, len(candidates.ids))
        return candidates.with_logits((candidates.logits - penalty + shake).astype(np.float32))


class Degenerate(Metric):
    name = "degenerate"
    definition = "Characters that are no letter, plus 10."
    better = "lower"

    def score(self, output: Output) -> float | None:
        return 10 + sum(not each.isalpha() for each in output.answer or "")


class Relevance(Metric):
    name = "relevance"
    definition = "The length of the prompt's kind."
    better = "higher"

    def score(self, output: Output) -> float | None:
        return len(output.columns.get("kind", ""))
