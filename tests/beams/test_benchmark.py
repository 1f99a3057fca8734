from experiments.benchmarks import beam
from experiments.engine.files.resolve import ModelFile
from experiments.pinning.settings import PinningSettings


def test_the_benchmark_keeps_every_case_and_says_when_transformers_is_absent(tiny_model, monkeypatch):
    monkeypatch.setattr(beam, "resolve_model", lambda *_: ModelFile(tiny_model, "", None, "f32"))
    monkeypatch.setattr(beam, "find_spec", lambda _: None)
    monkeypatch.setattr(beam, "PinningSettings", lambda: PinningSettings(threads=1))
    said = []
    rows = {
        (row["case"], row["impl"]): row for row in beam.run(True, lambda message, *_: said.append(message))
    }
    assert any("Transformers is not installed" in line for line in said)
    assert len(rows) == 5 * 3 + 2 + 2
    assert all(
        row["median_us"] > 0 and row["n"] == (1 if "throughput" in case else 2)
        for (case, _), row in rows.items()
    )
    ours, single = (rows["q8_0 step, width 8, prompt 128", impl] for impl in ("workbench", "single-decode"))
    assert single["kv_bytes"] < ours["kv_bytes"] < 2 * single["kv_bytes"]
