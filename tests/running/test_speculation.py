"""Speculation as whole jobs."""

import numpy as np
import pytest
from scipy.stats import gmean

from experiments.decoding import batch_costs, stepper
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.trial import Request
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs import replay
from experiments.methods.selection import method_of
from storage import environments, trials
from tests.families.models import ATTENTION, WIDTH, Random, blocks, full, head_norms, write_family
from tests.tiny_model import write_tiny_model


@pytest.mark.slow
def test_a_draft_is_hashed_and_a_replay_makes_the_same_batches(run, finish, tmp_path, opencl):
    draft = write_tiny_model(tmp_path / "draft.gguf", layers=1)
    sweep = {"speculate": ["none", "lookup", "draft"], "rope": ["native", "numpy", "opencl"]}
    first = run({"draft_model": str(draft), "max_tokens": 40, "pinning": "compact"}, sweep=sweep)
    db = store.database()
    assert first.status == "finished" and len(set(map(tuple, first.trials.token_ids))) == 1
    assert first.trials.tokens_per_step.isna().sum() == 3
    assert [sorted(models) for models in environments.models(db, first.id).values()].count(
        ["draft", "model"]
    ) == 3

    # As if the original had run where batches cost nothing.
    original = next(trials.stream(db, first.id, config=6))
    log = original.outcome.evidence["speculation"] | {"asked": [5], "drafted": [[0] * 4]}
    trials.revise(db, {original.id: {"evidence": {"speculation": log}}})
    again = finish(replay.submit_replay(db, first.id))
    assert again.verification.identical
    (repeated,) = trials.stream(db, again.id, config=original.key.config)
    assert (
        repeated.outcome.evidence["speculation"]["asked"][0],
        len(repeated.outcome.evidence["speculation"]["drafted"][0]),
    ) == (5, 4)

    write_tiny_model(draft, layers=1, seed=1)
    assert any("draft" in line for line in finish(replay.submit_replay(db, first.id)).verification.changes)


@pytest.mark.parametrize(
    ("base", "keys", "cause"),
    [
        ({"speculate": "draft"}, {}, "needs draft_model"),
        ({"speculate": "lookup", "beam_width": 2}, {}, "decoded in one way"),
        ({"speculate": "lookup"}, {"mode": "throughput"}, "changes only the time"),
    ],
)
def test_what_cannot_speculate_is_refused_before_anything_is_stored(submit, base, keys, cause):
    with pytest.raises(InputError, match=cause):
        submit(base, **keys)
    assert store.search(store.database()) == []


def test_a_recurrent_model_and_another_vocabulary_are_refused(run, tmp_path, tiny_model):
    with pytest.raises(InputError, match="keeps a recurrent state"):
        run({"speculate": "lookup", "model": str(write_family(tmp_path / "mamba.gguf", "Mamba-2"))})
    other = tmp_path / "other.gguf"
    other.write_bytes(tiny_model.read_bytes().replace(b"<|start|>", b"<|begin|>"))
    with pytest.raises(InputError, match=r"token 257 is '<\|begin\|>' in it and '<\|start\|>' in the main"):
        run({"speculate": "draft", "draft_model": str(other)})


def test_the_chart_shows_each_length_s_speed_up_beside_its_prediction(run):
    configs = {"plain": {}} | {
        str(most): {"speculate": "lookup", "draft_tokens": most} for most in (8, None, 2)
    }
    found = run({"max_tokens": 40}, prompts=["abab", "cdcd", "efef"], configs=configs)
    figure = found.chart("speculation")
    assert figure.layout.xaxis.ticktext == ("2", "8", "adaptive")
    _, measured, _, predicted, _ = figure.data
    ms = found.trials.pivot(index="prompt_index", columns="config", values="ms_per_token")
    assert measured.y == pytest.approx([gmean(ms["plain"] / ms[name]) for name in ("2", "8")])
    logs = [
        trial.outcome.evidence["speculation"] for trial in trials.stream(store.database(), found.id, config=3)
    ]
    passes = [
        sum(log["batch_costs"][len(draft)] for draft in log["drafted"])
        + sum(log["draft_ms"]) / gmean(ms["plain"])
        for log in logs
    ]
    assert predicted.y[0] == pytest.approx(39 / gmean(passes))


def lfm2(path):
    """A short convolution, then attention."""
    random = Random()
    convolution = ATTENTION | {
        "shortconv.conv.weight": random(WIDTH, 3),
        "shortconv.in_proj.weight": random(3 * WIDTH, WIDTH),
        "shortconv.out_proj.weight": random(WIDTH, WIDTH),
    }
    norms = {"output_norm.weight": None, "token_embd_norm.weight": full(1, WIDTH)}
    metadata = {"attention.head_count_kv": [0, 2], "shortconv.l_cache": 3}
    return write_tiny_model(
        path, "lfm2", metadata=metadata, tensors=blocks(convolution, head_norms()) | norms
    )


@pytest.mark.parametrize("write", [lambda path: write_family(path, "Qwen3.5"), lfm2], ids=["Qwen3.5", "LFM2"])
def test_a_hybrid_model_rolls_rejected_tokens_back(write, tmp_path, monkeypatch):
    """It drafts for itself, and sampling makes it reject some. No prompt is evaluated a second time."""
    passes, forward = [], Context._forward

    def watched(context, tokens, positions, sequences):
        passes.append((context, np.min(positions)))
        forward(context, tokens, positions, sequences)

    monkeypatch.setattr(Context, "_forward", watched)
    monkeypatch.setattr(batch_costs._Timings, "update", lambda self, *_: self.best.fill(1))
    base = {"max_tokens": 60, "samplers": [{"type": "temperature", "t": 0.5}]}

    def generate(contexts, **more):
        settings = DecodingSettings.parse(base | more)
        request = Request(method_of(settings), settings, list(b"abcabc"), 1, 512, roles={"twin": "draft"})
        return stepper.generate(contexts, request, Watcher())

    with (
        Model(write(tmp_path / "model.gguf")) as model,
        Context(model, cells=512, rollback=4) as main,
        Context(model, cells=512, sequences=2) as draft,
    ):
        plain = generate({"model": main})
        for draft_tokens in (4, None):
            passes.clear()
            asked = {"speculate": "draft", "draft_model": "twin", "draft_tokens": draft_tokens}
            found = generate({"model": main, "draft": draft}, **asked)
            assert found.token_ids == plain.token_ids
            np.testing.assert_allclose(found.logprobs, plain.logprobs, atol=1e-3)
            assert [passes.count((context, 0)) for context in (main, draft)] == [1, 1]
            log = found.evidence["speculation"]
            if draft_tokens:
                assert any(0 < kept < 4 for kept in log["accepted"][:-1]) and 0 in log["accepted"]


def test_a_hybrid_model_needs_a_micro_batch_that_holds_a_draft(run, tmp_path):
    model = str(write_family(tmp_path / "model.gguf", "Qwen3.5"))
    given = {"model": model, "speculate": "draft", "draft_model": model, "draft_tokens": 3}
    assert run(given | {"ubatch": 5}).trials.accept_rate[0] > 0
    with pytest.raises(InputError, match="needs 5 to take back 3 drafted tokens"):
        run(given | {"ubatch": 4})
