"""POST /v1/chat/completions, through the real OpenAI client."""

import json
import math
from typing import Literal

import openai
import pydantic
import pytest

import workbench
from experiments.decoding.partial_text import split_so_far
from experiments.decoding.thoughts import _MARKERS
from experiments.history import store
from tests.serving.waiting import ENDLESS
from tests.tiny_model import END

HELLO = [{"role": "user", "content": "Hello"}]
THOUGHT = {"forced_tokens": list(b"<think> so a<b </think>\n\nYes")}


@pytest.fixture
def chat(client, tiny_model):
    def call(messages=HELLO, extra=None, method=client.chat.completions.create, **fields):
        fields = {"model": str(tiny_model), "max_completion_tokens": 8} | fields
        return method(messages=messages, extra_body={"threads": 1} | (extra or {}), **fields)

    return call


def trial_of(answer):
    return next(workbench.load(answer.experiment).trials.itertuples())


def test_messages_go_through_the_template_in_the_forms_that_clients_send(chat):
    first = chat(temperature=0, metadata={"run": "7"})
    reply = first.choices[0].message
    assert (first.object, reply.role, reply.content) == ("chat.completion", "assistant", trial_of(first).text)
    assert (first.choices[0].finish_reason, first.usage.completion_tokens) == ("length", 8)
    assert store.find(store.database(), first.experiment).notes == "run: 7"
    parts = [{"type": "text", "text": "Go"}, {"type": "text", "text": "on"}]
    said = [{"role": "developer", "content": "Be brief"}, *HELLO, reply.model_dump()]
    tokens = trial_of(chat([*said, {"role": "user", "content": parts}])).prompt_token_ids
    seen = b"".join({256: b"th", 257: b"[", END: b"]"}.get(token) or bytes([token]) for token in tokens)
    assert seen.decode() == (
        f"[system\nBe brief]\n[user\nHello]\n[assistant\n{reply.content}]\n[user\nGo\non]\n[assistant\n"
    )


@pytest.mark.parametrize("extra", [{}, THOUGHT, {"beam_width": 3}])
def test_a_stream_adds_up_to_the_whole_answer(chat, client, extra):
    fields = {"n": 2, "seed": 3, "max_completion_tokens": 32, "extra": extra}
    whole = chat(**fields)
    usage = {"include_usage": True}
    with chat(method=client.chat.completions.stream, stream_options=usage, **fields) as stream:
        with pytest.raises(openai.LengthFinishReasonError) as ended:
            stream.get_final_completion()
        streamed = ended.value.completion

    def parts(answer):
        messages = (choice.message for choice in answer.choices)
        return [(each.role, each.content, getattr(each, "reasoning_content", None)) for each in messages]

    assert parts(streamed) == parts(whole) and len(set(parts(whole))) == 2
    assert streamed.usage == whole.usage


def test_reasoning_is_kept_apart_also_while_it_grows(chat):
    answer = chat(max_completion_tokens=len(THOUGHT["forced_tokens"]), logprobs=True, extra=THOUGHT)
    (choice,) = answer.choices
    assert (choice.message.reasoning_content, choice.message.content) == ("so a<b", "Yes")
    assert [entry.token for entry in choice.logprobs.content] == ["Y", "e", "s"]
    assert answer.usage.completion_tokens_details.reasoning_tokens > 0

    endless = ENDLESS | {"forced_tokens": list(b"<think>")}
    with chat(stream=True, max_completion_tokens=None, extra=endless) as stream:
        role, first = next(stream).choices[0].delta, next(stream)
        assert store.find(store.database(), first.experiment).status == "running"
    delta = first.choices[0].delta
    assert (role.role, delta.content) == ("assistant", None) and "think>" not in delta.reasoning_content


@pytest.mark.parametrize("markers", _MARKERS.values())
@pytest.mark.parametrize("opened", [False, True])
def test_a_growing_text_never_takes_back_what_it_gave(markers, opened):
    for text in (f" {markers.opening * (not opened)}\nIf a<b [x] \n{markers.closing} So <b>", " Plain <i>"):
        whole = markers.split(text, opened)
        reasoning, answer = (whole.reasoning, whole.answer or "") if whole else ("", text)
        parts = [split_so_far(markers, text[:end], opened) for end in range(len(text) + 1)]
        assert all(reasoning.startswith(part.reasoning) and answer.startswith(part.answer) for part in parts)
        assert parts[-1].answer == answer and (not reasoning or parts[-1].reasoning)


