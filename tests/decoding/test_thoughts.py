from types import SimpleNamespace

import pytest

from experiments.decoding.partial_text import split_so_far
from experiments.decoding.prompting import prompt_tokens
from experiments.decoding.records import Thought, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.thoughts import declared_markers
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.methods.selection import generate_alone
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
            return b"".join(map(model.piece, tokens)).decode(), generate_alone(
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
        (CHAT_TEMPLATE, " <think>a</think>b</think>", Thought("a", "b")),
        (CHAT_TEMPLATE, "<think>a</think>\n<think>b</think>c", Thought("a\n\nb", "c")),
        (CHAT_TEMPLATE, "<think>a</think>7 <think>b</think> 12", Thought("a\n\nb", "7 12")),
        (CHAT_TEMPLATE, "<think>a</think>7<think>b</think>12", Thought("a\n\nb", "7\n\n12")),
        (CHAT_TEMPLATE, "<think>a</think>12<think>or 13", Thought("a\n\nor 13", "12")),
        (CHAT_TEMPLATE, "<think>a</think><think>or 13", Thought("a\n\nor 13", None)),
        (CHAT_TEMPLATE, "Sure.<think>7</think>12", Thought("7", "Sure.\n\n12")),
        (CHAT_TEMPLATE, 'It says "7"</think>12', Thought('It says "7"', "12")),
        (CHAT_TEMPLATE, "<think>a</think>or 7</think>12", Thought("a\n\nor 7", "12")),
        (
            CHAT_TEMPLATE,
            "<think>a</think>Use `<think>` or `</think>`.",
            Thought("a", "Use `<think>` or `</think>`."),
        ),
        (OPENS, "<think>a</think>b", Thought("a", "b")),
        (CHANNELS, f"{ANALYSIS}a<|end|><|start|>assistant{ANALYSIS}b{FINAL}4", Thought("a\n\nb", "4")),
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
    assert run(SWITCHED, thinking="off")[1].measures["reasoning_tokens"] == 0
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
    assert found.measures["reasoning_tokens"] == budget + len(["<", "/", "th", *"ink>"])


def test_the_budget_is_for_all_thoughts_together(run):
    _, found = run(SWITCHED, "<think>abc</think><think>", thinking_budget=5, max_tokens=60)
    assert found.text.startswith("<think>abc</think><think></think>") and found.reasoning == "abc"
    _, found = run(SWITCHED, "abcdef</think>x<think>", thinking_budget=5, max_tokens=60)
    assert found.text.startswith("abcdef</think>x<think></think>")
    assert run(SWITCHED, "abcdef</think>x")[1].measures["reasoning_tokens"] == 14


@pytest.mark.parametrize(
    ("template", "says", "given", "text"),
    [
        (CHAT_TEMPLATE, "<think>Q: a</think>12 Q: b", {"stop": "Q:"}, "<think>Q: a</think>12 "),
        (OPENS, "a\n\nb</think>\n\n12\n\nc", {"stop": "\n\n"}, "a\n\nb</think>\n\n12"),
        (
            SWITCHED,
            "\n<think>a</think>\n<think>\n</think>1\n2",
            {"stop": "\n"},
            "\n<think>a</think>\n<think>\n</think>1",
        ),
        (SWITCHED, "\n\nNo thought", {"stop": "\n"}, ""),
        (SWITCHED, "<think>a</think>b>c", {"stop": ">"}, "<think>a</think>b"),
        (CHANNELS, f"{ANALYSIS}a|b{FINAL}c|d", {"stop": "|"}, f"{ANALYSIS}a|b{FINAL}c"),
        (CHAT_TEMPLATE, "a\nbc\nd\ne", {"stop": "\n", "min_tokens": 5}, "a\nbc\nd"),
        (CHAT_TEMPLATE, "a\nbc\nd\ne", {"stop": "\n", "min_tokens": 4}, "a\nbc"),
        (SWITCHED, "\n\nab\nc", {"stop": "\n", "min_tokens": 2}, "\n\nab"),
    ],
)
def test_stops_act_on_the_answer_alone_and_not_before_min_tokens(run, template, says, given, text):
    _, found = run(template, says, **given)
    assert (found.text, found.finish_reason) == (text, "stop")


def test_a_model_that_is_not_known_to_think_stops_at_its_first_token(run):
    assert run(says="\nab", stop="\n")[1].token_ids == [10]


@pytest.mark.parametrize(
    ("sign", "prompt", "says"),
    [
        ("<ifm|think> <ifm|think_fast>", "<ifm|think_fast>\n", "7</ifm|think_fast>12"),
        ("<ifm|think> <ifm|think_faster>", "<ifm|think_faster>\n", "7\n</ifm|think>12"),
        (
            "<|end_of_msg|>",
            "<|open|>think<|sep|>",
            "7<|close|>think<|sep|><|open|>response<|sep|>12<|close|>response<|sep|><|close|>message<|sep|>",
        ),
        ("<|end_of_msg|>", "<|open|>think<|sep|>", "7<|close|>think<|sep|>12"),
        (
            "<|content_thinking|>",
            "",
            "<|message_model|><|content_thinking|>7<|end_message|><|message_model|><|content_text|>12<|end_message|>",
        ),
        (
            "<|begin|>assistant",
            "<|begin|>assistant",
            "<|think|>7<|end|><|begin|>assistant<|content|>12<|end|>",
        ),
        ("to=self", "", " to=self<|message|>7<|eom|><|start|>assistant to=user<|message|>12"),
        (
            "<|channel|>analysis",
            "",
            "<|channel|> analysis<|message|> 7<|end|><|start|> assistant<|channel|> final<|message|> 12",
        ),
    ],
    ids=["K2", "K2, another closing", "Kimi K3", "Kimi K3, bare", "Inkling", "Solar Open", "Muse", "llm-jp"],
)
def test_each_format_is_split_whole_and_while_it_grows(sign, prompt, says):
    markers = declared_markers(SimpleNamespace(chat_template=sign), prompt)
    opened = bool(markers.at_end(prompt))
    assert markers.split(says, opened) == Thought("7", "12")
    assert not opened or markers.opening == prompt.strip()
    for end in range(len(says)):
        part = split_so_far(markers, says[:end], opened)
        assert "7".startswith(part.reasoning) and "12".startswith(part.answer), says[:end]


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

    events, forward, start = [], Context._forward, clock.Clock.start
    monkeypatch.setattr(Context, "_forward", lambda *args: events.append(len(args[1])) or forward(*args))
    monkeypatch.setattr(clock.Clock, "start", lambda self: events.append("clock") or start(self))
    run(None, depth=300, max_tokens=1)
    assert events == [300, "clock", "clock", 2]


def test_sampling_time_has_the_chain_and_not_the_scheduling(run, monkeypatch):
    from experiments.decoding import clock, stepper
    from experiments.sampling.chain import Chain

    now = [0.0]

    def takes(owner, name, seconds):
        real = getattr(owner, name)

        def slow(*args, **keys):
            now[0] += seconds
            return real(*args, **keys)

        monkeypatch.setattr(owner, name, slow)

    for module in (clock, stepper):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    takes(stepper._Stepper, "_step", 10)
    takes(Chain, "pick", 1)
    timing = run(None, max_tokens=3, ignore_eos=True)[1].timing
    assert (timing.sampling_ms, sum(timing.step_ms)) == (3_000, 33_000)
