"""Each built-in method against its rule, worked out on a plain decode."""

import itertools
import math
import re
from collections import Counter

import numpy as np
import pytest
from sacrebleu.metrics import CHRF
from scipy import integrate, stats

from experiments.decoding.trial import Asked
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.methods.best_of import lead_chance
from experiments.spec.settings import Settings
from experiments.worker.plain_decode import plain_logprobs
from tests.decoding.running import alone, together
from tests.tiny_model import END, write_tiny_model

PROMPT = b"Once upon"
SAMPLED = {"samplers": "untruncated", "max_tokens": 12}


@pytest.fixture(scope="module")
def context(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=4096, sequences=64) as made:
        yield made


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """It writes only 1, 2 and its end token, so that all its outputs can be listed."""
    rng = np.random.default_rng(3)
    embeddings = rng.standard_normal((END + 1, 32)).astype(np.float32)
    embeddings[:, 0] = 10
    output = np.zeros((END + 1, 32), np.float32)
    output[:, 0] = -20
    output[[*b"12", END]] = 0.25 * rng.standard_normal((3, 32)) * (np.arange(32) > 0)
    tensors = {"token_embd.weight": embeddings, "output.weight": output}
    path = tmp_path_factory.mktemp("small") / "m.gguf"
    write_tiny_model(path, heads=1, kv_heads=1, layers=1, tensors=tensors)
    with Model(path) as model, Context(model, cells=1024, sequences=128) as made:
        yield made


def rows(context, tokens, prompt=PROMPT):
    return plain_logprobs(context.model, list(prompt), tokens)


def best_of(context, settings=SAMPLED, seed=0, check=None, **method):
    return alone(
        context, settings | {"method": {"type": "best_of", **method}}, PROMPT, seed, asked=Asked(check=check)
    )


def in_order_drawn(found):
    order = found.evidence["method"]["data"]["order_drawn"]
    return [beam for _, beam in sorted(zip(order, found.beams, strict=True))]


@pytest.mark.parametrize("by", ["logprob", "confidence", "mbr"])
def test_best_of_scores_every_sample_and_keeps_the_best(context, by):
    found = best_of(context, n=5, by=by)
    for beam in found.beams:
        own = rows(context, beam.token_ids)
        others = [each.text for each in found.beams if each is not beam]
        expected = {
            "logprob": own[np.arange(12), beam.token_ids].mean(),
            "confidence": (-math.log(own.shape[1]) - own).mean(),
            "mbr": np.mean([CHRF().sentence_score(beam.text, [other]).score for other in others]),
        }
        assert beam.score == pytest.approx(expected[by], abs=1e-3)
    assert found.text == max(found.beams, key=lambda beam: beam.score).text
    assert found.measures["tokens_spent"] == 5 * 12
    first = [beam.text for beam in in_order_drawn(best_of(context, n=3))]
    assert [beam.text for beam in in_order_drawn(found)][:3] == first


def test_the_chance_of_a_lead_is_the_beta_posterior():
    for first, second in itertools.combinations_with_replacement(range(12, -1, -1), 2):
        whole, upper = (integrate.quad(stats.beta(first + 1, second + 1).pdf, low, 1)[0] for low in (0, 0.5))
        assert lead_chance(first, second) == pytest.approx(upper / whole)


def test_a_vote_stops_at_the_first_sample_that_settles_it(small):
    grammar = {"type": "grammar", "grammar": 'root ::= "1" | "2"'}
    settings, drawn = {"samplers": [grammar], "max_tokens": 4}, set()
    for seed in range(8):
        every = best_of(small, settings, seed, "number", n=20, by="majority")
        answers = [beam.text for beam in in_order_drawn(every)]
        assert every.beams[0].score == answers.count(every.text) == max(Counter(answers).values())
        counts = ([*sorted(Counter(answers[:n]).values(), reverse=True), 0] for n in range(1, 21))
        needed = next((n for n, top in enumerate(counts, 1) if lead_chance(*top[:2]) >= 0.95), 20)
        settled = best_of(small, settings, seed, "number", n=20, by="majority", stop_at=0.95)
        assert [beam.text for beam in in_order_drawn(settled)] == answers[:needed]
        drawn.add(needed)
    assert len(drawn) > 1


