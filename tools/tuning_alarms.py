"""How often tuned methods that do not differ get a finding, by simulation. It should be at most 5%.

Every configuration has the same true score, and its own luck on each prompt. The split, the candidates, the
choice of winners and the verdicts are the product's. For contrast, the winners are also judged on the prompts
that chose them.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from experiments.analysis.candidates import Candidate, Search
from experiments.analysis.comparison import compare
from experiments.analysis.study import Config, Study
from experiments.analysis.verdicts import FINDINGS
from experiments.metrics.measures import known_measures
from experiments.spec import files
from experiments.spec.expansion import Configuration
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.tuning_plan import plan_tuning
from experiments.tuning.confirmation import confirmation
from experiments.tuning.proposals import propose

PROMPTS, BUDGET, METRIC = 32, 50, "logprob"
_EXPERIMENT = {
    "prompts": [str(number) for number in range(PROMPTS)],
    "configs": {name: {"samplers": [{"type": "temperature"}, {"type": name}]} for name in ("top_p", "min_p")},
    "tune": {
        "maximize": METRIC,
        "budget": BUDGET,
        "at_once": BUDGET,
        "space": {"samplers.temperature.t": {"low": 0.3, "high": 2}},
    },
}


class _World:
    """A configuration gives a prompt the same score whenever it runs, as a seed does."""

    def __init__(self, chance: np.random.Generator) -> None:
        difficulty = chance.normal(-30, 3, PROMPTS)
        self._scores: dict[str, np.ndarray] = defaultdict(lambda: difficulty + chance.normal(size=PROMPTS))

    def scores(self, config: Configuration, prompts: Sequence[Prompt]) -> np.ndarray:
        return self._scores[repr(config.settings.samplers)][[int(prompt.label) for prompt in prompts]]

    def has_a_finding(self, configs: Sequence[Configuration], prompts: Sequence[Prompt]) -> bool:
        same = {"status": "ok", "seed": 1, "turn": 0, "repeat": 0, "experiment": 1}
        rows = [
            same
            | {"config": config.name, "prompt": prompts[index].label, "prompt_index": index, METRIC: score}
            for config in configs
            for index, score in enumerate(self.scores(config, prompts))
        ]
        study = Study("", [Config(c.name, c.family, {}, {}, c.baseline) for c in configs], pd.DataFrame(rows))
        return any(row.verdict in FINDINGS for row in compare(study, METRIC).rows)


def findings(runs: int, held_out: bool = True) -> int:
    plan, chance = plan_tuning(files.load(_EXPERIMENT)), np.random.default_rng(0)
    seen, measure = plan.searching.prompts, known_measures()[METRIC]
    proposed = [config for method in plan.methods for config in propose(method, plan.tune, 0, [])]
    found = 0
    for _ in range(runs):
        world = _World(chance)
        scored = [Candidate(c.name, c.family, c.point, float(world.scores(c, seen).mean())) for c in proposed]
        experiment, configs = confirmation(plan, Search(1, measure, True, "", BUDGET, len(seen), scored))
        found += world.has_a_finding(configs, experiment.prompts if held_out else seen)
    return found


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    for name, held_out in {"held-out prompts": True, "the search's own prompts": False}.items():
        found = findings(runs, held_out)
        low, high = stats.binomtest(found, runs).proportion_ci()
        print(f"On {name}: {found:,} of {runs:,} had a finding (95% interval {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
