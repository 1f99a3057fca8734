"""Each knob on each family, as a stored job, against a plain decode. docs/models.md says what to expect."""

import re
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
import pytest

from experiments.children.control import Listener
from experiments.decoding.guide import Guide
from experiments.engine.adapter import load_adapter
from experiments.engine.context_params import ROPE_SETTINGS
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import results
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.spec.settings import Settings
from experiments.worker.plain_decode import plain_logprobs
from storage import trials
from storage.database import Database
from tests.families.models import FAMILIES, ORIGINAL_CONTEXT, WIDTH, Random
from tests.tiny_model import END, write_adapter, write_tiny_model

# They share a start. All outgrow the sliding window, and the last alone takes LongRoPE's long factors.
PROMPTS = ["The quick fox, the quick fox, t", "The quick fox jumps", "The quick fox jumps over it. " * 3]
assert [len(prompt) + 24 > ORIGINAL_CONTEXT for prompt in PROMPTS] == [False, False, True]
SAMPLED = {"samplers": [{"type": "temperature", "t": 0.7}]}


class Knob(NamedTuple):
    settings: dict[str, Any]
    keys: dict[str, Any] | None = None
    refusal: str | None = None
    """What its reason must say, wherever it is refused."""

    @property
    def scores(self):
        return self.keys == {"mode": "likelihood"}


KNOBS = {
    "`threads`, `pinning`": Knob({"threads": 2, "pinning": "compact"}),
    "`prefill_threads`": Knob({"prefill_threads": 2}),
    "`samplers`": Knob(SAMPLED),
    "`context`": Knob({"context": 2 * ORIGINAL_CONTEXT}),
    "`beam_width`": Knob({"beam_width": 3}),
    "`method`": Knob(SAMPLED | {"method": {"type": "power", "block": 4, "steps": 2}}),
    "`mode: throughput`": Knob(SAMPLED, {"mode": "throughput", "share": False, "seeds": [1, 2]}),
    "`share`": Knob(SAMPLED, {"mode": "throughput", "share": True, "seeds": [1, 2]}),
    "`mode: likelihood`": Knob({}, {"mode": "likelihood"}),
    "`speculate: lookup`": Knob(
        # A random model repeats nothing by itself.
        {"speculate": "lookup", "draft_tokens": 3, "forced_tokens": list(b"he ")},
        refusal="recurrent state",
    ),
    "`speculate: draft`": Knob({"speculate": "draft", "draft_tokens": 3}, refusal="recurrent state"),
    "`heal`": Knob({"heal": True}),
    "`depth`": Knob({"depth": 16}),
    "`flash_attention`": Knob({"flash_attention": True}, refusal="no attention"),
    "`kv_type`": Knob({"kv_type": "q8_0"}, refusal="no attention"),
    "`k_type`": Knob({"k_type": "q8_0"}, refusal="no attention"),
    "`v_type`": Knob({"v_type": "q8_0"}, refusal="no attention"),
    "`ubatch`": Knob({"ubatch": 4}),
    "`lora`, `lora_scale`": Knob({"lora_scale": 0.5}),
    "`cpu_moe`": Knob({"cpu_moe": 1}, refusal="no experts"),
    "`rope: numpy`": Knob({"rope": "numpy"}, refusal="no RoPE"),
    "`rope: opencl`": Knob({"rope": "opencl"}, refusal="no RoPE"),
    "`rope_freq_base`": Knob({"rope_freq_base": 500.0}, refusal="RoPE"),
    "`rope_freq_scale`": Knob({"rope_freq_scale": 0.5}, refusal="RoPE"),
}
TOLERANCE = 1e-3


def documented(family):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    table = re.search(r"^\| Knob \|.*?\n\n", page, re.MULTILINE | re.DOTALL)[0]
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.strip().splitlines())
    return {row[0]: row[head.index(family)] for row in rows}


@pytest.fixture(scope="module")
def host():
    with closing(Host()) as shared:
        yield shared


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with closing(Database(tmp_path_factory.mktemp("matrix") / "workbench.db")) as shared:
        yield shared


def assert_plain(model, knob, row):
    assert row["status"] == "ok" and len(row["token_ids"]) == 8, row["error"]
    settings = Settings.parse(row["settings"])
    guide = Guide(model, settings, model.tokenize(row["prompt"]))
    assert len(guide.tokens) == len(model.tokenize(row["prompt"])) + settings.depth - settings.heal
    own = {name: value for name, value in knob.settings.items() if name in ContextSettings.model_fields}

    def plain(tokens, context_settings=own):
        rows = plain_logprobs(model, guide.tokens, tokens, ContextSettings(**context_settings))
        return rows, rows[np.arange(len(tokens)), tokens]

    rows, chosen = plain(row["token_ids"])
    np.testing.assert_allclose(row["logprobs"], chosen, rtol=0, atol=TOLERANCE)
    if settings.beam_width > 1:
        assert len(row["beams"]) == settings.beam_width
        last = row["beams"][-1]
        assert last["logprob"] == pytest.approx(plain(last["token_ids"])[1].sum(), abs=TOLERANCE)
    elif "samplers" not in knob.settings:
        best = [guide.masked(logprobs, step).max() for step, logprobs in enumerate(rows)]
        free = len(settings.forced_tokens)
        np.testing.assert_allclose(chosen[free:], best[free:], rtol=0, atol=TOLERANCE)
    if own.keys() - {"context", "ubatch"}:
        assert np.abs(row["logprobs"] - plain(row["token_ids"], {})[1]).max() > 1e-5, "it did nothing"


