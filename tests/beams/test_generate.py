"""Beam search on a real llama.cpp context, with the tiny model."""

import itertools

import numpy as np
import pytest

from experiments.decoding.records import Watcher
from experiments.decoding.scoring import logprobs_after
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import Cancelled, InputError, TrialError
from experiments.methods.selection import generate_alone
from experiments.spec.settings import Settings
from tests.beams.harness import context_for, search
from tests.tiny_model import END, write_tiny_model

GREEDY, SAMPLE = {"type": "greedy"}, {"type": "sample"}


@pytest.fixture(scope="module")
def model(tiny_model):
    with Model(tiny_model) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def ending_model(tmp_path_factory):
    """Writes a to h, and often ends."""
    output = np.zeros((END + 1, 128), np.float32)
    output[[*b"abcdefgh", END]] = 0.4 * np.random.default_rng(1).standard_normal((9, 128))
    with Model(
        write_tiny_model(tmp_path_factory.mktemp("ends") / "m.gguf", tensors={"output.weight": output})
    ) as m:
        yield m


class Recorder(Watcher):
    def __init__(self, each_step=lambda: None):
        self.shown, self.prefills, self.each_step = [], 0, each_step

    def prefilled(self):
        self.prefills += 1

    def step(self):
        self.each_step()
        return True

    def show(self, text):
        self.shown.append(text)


def logprobs_alone(model, prompt, tokens):
    """From a fresh cache that holds one sequence."""
    sequence = model.tokenize(prompt) + tokens
    with Context(model, cells=len(sequence)) as context:
        logits = context.decode(sequence[:-1], np.arange(len(sequence) - 1), 0)[-len(tokens) :].astype(
            np.float64
        )
    return (logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))[np.arange(len(tokens)), tokens]


@pytest.mark.parametrize(
    "settings",
    [{}, {"min_tokens": 9}, {"stop": ["a"]}, {"samplers": [{"type": "no_repeat_ngram", "n": 2}, GREEDY]}],
)
@pytest.mark.parametrize("prompt", ["one", "two words"])
def test_width_one_equals_greedy(ending_model, prompt, settings):
    beams = search(ending_model, prompt, max_tokens=30, **settings)
    with Context(ending_model, cells=256) as context:
        parsed = DecodingSettings.parse(settings | {"max_tokens": 30})
        greedy = generate_alone(context, parsed, ending_model.tokenize(prompt), 0, Watcher(), 256)
    assert (beams.token_ids, beams.text, beams.finish_reason) == (
        greedy.token_ids,
        greedy.text,
        greedy.finish_reason,
    )
    assert beams.logprobs == pytest.approx(greedy.logprobs, abs=1e-5)


