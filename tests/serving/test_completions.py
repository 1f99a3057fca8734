"""POST /v1/completions, through the real OpenAI client."""

import json
import math
import socket

import openai
import pytest

import workbench
from experiments.engine.settings import DEFAULT_MODEL
from experiments.history import store
from storage import experiments
from tests.serving.waiting import ENDLESS, newest_once, until


def trials_of(answer):
    return workbench.load(answer.experiment).trials


def joined(chunks):
    texts, reasons = {}, {}
    for choice in (choice for chunk in chunks for choice in chunk.choices):
        assert choice.index not in reasons
        texts[choice.index] = texts.get(choice.index, "") + choice.text
        if choice.finish_reason:
            reasons[choice.index] = choice.finish_reason
    return [(texts[index], reasons[index]) for index in sorted(texts)]


def test_a_call_is_a_stored_trial_of_the_raw_prompt(complete, tiny_model):
    answer = complete(temperature=0, user="a script")
    (choice,), (trial,) = answer.choices, trials_of(answer).itertuples()
    record = store.find(store.database(), answer.experiment)
    assert (record.kind, record.status, record.notes) == ("api", "finished", "user: a script")
    assert (answer.object, answer.model) == ("text_completion", str(tiny_model))
    assert (choice.text, choice.trial, choice.finish_reason) == (trial.text, trial.trial, "length")
    assert (trial.settings["template"], trial.settings["samplers"]) == ("raw", [{"type": "greedy"}])
    prompt = len(trial.prompt_token_ids)
    assert answer.usage.to_dict() == {
        "prompt_tokens": prompt,
        "completion_tokens": 8,
        "total_tokens": prompt + 8,
    }
    assert complete(temperature=0, echo=True).choices[0].text == "Hello" + choice.text
    assert complete(extra={"system": "Be brief."}).usage.prompt_tokens > prompt + len("Be brief.")


def test_choices_are_ordered_by_prompt_and_seed(complete):
    prompts = ["One", "Two more"]
    answer = complete(prompts, n=2, seed=7)
    alone = [complete(prompt, seed=seed) for prompt in prompts for seed in (7, 8)]
    assert [choice.index for choice in answer.choices] == [0, 1, 2, 3]
    assert [choice.text for choice in answer.choices] == [each.choices[0].text for each in alone]
    assert len({choice.text for choice in answer.choices}) == 4
    assert answer.usage.prompt_tokens == sum(each.usage.prompt_tokens for each in alone[::2])
    assert answer.usage.completion_tokens == sum(each.usage.completion_tokens for each in alone)


def test_best_of_takes_the_likeliest_for_each_token(complete):
    answer = complete(best_of=4, seed=-1)
    trials = trials_of(answer)
    assert len(trials) == 4
    assert [choice.trial for choice in answer.choices] == [trials.trial[trials.perplexity.idxmin()]]


def test_sampling_fields_take_effect(complete):
    greedy = complete(temperature=0, logprobs=0)
    assert complete(seed=1).choices[0].text != greedy.choices[0].text
    assert complete(seed=1, top_p=1e-6).choices[0].text == greedy.choices[0].text
    assert complete(seed=1, temperature=1e-4).choices[0].text == greedy.choices[0].text
    first = trials_of(greedy).token_ids[0][0]
    assert first not in trials_of(complete(temperature=0, logit_bias={first: -100})).token_ids[0]
    assert trials_of(complete(logit_bias={first: 100})).token_ids[0] == [first] * 8

    def distinct(**penalty):
        answer = complete(temperature=0, max_tokens=60, extra={"ignore_eos": True}, **penalty)
        return len(set(trials_of(answer).token_ids[0]))

    assert distinct(frequency_penalty=-2) < distinct() < distinct(presence_penalty=2)


def test_openai_fields_wrap_a_chain_of_ours(complete):
    extra = {"samplers": [{"type": "dry"}], "samplers.dry.multiplier": 1.5}
    answer = complete(temperature=0.5, top_p=0.9, presence_penalty=1, extra=extra)
    chain = trials_of(answer).settings[0]["samplers"]
    assert [stage["type"] for stage in chain] == ["penalties", "dry", "temperature", "top_p", "sample"]
    assert (chain[0]["repeat"], chain[0]["include_prompt"], chain[1]["multiplier"]) == (1, False, 1.5)


