"""Transformers' generation_config.json. A key that is not given has its default, such as a top-k of 50."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from experiments.sampling.foreign import imported
from experiments.sampling.foreign.imported import BANNED, Imported, Stage, Values, cutoff, stage

MARKS = frozenset(
    {"transformers_version", "_from_model_config", "bos_token_id", "eos_token_id", "pad_token_id", "top_h"}
    | {"suppress_tokens", "bad_words_ids", "sequence_bias", "min_new_tokens", "not_carried_over"}
)
"""Keys that no other tool writes."""

_IGNORED = """
    transformers_version _from_model_config _commit_hash bos_token_id eos_token_id pad_token_id max_length
    max_new_tokens max_time decoder_start_token_id use_cache cache_implementation cache_config max_cache_len
    compile_config disable_compile prefill_chunk_size low_memory output_attentions output_hidden_states
    output_scores output_logits return_dict_in_generate num_return_sequences remove_invalid_values
    num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold assistant_lookbehind
    target_lookbehind prompt_lookup_num_tokens max_matching_ngram_size use_mtp chat_format max_window_size
    trust_remote_code attn_implementation not_carried_over
"""
_LACKING: dict[str, list[Any]] = {
    "encoder_repetition_penalty": [1], "guidance_scale": [1], "num_beam_groups": [1], "min_length": [0, 1],
    "forced_bos_token_id": [], "forced_eos_token_id": [], "encoder_no_repeat_ngram_size": [0],
    "begin_suppress_tokens": [[]], "penalty_alpha": [0], "diversity_penalty": [0], "dola_layers": [],
    "exponential_decay_length_penalty": [], "constraints": [[]], "force_words_ids": [[]],
    "forced_decoder_ids": [[]], "watermarking_config": [],
}  # fmt: skip


def from_generation_config(data: Mapping[Any, Any]) -> Imported:
    values = Values(data)
    number, whole = values.number, values.whole
    size, alpha = whole("no_repeat_ngram_size", 0), number("top_h", 0)
    chain = [
        *_bias(values),
        *imported.penalties(-1, repeat=number("repetition_penalty", 1)),
        *stage(size > 0, "no_repeat_ngram", n=size),
    ]
    sampling = [
        *imported.temperature(number("temperature", 1)),
        *stage(alpha, "top_h", alpha=alpha, rule="transformers"),
        *imported.top_k(whole("top_k", 50)),
        *cutoff("top_p", number("top_p", 1), 1),
        *cutoff("min_p", number("min_p", 0), 0),
        *cutoff("typical", number("typical_p", 1), 1),
        *cutoff("epsilon", number("epsilon_cutoff", 0), 0),
        *cutoff("eta", number("eta_cutoff", 0), 0),
    ]
    notes = []
    if values.switch("do_sample"):
        chain += sampling
    else:
        chain.append({"type": "greedy"})
        if idle := [each["type"] for each in sampling if each != {"type": "top_k", "k": 50}]:
            notes.append(f"{', '.join(idle)} is left out, as in Transformers: do_sample is not true")
    settings = imported.changed(
        {
            "beam_width": whole("num_beams", 1),
            "length_penalty": number("length_penalty", 1),
            "early_stopping": values.get("early_stopping"),
            "min_tokens": whole("min_new_tokens", 0),
            "stop": values.get("stop_strings"),
            "heal": values.switch("token_healing"),
        }
    )
    # It changes nothing but the scores of beams.
    lacking = _LACKING | {"renormalize_logits": [False, "beam_width" not in settings]}
    if unread := values.rest([*lacking, *_IGNORED.split()]):
        notes.append(
            f"passed over, as Transformers' generate has no such setting: {' '.join(map(str, unread))}"
        )
    values.refuse_the_rest(lacking, [*_IGNORED.split(), *map(str, unread)])
    return Imported("Transformers", chain, settings, notes)


def _bias(values: Values) -> list[Stage]:
    bias: dict[str, float] = defaultdict(float)
    for entry in values.items("sequence_bias", list):
        match entry:
            case [[int(token)], int(amount) | float(amount)]:
                bias[str(token)] = min(max(amount, BANNED), -BANNED)
            case _:
                raise values.wrong(
                    "sequence_bias", "of single tokens, as the workbench lacks a bias on several"
                )
    words = values.items("bad_words_ids", list)
    if any(len(word) != 1 for word in words):
        raise values.wrong("bad_words_ids", "single tokens, as the workbench lacks a ban on several")
    for token in [*values.items("suppress_tokens", int), *(word[0] for word in words)]:
        bias[str(token)] = BANNED
    return stage(any(bias.values()), "logit_bias", bias=dict(bias))
