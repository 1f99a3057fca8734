import tracemalloc

import numpy as np
import pytest
from scipy import special

from experiments.analysis.wording import number
from experiments.decoding import likelihood
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs import replay
from experiments.jobs.extend import ExtendJob
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.spec.expansion import expand
from tests.tiny_model import END, write_tiny_model
from workbench.charts.catalog import default_chart
from workbench.charts.outputs import side_by_side

TEXTS = ["A short one.", "Quick brown foxes jump over lazy dogs, and do it again. " * 2]
STRETCHED = {"rope_freq_scale": 0.5}


@pytest.fixture
def submit(tiny_model):
    def make(base=None, **keys):
        settings = {"model": tiny_model, "threads": 1} | (base or {})
        return Job.submit(
            store.database(), files.load({"prompts": TEXTS, "mode": "likelihood", "base": settings} | keys)
        )

    return make


def log_softmax_by_token(path, text, window=4096, **settings):
    """For each scored index, from a fresh pass over just what precedes it in its window."""
    with Model(path) as model, Context(model, ContextSettings(**settings), cells=512) as context:
        tokens, bos, found = model.tokenize(text), model.tokenize(""), {}
        for start in range(len(bos), len(tokens), window - len(bos)):
            for index in range(start + (not bos), min(start + window - len(bos), len(tokens))):
                context.clear()
                found[index] = special.log_softmax(context.prefill(bos + tokens[start:index]).astype(float))
        return tokens, found


@pytest.mark.slow
@pytest.mark.parametrize(("add_bos", "window", "other_window"), [(False, 4096, 70), (True, 9, 70)])
def test_the_three_measures_equal_their_definitions(run, tmp_path, add_bos, window, other_window):
    path = write_tiny_model(tmp_path / "own.gguf", add_bos=add_bos)
    configs = {"plain": {"context": window}, "stretched": STRETCHED | {"context": other_window}}
    rows = run({"model": path}, configs=configs).trials.set_index(["config", "prompt_index"])
    for index, text in enumerate(TEXTS):
        tokens, plain = log_softmax_by_token(path, text, window)
        _, stretched = log_softmax_by_token(path, text, other_window, **STRETCHED)
        for name, own in (("plain", plain), ("stretched", stretched)):
            row, both = rows.loc[name, index], sorted(own.keys() & plain.keys())
            assert (row["text"], row["token_ids"]) == (text, [tokens[at] for at in own])
            assert np.log(row["perplexity"]) == pytest.approx(
                -np.mean([own[at][tokens[at]] for at in own]), abs=1e-4
            )
            kl = np.mean([(np.exp(plain[at]) * (plain[at] - own[at])).sum() for at in both])
            assert row["kl"] == pytest.approx(kl, abs=1e-4)
            assert row["top1_agreement"] == np.mean([plain[at].argmax() == own[at].argmax() for at in both])
    assert rows.loc["stretched", "kl"].min() > 0.01
    assert rows["rep_4"].isna().all()


def test_memory_does_not_grow_with_the_length_times_the_vocabulary(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=1024) as one, Context(model, cells=1024) as other:
        tokens = list(b"ab c" * 250)
        tracemalloc.start()
        likelihood.score(*(likelihood.Reader(each, tokens, 1024, False) for each in (one, other)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < len(tokens) * model.n_vocab * 4 / 4


@pytest.mark.slow
def test_resume_and_replay_give_the_same_scores_and_a_replay_sees_a_change(run, finish):
    result, db = run(configs={"plain": {}, "stretched": STRETCHED}), store.database()
    before = result.trials
    with db.write() as connection:
        connection.exec_driver_sql(
            "UPDATE trials SET status = 'failed' WHERE config = 1 AND prompt_index = 1"
        )
        connection.exec_driver_sql("UPDATE experiments SET ok = ok - 1, failed = 1")
    after = finish(Job.resume(db, result.id)).trials
    assert after[["status", "perplexity", "kl"]].equals(before[["status", "perplexity", "kl"]])
    assert replay.report(db, finish(replay.submit_replay(db, result.id)).id).identical
    changed = replay.submit_replay(db, result.id, overrides={"rope_freq_base": 500})
    assert {check.verdict for check in replay.report(db, finish(changed).id).trials} == {"different"}


@pytest.mark.slow
def test_another_tokenisation_has_no_divergence(run, tmp_path):
    other = write_tiny_model(tmp_path / "other.gguf", add_bos=True)
    rows = run(configs={"a": {}, "b": {"model": other}}).trials.query("config == 'b'")
    assert rows["perplexity"].notna().all() and rows["kl"].isna().all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base": {"samplers": "greedy"}}, "samplers do not apply"),
        ({"sweep": {"samplers": ["nucleus"]}}, "samplers do not apply"),
        ({"base": {"beam_width": 2}}, "beam_width cannot act"),
        ({"base": {"speculate": "lookup"}}, "speculate cannot act"),
        ({"sweep": {"max_tokens": [4, 8]}}, "max_tokens cannot act"),
        ({"base": {"system": "Hi"}}, "system needs a chat template"),
        ({"seeds": [1, 2]}, "several seeds cannot act"),
        ({"repeats": 2}, "times nothing without latency_sample"),
        ({"latency_sample": 1, "arrivals": 2}, "arrivals cannot act"),
        ({"embedder": True}, "embedder cannot act"),
        ({"judge": "gpt2"}, "judge cannot act"),
        ({"prompts": [{"turns": ["a", "b"]}]}, "prompt 1 has turns"),
    ],
)
def test_what_cannot_act_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        expand(files.load({"prompts": TEXTS, "mode": "likelihood"} | keys))