def test_a_sweep_of_best_of_evaluates_and_draws_its_samples_once(context, monkeypatch):
    from experiments.sampling.chain import Chain

    picks, pick = [], Chain.pick
    monkeypatch.setattr(Chain, "pick", lambda *arguments: picks.append(1) or pick(*arguments))

    def work(sizes, choosers):
        picks.clear()
        methods = [{"type": "best_of", "n": n, "by": by} for n in sizes for by in choosers]
        found = together(context, [(SAMPLED | {"method": method}, PROMPT, 0) for method in methods])
        return sum(each.evidence["shared"]["steps_evaluated"] for each in found), len(picks)

    assert work([1, 2, 4, 8], ["logprob", "confidence"]) == work([8], ["logprob"])


def test_contrastive_decoding_follows_its_formula(context, tmp_path):
    method = {"type": "contrastive", "amateur": "weak", "alpha": 0.05, "beta": 2}
    with Model(write_tiny_model(tmp_path / "weak.gguf", seed=1)) as weak, Context(weak, cells=64) as other:
        found = alone(context, {"method": method, "max_tokens": 20}, PROMPT, 0, others={"weak": other})
        expert, amateur = rows(context, found.token_ids), rows(other, found.token_ids)
    plausible = np.exp(expert) >= 0.05 * np.exp(expert).max(axis=1, keepdims=True)
    assert found.token_ids == np.where(plausible, 3 * expert - 2 * amateur, -np.inf).argmax(axis=1).tolist()
    assert found.token_ids not in (
        expert.argmax(axis=1).tolist(),
        (3 * expert - 2 * amateur).argmax(axis=1).tolist(),
    )
    assert found.logprobs == pytest.approx(expert[np.arange(20), found.token_ids], abs=1e-3)


@pytest.mark.parametrize(("negative", "seen"), [("Never", b"Never"), ("", PROMPT[-1:])])
def test_guidance_follows_its_formula(context, negative, seen):
    method = {"type": "guidance", "negative_prompt": negative, "scale": 3}
    found = alone(context, {"method": method, "max_tokens": 20}, PROMPT, 0)
    wanted, unwanted = rows(context, found.token_ids), rows(context, found.token_ids, seen)
    assert found.token_ids == (unwanted + 3 * (wanted - unwanted)).argmax(axis=1).tolist()
    assert found.token_ids != wanted.argmax(axis=1).tolist()


def test_a_ban_goes_back_to_the_phrases_first_token(context):
    plain = alone(context, {"max_tokens": 20}, PROMPT, 0)
    phrase = plain.text[6:10]
    found = alone(
        context, {"method": {"type": "ban", "phrases": phrase.swapcase()}, "max_tokens": 20}, PROMPT, 0
    )
    at = plain.text.index(phrase)
    assert found.token_ids[: at + 1] == [
        *plain.token_ids[:at],
        np.argsort(rows(context, plain.token_ids)[at])[-2],
    ]
    assert phrase.lower() not in found.text.lower() and found.measures["tokens_spent"] >= 24


def test_a_ban_goes_further_back_where_a_grammar_leaves_no_other_token(small):
    settings = {"samplers": [{"type": "grammar", "grammar": 'root ::= "1a" | "2b"'}], "max_tokens": 8}
    trials = [(settings | {"method": {"type": "ban", "patterns": "[a]"}}, PROMPT, seed) for seed in range(20)]
    found = together(small, trials)
    assert {each.text for each in found} == {"2b"} and max(
        e.evidence["method"]["rewinds"] for e in found
    ) == 2
    stuck = alone(small, settings | {"method": {"type": "ban", "phrases": ["a", "B"]}}, PROMPT, 0)
    assert "every first token that the sampler chain allows led to a ban" in str(stuck)


