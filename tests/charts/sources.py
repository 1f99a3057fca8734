"""Something to draw for every chart."""

import dataclasses
import functools

import numpy as np

from experiments.benchmarks.timing import rows
from experiments.decoding.records import TreeNode
from tests.analysis.synthetic import WORDS, full_study, swept

HOSTILE = "<a id=live>%{x}{{7*7}}$x$</script>"


OF_OTHER_STUDIES = ("tuning", "likelihood_by_position")
"""Charts that need a search or another mode, and have tests of their own."""


def beam_nodes(width, steps, words=WORDS):
    """A search that keeps `width` of twice as many candidates at each step."""
    rng = np.random.default_rng(0)
    nodes, beams = [], [-1]
    for step in range(steps):
        grown = [(b, (nodes[b].score if b >= 0 else 0) - rng.gamma(2, 0.8)) for b in beams * 2 * width]
        best = sorted(grown, key=lambda pair: -pair[1])[: 2 * width]
        beams = list(range(len(nodes), len(nodes) + width))
        for rank, (parent, score) in enumerate(best):
            state = "pruned" if rank >= width else "finished" if step == steps - 1 else "continued"
            nodes.append(TreeNode(parent, rank, f" {rng.choice(words)}", score, state))
    parents = {node.parent for node in nodes}
    nodes = [
        dataclasses.replace(node, state="pruned") if node.state == "continued" and i not in parents else node
        for i, node in enumerate(nodes)
    ]
    nodes[beams[0]] = dataclasses.replace(nodes[beams[0]], state="winner")
    return nodes


def bench_rows(cases, speed=1.0):
    rng = np.random.default_rng(0)
    table = []
    for index, case in enumerate(cases):
        costs = {"scalar": 4000, "vector": 700 / speed, "copy": 500}
        times = {
            impl: (us * (1 + index / 3) * rng.lognormal(0, 0.1, 15)).tolist() for impl, us in costs.items()
        }
        table += [row | {"gb_per_s": 29_000 / row["median_us"]} for row in rows(case, times, "scalar")]
    return table


@functools.cache
def hostile_sources():
    """Markup in every name, prompt, token and error, in a source of each kind."""
    setups = swept([HOSTILE, "=1+1"], beam_width=[1, 2], **{HOSTILE: [HOSTILE, "plain"]})
    drafting = {HOSTILE: {"speculate": "none"}, "=1+1": {"speculate": "lookup", "draft_tokens": 2}}
    setups = [dataclasses.replace(c, settings=c.point | drafting[c.family]) for c in setups]
    study = full_study(setups, prompts=2, turns=2, tokens=8, workers=1, experiment_ids=[7])
    trials = study.trials.assign(prompt=HOSTILE + study.trials["prompt"], text=HOSTILE + study.trials["text"])
    trials = trials.assign(error=HOSTILE, check="exact", correct=trials["seed"], extracted=HOSTILE)
    log = {"drafted": [[1]], "accepted": [1], "draft_ms": [0.1], "batch_costs": [1, 1.2]}
    trials["evidence"] = [{"speculation": log}] * len(trials)
    trials.loc[len(trials) - 1, "status"] = "failed"
    return {
        "study": dataclasses.replace(
            study, title=HOSTILE, trials=trials, environments=[{"cpu": {"name": HOSTILE}}]
        ),
        "tree": beam_nodes(2, 3, [HOSTILE]),
        "benchmark": {HOSTILE: bench_rows([HOSTILE]), "other": bench_rows([HOSTILE])},
    }
