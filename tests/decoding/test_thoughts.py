import pytest

from experiments.decoding.loop import generate
from experiments.decoding.prompting import prompt_tokens
from experiments.decoding.records import Thought, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import InputError
from tests.decoding.templates import CHANNELS, OPENS, SWITCHED
from tests.tiny_model import CHAT_TEMPLATE, write_tiny_model

TH, START = 256, 257


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    models = {}

    def decode(template=CHAT_TEMPLATE, says="", prompt="Hi", **given):
        if template not in models:
            path = write_tiny_model(tmp_path_factory.mktemp("m") / "m.gguf", template=template)
            # llama.cpp always spells out a token of gpt-oss's name.
            path.write_bytes(path.read_bytes().replace(b"<|start|>", b"<|begin|>", 1))
            models[template] = Model(path)
        model = models[template]
        forced = says if isinstance(says, list) else list(says.encode())
        settings = DecodingSettings.parse({"max_tokens": len(forced) or 20, "forced_tokens": forced} | given)
        tokens = prompt_tokens(model, settings, [{"role": "user", "content": prompt}])
        with Context(model, cells=512) as context:
            return b"".join(map(model.piece, tokens)).decode(), generate(
                context, settings, tokens, 1, Watcher(), 512
            )

    yield decode
    for model in models.values():
        model.close()


ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("template", "says", "thought"),
    [
        (SWITCHED, "<think>\n2 + 2\n</think>\n\n4", Thought("2 + 2", "4")),
        (SWITCHED, "<think>2 + 2 is", Thought("2 + 2 is", None)),
        (SWITCHED, "Write <think> and </think>.", None),
        (CHAT_TEMPLATE, " <think>a</think>b</think>", Thought("a", "b</think>")),
        (OPENS, "2 + 2</think>4", Thought("2 + 2", "4")),
        (OPENS, "2 + 2 is 4", Thought("2 + 2 is 4", None)),
        (CHANNELS, f"{ANALYSIS}2 + 2{FINAL}4", Thought("2 + 2", "4")),
        (CHANNELS, f"{ANALYSIS}2 + 2<|end|><|start|>assistant{FINAL}4", Thought("2 + 2", "4")),
        (CHANNELS, f"{FINAL}4", Thought("", "4")),
    ],
)
def test_an_output_is_split_and_its_text_stays_whole(run, template, says, thought):
    _, found = run(template, says)
    assert (found.text, found.thought) == (says, thought)


def test_thinking_and_template_arguments_reach_the_template(run):
    assert run(SWITCHED, thinking=False)[0].endswith("<think></think>")
    assert not run(SWITCHED, thinking="on")[0].endswith("</think>")
    assert run(SWITCHED, thinking="off")[1].measures == {"reasoning_tokens": 0}
    assert run(CHANNELS, thinking="off")[0].endswith(FINAL)
    assert run(CHANNELS, template_args={"reasoning_effort": "low"})[0].startswith("Reasoning: low")


@pytest.mark.parametrize(
    ("template", "given", "cause"),
    [
        (CHAT_TEMPLATE, {"thinking": "on"}, "no switch for thinking"),
        (OPENS, {"thinking": "off"}, "no switch for thinking"),
        (CHANNELS, {"template_args": {"reasoning_efort": 1}}, "did you mean 'reasoning_effort'"),
        (SWITCHED, {"thinking": "on", "template_args": {"enable_thinking": False}}, "leave one out"),
        (CHAT_TEMPLATE, {"heal": True}, "raw prompt"),
    ],
)
def test_what_could_not_act_is_refused(run, template, given, cause):
    with pytest.raises(InputError, match=cause):
        run(template, **given)


@pytest.mark.parametrize("budget", [0, 5])
def test_a_thought_is_closed_at_its_budget_and_the_model_answers(run, budget):
    _, free = run(OPENS)
    _, found = run(OPENS, thinking_budget=budget)
    assert free.reply is None
    assert found.text.startswith(free.text[:budget] + "</think>")
    assert found.reply == found.text[budget + 8 :].lstrip() != ""
    assert found.measures == {"reasoning_tokens": budget + len(["<", "/", "th", *"ink>"])}


def test_a_stop_string_may_be_a_special_token(run):
    says = [*b"ab", START, *b"cd"]
    assert run(says=says)[1].text == "abcd"
    _, found = run(says=says, stop=["<|begin|>"])
    assert (found.text, found.finish_reason) == ("ab", "stop")


def test_healing_takes_back_the_last_token_and_never_repeats_its_text(run):
    raw = {"template": None, "prompt": "Take t", "heal": True, "max_tokens": 3}
    _, found = run(
        **raw, samplers=[{"type": "logit_bias", "bias": {TH: 50, ord("x"): 99}}, {"type": "greedy"}]
    )
    assert (found.token_ids, found.text) == ([TH, *b"xx"], "hxx")
    _, kept = run(**raw)
    assert kept.token_ids[0] in (ord("t"), TH) and len(kept.text) == 2 + (kept.token_ids[0] == TH)


def test_depth_is_in_the_cache_and_off_the_clock(run, monkeypatch):
    from experiments.decoding import clock

    events, prefill, start = [], Context.prefill, clock.Clock.start
    monkeypatch.setattr(
        Context,
        "prefill",
        lambda self, tokens, **at: events.append((len(tokens), at)) or prefill(self, tokens, **at),
    )
    monkeypatch.setattr(clock.Clock, "start", lambda self: events.append("clock") or start(self))
    run(None, depth=300, max_tokens=1)
    assert events == [(300, {}), "clock", (2, {"start": 300})]