def test_a_single_token_is_refused_before_anything_runs(run):
    with pytest.raises(InputError, match="prompt 2: the text is a single token"):
        run(prompts=["Two", "1"])


def row_of(result, config, metric):
    return next(row for row in result.compare().rows if (row.config, row.metric) == (config, metric))


@pytest.mark.slow
def test_one_long_text_has_intervals_over_its_stretches_and_a_curve_by_position(run):
    text = "".join(map(chr, np.random.default_rng(0).integers(48, 91, 700)))
    result = run({"context": 16}, prompts=[text], configs={"plain": {}, "stretched": STRETCHED})
    trial = result.trials.set_index("config").loc["stretched"]
    for metric in ("perplexity", "kl", "top1_agreement"):
        row = row_of(result, "stretched", metric)
        assert (row.over, row.n, row.pairs) == ("stretches", 10, 10)
        assert row.low < row.estimate == pytest.approx(trial[metric]) and row.estimate < row.high
    assert row_of(result, "stretched", "kl").verdict == "worse"
    cards = side_by_side(result.compare().study, trial["prompt"], trial["seed"])
    assert f"Perplexity: <b>{number(trial['perplexity'])}</b>" in cards and "same as" not in cards

    drawn = result.chart("likelihood_by_position", metric="perplexity").data
    (curve,) = (trace for trace in drawn if trace.name == "stretched")
    assert list(curve.x) == list(range(2, 17))
    assert curve.y == pytest.approx([np.exp(-np.mean(trial["logprobs"][at::15])) for at in range(15)])


@pytest.mark.slow
def test_in_a_sweep_divergence_is_from_the_baseline_at_the_same_point(run):
    result = run(configs={"a": {}, "b": {}}, sweep={"rope_freq_scale": [1.0, 0.5]})
    assert row_of(result, "a [rope_freq_scale=0.5]", "kl").estimate > 0.01
    same = row_of(result, "b [rope_freq_scale=0.5]", "kl")
    assert (same.estimate, same.change) == (0, 0)
    (curve,) = (
        trace
        for trace in result.chart("likelihood_by_position").data
        if "0.5" in str(trace.name) and "a" in trace.name[:1]
    )
    assert len(curve.x) > 8 and min(curve.y) > 0


def test_a_timed_sample_adds_speed_and_changes_no_score(run, finish, tiny_model):
    base, configs = {"context": 32, "max_tokens": 6}, {"plain": {}, "stretched": STRETCHED}
    plain, result = run(base, configs=configs), run(base, configs=configs, latency_sample=2, repeats=2)
    for metric in ("perplexity", "kl", "top1_agreement"):
        assert row_of(result, "stretched", metric).estimate == row_of(plain, "stretched", metric).estimate
    timed = result.trials.dropna(subset="ms_per_token")
    assert len(timed) == 8 and set(timed["n_tokens"]) == {6} and timed["perplexity"].isna().all()
    # The second text is longer than the window, of which a prompt takes half.
    assert set(timed["prompt_token_ids"].map(bytes)) == {TEXTS[0].encode(), TEXTS[1][:16].encode()}
    figure = result.chart(default_chart(result.study))
    assert figure.layout.xaxis.title.text.startswith("Speed")
    assert sorted(trace.y[0] for trace in figure.data) == [0, row_of(plain, "stretched", "kl").estimate]

    db = store.database()
    assert finish(replay.submit_replay(db, result.id)).verification.identical
    alone = finish(replay.submit_replay(db, result.id, int(timed["trial"].iloc[0])))
    assert {row.metric for row in alone.compare().rows} >= {"ms_per_token"}
    assert row_of(finish(Job.resume(db, plain.id, 1)), "stretched", "ms_per_token").estimate > 0
    more = {"prompts": TEXTS, "base": base | {"model": tiny_model, "threads": 1}, "mode": "likelihood"}
    grown = finish(ExtendJob(db, result.id, files.load(more | {"configs": configs | {"new": {}}})))
    assert grown.trials.groupby("config")["ms_per_token"].count().tolist() == [4, 4, 4]


def test_a_timed_trial_goes_on_where_the_model_would_end(run, tmp_path):
    output = np.zeros((END + 1, 128), np.float32)
    output[END], output[ord("a")] = 1, 0.5
    ones = np.ones_like(output) * 100
    ending = write_tiny_model(
        tmp_path / "m.gguf", tensors={"output.weight": output, "token_embd.weight": ones}
    )
    assert run({"model": ending}, mode="latency").trials["n_tokens"].tolist() == [1, 1]
    timed = run({"model": ending, "max_tokens": 5}, latency_sample=1).trials.dropna(subset="total_ms")
    assert timed["text"].tolist() == ["aaaaa"]


def test_a_txt_file_is_one_text_only_in_likelihood_mode(tmp_path):
    (path := tmp_path / "article.txt").write_text(text := " = Title = \n\n A paragraph .\n")
    loaded = [
        files.load({"mode": mode, "prompts": {"file": str(path)}}) for mode in ("likelihood", "latency")
    ]
    assert [[prompt.text for prompt in each.prompts] for each in loaded] == [
        [text],
        ["= Title =", "A paragraph ."],
    ]


@pytest.mark.parametrize("line", ["A line of an article .\n", "no break "])
def test_a_text_too_long_for_a_prompt_is_scored_in_parts_that_lose_nothing(tmp_path, line):
    (path := tmp_path / "long.txt").write_text(text := line * (1_300_000 // len(line)))
    prompts = files.load({"mode": "likelihood", "prompts": {"file": str(path)}}).prompts
    assert len(prompts) == 16 and "".join(prompt.text for prompt in prompts) == text
