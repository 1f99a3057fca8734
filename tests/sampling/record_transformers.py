"""Record what Transformers' logits processors make of some seeded rows, for test_references.py.

With the `bench` extra installed: python tests/sampling/record_transformers.py
"""

import json
from pathlib import Path

import numpy as np
import torch
import transformers as hf

PROCESSORS = [
    *(({"type": "temperature", "t": t}, hf.TemperatureLogitsWarper(t)) for t in (0.5, 1.7)),
    *(({"type": "top_k", "k": k}, hf.TopKLogitsWarper(k)) for k in (1, 7, 500)),
    *(({"type": "top_p", "p": p}, hf.TopPLogitsWarper(p)) for p in (0.3, 0.9)),
    *(({"type": "min_p", "p": p}, hf.MinPLogitsWarper(p)) for p in (0.02, 0.3)),
    *(({"type": "typical", "p": p}, hf.TypicalLogitsWarper(p)) for p in (0.2, 0.9)),
    *(({"type": "epsilon", "p": p}, hf.EpsilonLogitsWarper(p)) for p in (3e-4, 0.03, 0.9)),
    *(({"type": "eta", "p": p}, hf.EtaLogitsWarper(p)) for p in (9e-4, 0.03, 0.9)),
    *(({"type": "no_repeat_ngram", "n": n}, hf.NoRepeatNGramLogitsProcessor(n)) for n in (1, 2, 3, 40)),
    ({"type": "penalties", "repeat": 1.3, "last_n": -1}, hf.RepetitionPenaltyLogitsProcessor(1.3)),
]


def main():
    rng = np.random.default_rng(0)
    rows = [(spread * rng.standard_normal(24)).round(4).tolist() for spread in (0.3, 1.5, 4.0)]
    history = rng.integers(0, 4, 30).tolist()
    cases = []
    for stage, processor in PROCESSORS:
        result = processor(torch.tensor([history] * len(rows)), torch.tensor(rows)).tolist()
        expected = [[None if logit == -np.inf else round(logit, 5) for logit in row] for row in result]
        cases.append(json.dumps({"stage": stage, "expected": expected}))
    header = json.dumps({"transformers": hf.__version__, "history": history, "rows": rows})
    Path(__file__).with_name("transformers_reference.jsonl").write_text("\n".join([header, *cases, ""]))


if __name__ == "__main__":
    main()