def test_finish_reasons_and_stop_strings(complete):
    spelled = {"samplers": [{"type": "grammar", "grammar": 'root ::= "one, two, three"'}]}
    ended, stopped = (complete(max_tokens=40, stop=stop, extra=spelled).choices[0] for stop in (None, ", th"))
    assert (ended.text, ended.finish_reason) == ("one, two, three", "stop")
    assert (stopped.text, stopped.finish_reason) == ("one, two", "stop")
    full = complete(max_tokens=40, extra={"context": 12, "ignore_eos": True})
    assert (full.choices[0].finish_reason, full.usage.total_tokens) == ("length", 12)


def test_logprobs(complete):
    letters = {"samplers": [{"type": "grammar", "grammar": "root ::= [a-z]{20}"}]}
    (choice,) = complete(logprobs=0, extra=letters).choices
    assert "".join(choice.logprobs.tokens) == choice.text
    assert choice.logprobs.text_offset == list(range(len("Hello"), len("Hello") + 8))

    answer = complete(temperature=0, logprobs=3)
    found = answer.choices[0].logprobs
    assert found.token_logprobs == pytest.approx(trials_of(answer).logprobs[0])
    for token, logprob, top in zip(found.tokens, found.token_logprobs, found.top_logprobs, strict=True):
        assert len(top) == 3
        assert max(top.values()) == top[token] == logprob
        assert sum(map(math.exp, top.values())) < 1


def test_the_address_may_hold_settings_and_the_body_wins(own, own_home, tiny_model):
    body = {"prompt": "a", "model": str(tiny_model), "max_tokens": 8}
    answer = own.http.post("/v1/ignore_eos=true/kv_type=f16/max_tokens=3/completions", json=body).json()
    settings = workbench.load(answer["experiment"]).trials.settings[0]
    assert (settings["ignore_eos"], settings["kv_type"], settings["max_tokens"]) == (True, "f16", 8)
    assert "did you mean 'quant'" in own.http.post("/v1/qant=f32/completions", json=body).text


def test_seed_minus_one_draws_a_new_seed(complete):
    assert len({complete(seed=-1).choices[0].text for _ in range(3)}) == 3


def test_token_ids_are_a_prompt(complete):
    text, ids = complete(["Hello", "Bye"], temperature=0, echo=True), [list(b"Hello"), list(b"Bye")]
    answer = complete(ids, temperature=0, echo=True)
    assert [choice.text for choice in answer.choices] == [choice.text for choice in text.choices]
    assert "Hello" + complete(ids[0], temperature=0).choices[0].text == text.choices[0].text
    stored = store.experiment_of(store.database(), store.find(store.database(), answer.experiment))
    assert [list(prompt.tokens) for prompt in stored.prompts] == ids
    with pytest.raises(openai.BadRequestError, match="token 259 is outside the model's vocabulary"):
        complete([1, 259])


def test_echo_scores_a_prompt_as_generating_it_did(complete):
    made = complete(max_tokens=150, seed=1, logprobs=2, extra={"ignore_eos": True})
    own, tokens = made.choices[0].logprobs, [*b"Hello", *trials_of(made).token_ids[0]]
    (choice,) = complete(tokens, echo=True, logprobs=2, max_tokens=1).choices
    found = choice.logprobs
    assert (found.token_logprobs[0], found.top_logprobs[0], len(found.tokens)) == (None, None, 156)
    assert found.token_logprobs[5:-1] == pytest.approx(own.token_logprobs, abs=1e-3)
    for top, expected in zip(found.top_logprobs[5:-1], own.top_logprobs, strict=True):
        assert top == pytest.approx(expected, abs=1e-3)
    assert found.text_offset[5:-1] == own.text_offset and choice.text.startswith("Hello")

    alone = complete("Héllo", echo=True, logprobs=0, max_tokens=0)
    (choice,) = alone.choices
    assert (choice.text, alone.usage.completion_tokens) == ("Héllo", 0)
    assert choice.logprobs.text_offset == [0, 1, 1, 2, 3, 4]
    assert all(logprob < 0 for logprob in choice.logprobs.token_logprobs[1:])


@pytest.mark.parametrize("fields", [{"echo": True}, {"extra": {"beam_width": 3}}])
def test_a_stream_adds_up_to_the_whole_answer(complete, fields):
    fields = {"prompt": ["One", "Two"], "n": 2, "seed": 3} | fields
    whole = complete(**fields)
    chunks = list(complete(stream=True, stream_options={"include_usage": True}, **fields))
    assert joined(chunks) == [(choice.text, choice.finish_reason) for choice in whole.choices]
    assert (chunks[-1].choices, chunks[-1].usage) == ([], whole.usage)


def test_beams_give_their_best_as_choices(complete):
    answer = complete(n=2, extra={"beam_width": 4})
    (trial,) = trials_of(answer).itertuples()
    assert trial.settings["samplers"] == [{"type": "greedy"}]
    assert [choice.text for choice in answer.choices] == [beam["text"] for beam in trial.beams[:2]]