def assert_scored_plainly(model, knob, row):
    first, *rest = model.tokenize(row["prompt"])
    plain = plain_logprobs(model, [first], rest)[np.arange(len(rest)), rest]
    np.testing.assert_allclose(row["logprobs"], plain, rtol=0, atol=TOLERANCE)


def submit(db, models, path, knob, prompts):
    greedy = {} if knob.scores else {"max_tokens": 8, "ignore_eos": True, "samplers": "greedy"}
    base = {"model": str(path), "template": "raw", "threads": 1} | greedy | knob.settings
    if base.get("speculate") == "draft":
        base["draft_model"] = str(models["Llama"].path)
    return Job.submit(db, files.load({"prompts": prompts, "seeds": [1], "base": base} | (knob.keys or {})))


def adapter_for(model):
    """One on the last layer's output, loaded for the plain decode too."""
    shapes = {tensor.name: tensor.shape for tensor in gguf.GGUFReader(model.path).tensors}
    name = "blk.1.attn_output.weight" if model.has_attention else "blk.1.ssm_out.weight"
    path, random = model.path.with_suffix(".lora.gguf"), Random()
    if str(path) not in model.adapters:
        write_adapter(path, {name: (random(4, int(shapes[name][0])), random(WIDTH, 4))}, model.architecture)
        load_adapter(model, str(path), path)
    return str(path)


def outcome(host, db, models, family, knob):
    """The cell of the matrix, once all that ran has been held to a plain decode."""
    # Only neighbours in a batch, and LongRoPE, make one prompt's case differ from another's.
    prompts = PROMPTS if knob.keys or models[family].has_long_rope else PROMPTS[:1]
    if "lora_scale" in knob.settings:
        knob = knob._replace(settings=knob.settings | {"lora": adapter_for(models[family])})
    job = submit(db, models, models[family].path, knob, prompts)
    try:
        job.run(host, Listener())
    except InputError as error:
        assert knob.refusal and knob.refusal in str(error), error
        return "GPU only" if "on the GPU" in str(error) else "refused"
    rows = list(results.rows(db, job.id))
    assert {row["prompt"] for row in rows} == set(prompts)
    for row in rows:
        (assert_scored_plainly if knob.scores else assert_plain)(models[family], knob, row)
    evidence = [trial.outcome.evidence for trial in trials.stream(db, job.id, ())]
    if "speculate" in knob.settings:
        assert any(any(each["speculation"]["drafted"]) for each in evidence)
    if "cpu_moe" in knob.settings:
        assert evidence[0]["cpu_moe_layers"] == [0]
    assert len(evidence[0].get("prefill_cpus", ())) == knob.settings.get("prefill_threads", 0)
    reached = evidence[0].get("rope_layers")
    assert set(reached or ()) == knob.settings.keys() & set(ROPE_SETTINGS)
    return {(0, 1): "yes", (1,): "some layers"}[tuple(*reached.values())] if reached else "yes"


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_knob_agrees_with_a_plain_decode_or_is_refused(opencl, host, db, models, family):
    found = {}
    for name, knob in KNOBS.items():
        try:
            found[name] = outcome(host, db, models, family, knob)
        except (AssertionError, InputError) as error:
            error.add_note(f"with {name}")
            raise
    assert found == documented(family)


WAYS = ["`samplers`", "`beam_width`", "`mode: throughput`", "`share`", "`speculate: draft`"]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_suppressed_tokens_are_never_chosen(host, db, models, tmp_path, way):
    allowed = set(b"aeiou")
    path = write_tiny_model(tmp_path / "model.gguf", suppressed=sorted(set(range(END)) - allowed))
    job = submit(db, models, path, KNOBS[way], PROMPTS[:2])
    job.run(host, Listener())
    outputs = [each["token_ids"] for row in results.rows(db, job.id) for each in (row, *(row["beams"] or ()))]
    assert outputs and all(len(tokens) == 8 and set(tokens) <= allowed for tokens in outputs)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_logits_that_are_not_finite_fail_their_trial(host, db, models, tmp_path, way):
    """A NaN in the cache survives the attention mask, so neighbours in a batch may fail too."""
    embeddings = Random()(END + 1, WIDTH, gain=8)
    embeddings[ord("\t")] = np.nan
    path = write_tiny_model(tmp_path / "model.gguf", tensors={"token_embd.weight": embeddings})
    prompts = [PROMPTS[0], "A\tfox", PROMPTS[1]]
    job = submit(db, models, path, KNOBS[way], prompts)
    job.run(host, Listener())
    rows = list(results.rows(db, job.id))
    assert {row["prompt"] for row in rows} == set(prompts)
    with Model(path) as model:
        for row in rows:
            if "\t" in row["prompt"] or (KNOBS[way].keys and row["error"]):
                assert row["status"] == "failed" and "produced a logit of nan" in row["error"]
            else:
                assert_plain(model, KNOBS[way], row)