def every_output(context, longest):
    """Each with the model's log-probabilities at each of its tokens."""
    shorter = (itertools.product(b"12", repeat=length) for length in range(longest))
    outputs = [(*tokens, END) for tokens in itertools.chain(*shorter)] + list(
        itertools.product(b"12", repeat=longest)
    )
    return {tokens: rows(context, list(tokens)) for tokens in outputs}


def fit(context, settings, weights, draws):
    """The p-value of the outputs under a distribution. Rare outputs are counted together."""
    found = together(context, [(settings, PROMPT, seed) for seed in range(draws)], 128)
    counts = Counter(tuple(each.token_ids) for each in found)
    assert counts.keys() <= weights.keys()
    expected = np.array(list(weights.values())) * draws / sum(weights.values())
    observed, common = np.array([counts[tokens] for tokens in weights]), expected >= 5
    pooled = [np.append(each[common], each[~common].sum()) for each in (observed, expected)]
    return stats.chisquare(*(each[pooled[1] > 0] for each in pooled)).pvalue


@pytest.mark.slow
def test_power_sampling_draws_from_the_power_of_whole_outputs(small):
    outputs = every_output(small, 3)
    weights = {
        tokens: math.exp(3 * own[np.arange(len(tokens)), tokens].sum()) for tokens, own in outputs.items()
    }
    settings = {"samplers": "untruncated", "max_tokens": 3}
    assert (
        fit(
            small, settings | {"method": {"type": "power", "alpha": 3, "block": 2, "steps": 12}}, weights, 300
        )
        > 0.01
    )
    assert fit(small, settings, weights, 300) < 1e-6
    assert fit(small, settings | {"samplers": [{"type": "temperature", "t": 1 / 3}]}, weights, 300) < 1e-6


@pytest.mark.slow
def test_particles_draw_from_the_model_given_the_constraint(small):
    weights = {
        tokens: math.exp(own[np.arange(len(tokens)), tokens].sum())
        for tokens, own in every_output(small, 4).items()
        if tokens[-1] == END and re.fullmatch(rb"1[12]{0,2}|212", bytes(tokens[:-1]))
    }
    settings = {
        "samplers": [{"type": "grammar", "grammar": 'root ::= "1" [12]? [12]? | "212"'}],
        "max_tokens": 4,
    }
    method = {"type": "particles", "n": 24, "resample_below": 0.9}
    assert fit(small, settings | {"method": method}, weights, 200) > 0.01
    assert fit(small, settings, weights, 200) < 1e-6


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"method": "best_of"}, "its samples would all be equal"),
        ({"method": "best_of", "samplers": [{"type": "top_k", "k": 1}]}, "its samples would all be equal"),
        ({"method": {"type": "best_of", "stop_at": 0.9}, "samplers": "nucleus"}, "it needs by: majority"),
        ({"method": "power", "samplers": "mirostat"}, "draws tokens by their probability"),
        ({"method": "particles"}, "draws tokens by their probability"),
        ({"method": "guidance", "beam_width": 2}, "a trial is decoded in one way"),
        ({"method": "guidance", "speculate": "lookup"}, "a trial is decoded in one way"),
        ({"method": "contrastive"}, "amateur: is required"),
        ({"method": "ban"}, "give phrases or patterns"),
        ({"method": {"type": "ban", "patterns": "a*"}}, "matches an empty text"),
        ({"method": {"type": "ban", "patterns": "("}}, "not a valid regular expression"),
        ({"method": "beam"}, "write beam_width: 4"),
        ({"method": "bestof"}, "did you mean 'best_of'"),
        ({"method": {"type": "power", "alfa": 2}}, "did you mean 'alpha'"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(settings, reason):
    with pytest.raises(InputError, match=reason):
        Settings.parse(settings)