def test_a_stream_starts_early_and_leaving_cancels_running_and_queued_jobs(complete, own, tiny_model):
    with complete(stream=True, max_tokens=ENDLESS["max_tokens"], extra=ENDLESS) as stream:
        chunk = next(stream)
        assert chunk.choices[0].text
        assert store.find(store.database(), chunk.experiment).status == "running"

        body = json.dumps({"prompt": "Queued", "model": str(tiny_model)})
        with socket.create_connection(("127.0.0.1", own.port)) as waiting:
            head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            waiting.sendall((head + body).encode())
            newest_once("queued")
        assert newest_once("cancelled").name == "Completion: Queued"
    until(lambda: store.find(store.database(), chunk.experiment).status == "cancelled")


def test_a_job_cancelled_by_someone_else_ends_its_stream_with_an_error(complete):
    with complete(stream=True, max_tokens=ENDLESS["max_tokens"], extra=ENDLESS) as stream:
        store.cancel(store.database(), next(stream).experiment)
        with pytest.raises(openai.APIError, match="did not finish: cancelled"):
            list(stream)


@pytest.mark.parametrize(
    ("extra", "param", "cause"),
    [
        ({"suffix": "end"}, "suffix", "not supported"),
        ({"prompt": [1, -2]}, "prompt", "greater than or equal to 0"),
        ({"prompt": [1.5]}, "prompt", "token ids"),
        ({"prompt": [[]]}, "prompt", "empty"),
        ({"prompt": ""}, "prompt", "empty"),
        ({"prompt": None}, "prompt", "required"),
        ({"echo": True, "logprobs": 1, "system": "Be brief."}, "echo", "no chat template"),
        ({"logprobs": 6}, "logprobs", "less than or equal to 5"),
        ({"max_tokens": 0}, "max_tokens", "greater than or equal to 1"),
        ({"n": 3, "best_of": 2}, "best_of", "at least n"),
        ({"best_of": 2, "stream": True}, "best_of", "cannot be streamed"),
        ({"n": 3, "beam_width": 2}, "n", "keeps 2"),
        ({"n": 2, "beam_width": 2, "logprobs": 0}, "logprobs", "best beam only"),
        ({"stream_options": {"include_usage": True}}, "stream_options", "needs stream"),
        ({"temperature": 0.5, "samplers": [{"type": "greedy"}]}, "temperature", "do nothing"),
        ({"top_p": 0.5, "samplers": [{"type": "top_p"}]}, "top_p", "one of the two"),
        ({"beam_widht": 2}, None, "did you mean 'beam_width'"),
        ({"samplers.dry.base": 2}, "samplers", "no configuration has the stage"),
        ({"rope_kernel": "mine.cl"}, "rope_kernel", "a kernel is code"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_it_is_stored(complete, extra, param, cause):
    before = experiments.search(store.database(), limit=1)
    with pytest.raises(openai.BadRequestError, match=cause) as refused:
        complete(extra=extra)
    assert (refused.value.type, refused.value.param) == ("invalid_request_error", param)
    assert experiments.search(store.database(), limit=1) == before


@pytest.mark.parametrize("stream", [False, True])
def test_what_the_model_refuses_is_a_bad_request_too(complete, stream):
    with pytest.raises(openai.BadRequestError, match="the context holds 4"):
        complete(stream=stream, extra={"context": 4})


def test_a_failed_trial_is_a_server_error_that_is_not_sent_again(complete):
    newest = complete().experiment
    clash = {"samplers": [{"type": "grammar", "grammar": 'root ::= "a"'}], "forced_tokens": [200]}
    with pytest.raises(openai.InternalServerError, match="grammar"):
        complete(extra=clash)
    assert newest_once("failed").id == newest + 1


@pytest.mark.parametrize(
    "body", [b"", b"[1]", b"\xff", b"[" * 100_000, b'{"prompt": "a", "stop": "\\ud800"}']
)
def test_a_broken_body_is_refused(own, body):
    answer = own.http.post("/v1/completions", content=body)
    assert (answer.status_code, answer.json()["error"]["type"]) == (400, "invalid_request_error")


def test_models_and_other_routes(client):
    assert [model.id for model in client.models.list()] == [DEFAULT_MODEL]
    assert client.models.retrieve(DEFAULT_MODEL).object == "model"
    with pytest.raises(openai.NotFoundError, match="/v1/completions"):
        client.embeddings.create(model=DEFAULT_MODEL, input="Hi")
