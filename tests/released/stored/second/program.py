"""A user's script, as the second release ran it. It must never be edited to suit a later one."""

import json
from pathlib import Path

import workbench

rows = ["question,total,kind", *(f"{n} and {n},{2 * n},{'odd' if n % 2 else 'even'}" for n in range(6))]
Path("doubles.csv").write_text("\n".join(rows))
Path("study.json").write_text(
    json.dumps(
        {
            "prompts": {"file": "doubles.csv", "text": "Add {{ question }}", "expected": "total", "check": "number"},
            "seeds": [1, 2],
            "mode": "throughput",
            "base": {"model": "tiny.gguf", "max_tokens": 4, "threads": 1},
            "configs": {
                "plain": {},
                "mine": {"samplers": [{"type": "ban"}, {"type": "temperature", "t": 0.8}]},
                "pasted": {"samplers": "--top-k 5 --temp 1.2"},
                "wide": {"beam_width": 2},
            },
        }
    )
)
quiet = {"progress": False}

plan = workbench.dry_run("study.json", **quiet)
assert (plan["trials"], plan["configs"]) == (48, ["plain", "mine", "pasted", "wide"])
assert "Add 0 and 0" in plan["prompts"][0] and {"estimate", "warnings"} <= plan.keys()

pilot = workbench.run("study.json", limit=4, **quiet)
study = workbench.run("study.json", extend=pilot.id, **quiet)
assert (study.id, study.status, len(study.trials)) == (pilot.id, "finished", 48)
assert study.trials["degenerate"].min() >= 10 and set(study.trials["relevance"]) == {3, 4}
assert not any("8" in text[:3] for text in study.trials.query("config == 'mine'")["text"])

assert len(study.compare("pass_at_2,degenerate", baseline="plain").frame()) == 8
assert len(study.compare(["degenerate"], by="kind").frame())
study.differences("mine", "degenerate")
assert study.chart("over_seeds").data and study.chart("frontier", x="n_tokens", y="degenerate").data
for name in ("yaml", "latex", "bundle"):
    assert study.export(f"export.{name}", format=name).stat().st_size
assert workbench.replay(study.id, **quiet).verification.identical

timed = workbench.resume(study.id, latency_sample=1, **quiet)
assert timed.trials["ms_per_token"].count() == 4
assert workbench.score(study.id, judge="tiny.gguf", **quiet).trials["judge_perplexity"].count() == 52

small = {"prompts": ["ab ab ab", "cd cd cd"], "seeds": [1], "base": {"model": "tiny.gguf", "max_tokens": 4, "threads": 1}}
drafted = workbench.run(small | {"configs": {"plain": {}, "drafted": {"speculate": "lookup"}}}, **quiet)
assert drafted.trials.groupby("prompt_index")["text"].nunique().tolist() == [1, 1]
assert len(workbench.load([study.id, drafted.id]).trials) == 56

tune = {"maximize": "logprob", "budget": 2, "space": {"samplers.top_k.k": [2, 20]}}
tuned = workbench.run(small | {"configs": {"top-k": {"samplers": [{"type": "top_k"}]}}, "tune": tune}, **quiet)
assert "top-k tuned" in set(tuned.trials["config"]) and tuned.search.trials["config"].nunique() == 2

texts = {"prompts": ["The tide came in twice."], "base": {"model": "tiny.gguf", "threads": 1}}
scored = workbench.run(texts | {"mode": "likelihood", "sweep": {"kv_type": ["f32", "q8_0"]}}, **quiet)
assert scored.trials["kl"].max() > 0
print("done")
