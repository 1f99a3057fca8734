"""A user's script, as the first release ran it. It must never be edited to suit a later one."""

import workbench

study = workbench.run(
    {
        "prompts": ["One", {"text": "Two", "expected": 2, "check": "number"}],
        "seeds": [1, 2],
        "base": {"model": "tiny.gguf", "max_tokens": 6, "threads": 1},
        "configs": {
            "plain": {},
            "mine": {"samplers": [{"type": "top_h", "bonus": 50}]},
            "wide": {"beam_width": 2},
        },
    },
    scheduler=None,
    progress=False,
)
assert (study.status, len(study.trials)) == ("finished", 12)
mine = study.trials[study.trials["config"] == "mine"]
assert set(mine["text"]) == {"hhhhhh"} and set(mine["answer"]) == {43} and set(mine["choice"]) == {104}

frame = (
    workbench.load(study.id).compare(["ms_per_token", "answer", "kl"], baseline="mine", margin=0.1).frame()
)
assert len(frame) == 9 and {"config", "metric", "estimate", "low", "high", "verdict", "p"} <= set(
    frame.columns
)
assert frame.set_index(["config", "metric"])["estimate"]["mine", "answer"] == 43
assert study.chart().data and study.chart("metric", metric="answer").data
for name in ("rows.csv", "rows.jsonl", "table.md", "table.tex", "report.html", "bundle.zip"):
    assert study.export(name).stat().st_size
assert workbench.import_bundle("bundle.zip").id == study.id

again = workbench.replay(study.id, overrides={"rope": "numpy"}, progress=False)
assert again.verification.identical
assert workbench.resume(study.id, progress=False).status == "finished"
assert workbench.score(study.id, progress=False).trials["answer"].equals(study.trials["answer"])
try:
    workbench.run({"prompts": ["One"], "base": {"beam_width": 0}}, progress=False)
except workbench.InputError:
    print("done")