@pytest.mark.parametrize("width", [2, 7, 64])
def test_every_beam_scores_as_it_would_alone_in_the_cache(model, width):
    generation = search(model, "fork", beam_width=width, max_tokens=20, length_penalty=0.5)
    assert len({tuple(beam.token_ids) for beam in generation.beams}) == width
    for beam in generation.beams[:: max(1, width // 8)]:
        alone = logprobs_alone(model, "fork", beam.token_ids).sum()
        assert (beam.logprob, beam.score) == pytest.approx((alone, alone / 20**0.5), abs=2e-3)
    assert generation.logprobs == pytest.approx(logprobs_alone(model, "fork", generation.token_ids), abs=1e-3)


def test_700_tokens_at_width_4(model):
    generation = search(model, "long", beam_width=4, max_tokens=700)
    assert (len(generation.token_ids), generation.finish_reason) == (700, "length")
    assert len(generation.timing.step_ms) == 700


def test_a_prompt_longer_than_a_batch_is_evaluated_once_and_each_step_is_one_decode(model, monkeypatch):
    sizes, forward = [], Context._forward

    def counted(context, tokens, *rest):
        sizes.append(len(tokens))
        forward(context, tokens, *rest)

    monkeypatch.setattr(Context, "_forward", counted)
    generation = search(model, "x" * 1200, beam_width=4, max_tokens=6)
    assert sizes == [512, 512, 176, 4, 4, 4, 4, 4]
    assert len(generation.token_ids) == 6


def test_the_cache_holds_the_prompt_once_and_only_the_tokens_of_living_beams(model):
    settings, prompt = DecodingSettings(beam_width=8, max_tokens=60), model.tokenize("y" * 400)
    with context_for(model, len(prompt), settings) as context:
        sizes, decode = [], context.decode
        context.decode = lambda *batch: (decode(*batch), sizes.append(context.state_bytes()))[0]
        tree = generate_alone(context, settings, prompt, 0, Watcher(), 999).tree
        context.clear()
        context.prefill(prompt)
        cell_bytes = context.state_bytes() / len(prompt)
    # After the last pass the cache holds the ancestors of the beams that took that step.
    alive, cells = set(range(len(tree) - 16, len(tree) - 8)), len(prompt)
    while alive:
        cells += len(alive)
        alive = {tree[node].parent for node in alive} - {-1}
    assert cells < 400 + 8 * 59 / 2
    assert sizes[-1] / cell_bytes == pytest.approx(cells, rel=0.04)


@pytest.mark.parametrize("mode", [False, True, "never"])
def test_nothing_follows_an_end_token(ending_model, mode):
    generation = search(
        ending_model, "go", beam_width=6, max_tokens=40, early_stopping=mode, length_penalty=0.0
    )
    for beam in generation.beams:
        assert (beam.finish_reason, beam.token_ids.index(END)) == ("eos", len(beam.token_ids) - 1)
        assert beam.text == bytes(beam.token_ids[:-1]).decode()
    assert len(generation.timing.step_ms) < 40


def test_a_stop_string_across_tokens_ends_each_beam_where_it_is_complete(model):
    stop = search(model, "go", beam_width=4, max_tokens=12).text[3:6]
    watcher = Recorder()
    generation = search(model, "go", 0, watcher, beam_width=4, max_tokens=12, stop=[stop], length_penalty=0.0)
    assert generation.finish_reason == "stop"
    for beam in generation.beams:
        whole = b"".join(map(model.piece, beam.token_ids)).decode()
        assert whole == beam.text + (stop if beam.finish_reason == "stop" else "")
        assert stop not in whole[:-1]
    assert not any(text.endswith((stop[:1], stop[:2], stop)) for text in watcher.shown[:-1])


def test_min_tokens_and_ignore_eos_rule_out_the_end(ending_model):
    def lengths(**settings):
        found = search(ending_model, "go", beam_width=4, max_tokens=25, length_penalty=0.0, **settings)
        return [len(beam.token_ids) for beam in found.beams]

    assert min(lengths()) < 10 < min(lengths(min_tokens=10)) < 25
    assert lengths(ignore_eos=True) == [25] * 4


def test_capacity_ends_the_search(model):
    generation = search(model, "12345", capacity=9, beam_width=3, max_tokens=50)
    assert [(len(beam.token_ids), beam.finish_reason) for beam in generation.beams] == [(4, "context")] * 3
    assert search(model, "12345", capacity=9, beam_width=3, max_tokens=4).finish_reason == "length"


def test_n_best_keeps_the_first_results(model):
    every = search(model, "go", beam_width=5, max_tokens=6).beams
    assert [beam.score for beam in every] == sorted((beam.score for beam in every), reverse=True)
    assert search(model, "go", beam_width=5, max_tokens=6, n_best=2).beams == every[:2]


def test_filters_see_each_beams_own_history(ending_model):
    def repeats(samplers):
        found = search(ending_model, "Z", beam_width=6, max_tokens=24, ignore_eos=True, samplers=samplers)
        pairs = [list(itertools.pairwise(beam.token_ids)) for beam in found.beams]
        return [len(each) - len(set(each)) for each in pairs]

    assert min(repeats([GREEDY])) > 0
    assert repeats([{"type": "no_repeat_ngram", "n": 2}, GREEDY]) == [0] * 6


@pytest.mark.parametrize("impl", ["native", "numpy"])
def test_dry_charges_each_beam_for_its_own_repeats(ending_model, impl):
    dry = {"type": "dry", "multiplier": 0.5, "base": 1.5, "allowed_length": 1, "breakers": [], "impl": impl}
    found = search(
        ending_model,
        "Z",
        beam_width=5,
        max_tokens=20,
        ignore_eos=True,
        samplers=[dry, GREEDY],
        length_penalty=0.0,
    )
    for beam in found.beams:
        text, charged = bytes(beam.token_ids), 0.0
        for end in range(len(text)):
            matched = max((n for n in range(1, end) if text[end - n : end + 1] in text[:end]), default=0)
            charged += 0.5 * 1.5 ** (matched - 1) if matched else 0
        assert charged > 0
        assert beam.score == pytest.approx(beam.logprob - charged, abs=1e-3)


def test_a_grammar_with_fewer_sentences_than_beams_gives_each_of_them(model):
    grammar = {"type": "grammar", "grammar": 'root ::= "yes" | "no" | "never"'}
    generation = search(model, "go", beam_width=8, max_tokens=20, samplers=[grammar, GREEDY])
    assert sorted((b.text, b.finish_reason) for b in generation.beams) == [
        ("never", "eos"),
        ("no", "eos"),
        ("yes", "eos"),
    ]


def test_a_dead_end_drops_one_beam_and_fails_only_when_none_is_left(model):
    samplers = [{"type": "grammar", "grammar": 'root ::= "yes" | "no" | "never"'}, GREEDY]
    assert [b.text for b in search(model, "go", beam_width=4, min_tokens=4, samplers=samplers).beams] == [
        "never"
    ]
    with pytest.raises(TrialError, match="no beam could go on at token 7: the sampler grammar"):
        search(model, "go", beam_width=4, min_tokens=6, samplers=samplers)


@pytest.mark.parametrize("filters", [[], [{"type": "top_k", "k": 20}, {"type": "temperature", "t": 1.5}]])
def test_beam_sampling_follows_its_seed(model, filters):
    def sampled(seed):
        return search(model, "go", seed, beam_width=3, max_tokens=16, samplers=[*filters, SAMPLE])

    assert sampled(1).beams == sampled(1).beams
    assert len({sampled(seed).text for seed in range(5)}) >= 4
    assert sampled(1).logprobs == pytest.approx(logprobs_alone(model, "go", sampled(1).token_ids), abs=1e-3)


def test_the_tree_holds_the_winner_the_finished_and_the_pruned(ending_model):
    generation = search(ending_model, "go", beam_width=4, max_tokens=15)
    tree = generation.tree
    (winner,) = [node for node in tree if node.state == "winner"]
    path = [winner]
    while path[0].parent >= 0:
        path.insert(0, tree[path[0].parent])
    assert [node.token for node in path] == generation.token_ids
    assert [node.score for node in path] == pytest.approx(np.cumsum(generation.logprobs), abs=1e-4)
    assert {node.state for node in tree} == {"continued", "pruned", "finished", "winner"}
    parents = {node.parent for node in tree}
    assert all((node.state == "continued") == (index in parents) for index, node in enumerate(tree))
    assert {node.piece for node in tree if node.token == END} == {"<|end|>"}


def test_the_leading_beam_streams_changes_and_ends_as_the_winner(model):
    watcher = Recorder()
    generation = search(model, "go", 0, watcher, beam_width=4, max_tokens=30)
    assert (watcher.prefills, len(watcher.shown), watcher.shown[-1]) == (1, 30, generation.text)
    assert any(not later.startswith(earlier) for earlier, later in itertools.pairwise(watcher.shown))


def test_a_cancelled_search_leaves_the_context_fit_for_the_next(model):
    settings, prompt = DecodingSettings(beam_width=4, max_tokens=12), model.tokenize("go")

    def cancel():
        if len(watcher.shown) == 5:
            raise Cancelled

    watcher = Recorder(cancel)
    with context_for(model, len(prompt), settings) as context:
        first = generate_alone(context, settings, prompt, 0, Watcher(), 99)
        with pytest.raises(Cancelled):
            generate_alone(context, settings, prompt, 0, watcher, 99)
        assert generate_alone(context, settings, prompt, 0, Watcher(), 99).beams == first.beams


def test_a_selector_for_one_sequence_is_refused_before_the_run():
    with pytest.raises(InputError, match="mirostat_v2 cannot work with beams"):
        Settings.parse({"beam_width": 2, "samplers": [{"type": "mirostat_v2"}]})


def test_a_recurrent_model_is_searched(tmp_path):
    ssm = {"ssm.conv_kernel": 4, "ssm.inner_size": 256, "ssm.state_size": 16, "ssm.time_step_rank": 8}
    shapes = {
        "in.weight": (512, 128),
        "conv1d.weight": (256, 4),
        "conv1d.bias": (256,),
        "x.weight": (40, 256),
    }
    shapes |= {
        "dt.weight": (256, 8),
        "dt.bias": (256,),
        "a": (256, 16),
        "d": (256,),
        "out.weight": (128, 256),
    }
    unused = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"]
    tensors = {f"blk.0.ssm_{name}": np.zeros(shape, np.float32) for name, shape in shapes.items()}
    tensors |= {f"blk.0.{name}.weight": None for name in unused}
    path = write_tiny_model(tmp_path / "mamba.gguf", arch="mamba", layers=1, metadata=ssm, tensors=tensors)
    with Model(path) as mamba:
        found = search(mamba, "go", beam_width=2, max_tokens=4)
        with Context(mamba, cells=64) as context:
            alone = logprobs_after(context, mamba.tokenize("go"), found.token_ids)
    assert found.logprobs == pytest.approx(alone, abs=1e-4)