def test_logprobs(chat):
    answer = chat(temperature=0, logprobs=True, top_logprobs=20)
    (choice,) = answer.choices
    listed = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in listed).decode() == choice.message.content
    assert [entry.logprob for entry in listed] == pytest.approx(trial_of(answer).logprobs)
    for entry in listed:
        top = [each.logprob for each in entry.top_logprobs]
        assert (len(top), top[0], top) == (20, entry.logprob, sorted(top, reverse=True))
        assert sum(map(math.exp, top)) < 1


def test_response_format(chat, client):
    class Verdict(pydantic.BaseModel):
        colour: Literal["red", "green"]
        sure: bool

    answer = chat(method=client.chat.completions.parse, response_format=Verdict, max_completion_tokens=200)
    assert isinstance(answer.choices[0].message.parsed, Verdict)
    closing = {ord("}"): 100}
    any_object = chat(response_format={"type": "json_object"}, logit_bias=closing, logprobs=True).choices[0]
    assert (json.loads(any_object.message.content), any_object.finish_reason) == ({}, "stop")
    assert "".join(entry.token for entry in any_object.logprobs.content) == any_object.message.content


@pytest.mark.parametrize("role", ["system", "assistant"])
def test_what_openai_allows_is_answered(chat, role):
    said = [{"role": "user", "content": "a<|end|>", "name": "Ann"}, {"role": role, "content": "b"}]
    answer = chat(said, service_tier="auto", safety_identifier="7", parallel_tool_calls=False)
    tokens = list(trial_of(answer).prompt_token_ids)
    assert tokens == [
        257,
        *b"user\na<|end|>",
        END,
        10,
        257,
        *f"{role}\nb".encode(),
        END,
        10,
        257,
        *b"assistant\n",
    ]
    assert (
        store.experiment_of(store.database(), store.find(store.database(), answer.experiment))
        .prompts[0]
        .messages[0]
        .name
        == "Ann"
    )


def test_llama_cpps_fields_come_in_its_order(chat):
    answer = chat(temperature=0.5, top_p=0.9, extra={"top_k": 5, "min_p": 0.1, "repeat_penalty": 1.2})
    (config,) = store.configurations_of(store.database(), answer.experiment)
    chain = [list(stage.values())[:2] for stage in config.settings.stored()["samplers"]]
    assert chain == [
        ["penalties", 1.2],
        ["top_k", 5],
        ["top_p", 0.9],
        ["min_p", 0.1],
        ["temperature", 0.5],
        ["sample"],
    ]


def test_a_method_is_a_setting_like_any_other(chat):
    plain = chat(temperature=0).choices[0].message.content
    banned = chat(temperature=0, extra={"method": {"type": "ban", "phrases": [plain.strip()[0]]}})
    assert plain.strip()[0] not in banned.choices[0].message.content
    guided = chat(
        temperature=0, extra={"method": "guidance", "method.negative_prompt": "No", "method.scale": 20}
    )
    assert guided.choices[0].message.content != plain


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


@pytest.mark.parametrize(
    ("extra", "param", "cause"),
    [
        ({"messages": []}, "messages", "at least 1"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "messages", "only text"),
        ({"messages": [{"role": "user", "content": " "}]}, "messages", "empty"),
        ({"modalities": ["audio"]}, "modalities", "'text'"),
        ({"tools": [{"type": "function"}]}, "tools", "not supported"),
        ({"top_logprobs": 2}, "top_logprobs", "needs logprobs"),
        ({"max_tokens": 3}, "max_completion_tokens", "one of the two"),
        ({"response_format": {"type": "json_schema"}}, "response_format", "takes json_schema"),
        ({"reasoning_effort": "high"}, "template_args", "never reads 'reasoning_effort'"),
        ({"reasoning_effort": "none"}, "thinking", "no switch"),
        ({"prompt": "a"}, None, "unknown field 'prompt'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(chat, extra, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as refused:
        chat(extra=extra)
    assert refused.value.param == param
