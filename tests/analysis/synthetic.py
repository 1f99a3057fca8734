"""Made-up studies with known truths, for the tests of statistics and charts."""

import dataclasses
import itertools

import numpy as np
import pandas as pd

from experiments.analysis.study import Config, Study

WORDS = [f"{a}{b}" for a in ("ka", "lo", "mi", "ne", "su", "ti") for b in ("r", "n", "sh", "la", "do", "ve")]


def configs(*names):
    return [
        Config(name, name, {}, {"n": i, "same": 1}, names[0] if i else None) for i, name in enumerate(names)
    ]


def study_of(records, names=None, **extra):
    """Each record gives only what it cares about."""
    defaults = {"experiment": 1, "status": "ok", "turn": 0, "seed": 1, "repeat": 0, "machine": "host"}
    trials = pd.DataFrame([defaults | {"text": f"text {index}"} | row for index, row in enumerate(records)])
    return Study("Test", configs(*(names or dict.fromkeys(trials["config"]))), trials, **extra)


def swept(families, **axes):
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]

    def name(family, point):
        return f"{family} [{', '.join(f'{axis}={value}' for axis, value in point.items())}]"

    def baseline(family, point):
        if family != families[0]:
            return name(families[0], point)
        return None if point is points[0] else name(family, points[0])

    return [Config(name(f, p), f, p, {"family": f} | p, baseline(f, p)) for f in families for p in points]


def full_study(setups, prompts=8, seeds=2, turns=1, tokens=40, workers=0, **extra):
    """Every column that a real run has. Each configuration is slower and repeats less than the one before."""
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 0.1, prompts)
    records = []
    for (index, config), prompt, seed, turn in itertools.product(
        enumerate(setups), range(prompts), range(seeds), range(turns)
    ):
        rank = index / len(setups)
        steps = 10 * (1 + rank) * np.exp(effects[prompt] + rng.gamma(2, 0.04, tokens - 1))
        words = rng.choice(WORDS, tokens).tolist()
        loop = int(tokens * (0.3 + 0.6 * rank + 0.1 * rng.random()))
        words[loop:] = itertools.islice(itertools.cycle(words[:6]), tokens - loop)
        prefill = 30 + rng.gamma(2, 3)
        records.append(
            {
                "experiment": 1, "trial": len(records) + 1, "config": config.name, "status": "ok",
                "prompt": f"Prompt {prompt}, turn {turn}", "prompt_index": prompt, "turn": turn, "seed": seed,
                "repeat": 0, "machine": "host", "disturbed": False, "error": None, "finish_reason": "length",
                "text": " ".join(words), "token_ids": list(map(WORDS.index, words)), "n_tokens": tokens,
                "token_ms": steps.tolist(), "ms_per_token": steps.mean(), "prefill_ms": prefill,
                "ttft_ms": prefill + 0.1, "decode_ms": steps.sum(), "total_ms": prefill + 0.1 + steps.sum(),
                "sampling_ms": 5 + 30 * rank + rng.random(), "tokens_per_s": 1000 / steps.mean(),
                "token_p95_ms": np.percentile(steps, 95), "rope_ms_per_token": 1.5 if index % 2 else None,
                "perplexity": np.exp(1 + rank + rng.normal(0, 0.2)),
                "logprob": -tokens * (1 + rank + rng.random()),
                "rep_4": rng.beta(2, 3 + 20 * ((index * 0.618) % 1)),
                "echo": rng.beta(1 + turn * (1 - rank), 4) if turn else None,
            }
        )  # fmt: skip
        if workers:
            queue = rng.gamma(2, 20)
            records[-1] |= {"worker": prompt % workers, "round": seed, "queue_ms": queue}
            records[-1] |= {"arrival_ttft_ms": queue + prefill, "round_tokens_per_s": 200 / (1 + rank) + seed}
    return Study("Test", setups, pd.DataFrame(records), **extra)


def budgets(rng, prompts=40, gains=None, ns=(1, 2, 4, 8), costs=None):
    """Greedy decoding, and methods whose chance of a right answer grows by their gain with each doubling."""
    gains, costs = gains or {"vote": 0.3, "likeliest": 0.7}, costs or {}
    setups = [Config("greedy", "greedy", {}, {"method": None}, None)]
    setups += [
        Config(
            f"{by} [method.n={n}]",
            by,
            {"method.n": n},
            {"method": {"type": "best_of", "n": n, "by": by}},
            "greedy",
        )
        for by in gains
        for n in ns
    ]
    ease, lengths, records = rng.normal(0, 1.5, prompts), rng.gamma(8, 4, prompts), []
    for config in setups:
        n = config.point.get("method.n", 1)
        right = rng.logistic(size=prompts) < ease - 0.5 + gains.get(config.family, 0) * np.log2(n)
        spent = n * costs.get(config.family, 1) * lengths * (1.2 if n == 1 and not config.point else 1)
        records += [
            {"trial": len(records) + index, "config": config.name, "prompt": f"p{index}"}
            | {"correct": float(right[index])}
            | {"tokens_spent": spent[index], "gflops": 0.27 * (spent[index] + 30)}
            for index in range(prompts)
        ]
    return dataclasses.replace(study_of(records), configs=setups)
