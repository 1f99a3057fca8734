"""How often identical configurations are called different, on real timings.

One interleaved run of many identical configurations is split into pairs that share no trial, and each pair is
compared as an experiment of its own would be. At most 5% of them should get a primary finding.
"""

import os
import tempfile

from scipy import stats

import workbench
from experiments.analysis.comparison import compare
from experiments.presets.catalog import prompt_set_file
from experiments.spec.prompts.readers import read_prompts

PAIRS, PROMPTS = 40, 8
FINDINGS = ("better", "worse", "higher", "lower")


def main() -> None:
    names = [f"copy {number}" for number in range(2 * PAIRS)]
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        study = workbench.run(
            {
                "prompts": [prompt.label for prompt in read_prompts(prompt_set_file("stories"))[:PROMPTS]],
                "base": {"template": "raw", "max_tokens": 6, "ignore_eos": True},
                "configs": {name: {} for name in names},
            }
        ).study
    comparisons = (
        compare(study.select([a, b], a), explore=()) for a, b in zip(names[::2], names[1::2], strict=True)
    )
    alarms = sum(any(row.verdict in FINDINGS for row in each.rows) for each in comparisons)
    low, high = stats.binomtest(alarms, PAIRS).proportion_ci()
    print(f"{alarms} of {PAIRS} pairs were called different (95% interval {low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
