"""The presets of text-generation-webui, and of SillyTavern, which has its settings under other names."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.errors import InputError, suggestion
from experiments.sampling.foreign import imported, llama
from experiments.sampling.foreign.imported import BANNED, Imported, Stage, Values, cutoff, stage

TAVERN_NAMES = {
    "temp": "temperature", "rep_pen": "repetition_penalty", "rep_pen_range": "repetition_penalty_range",
    "freq_pen": "frequency_penalty", "presence_pen": "presence_penalty", "dynatemp": "dynamic_temperature",
    "min_temp": "dynatemp_low", "max_temp": "dynatemp_high", "nsigma": "top_n_sigma", "typical": "typical_p",
    "encoder_rep_pen": "encoder_repetition_penalty", "mirostat": "mirostat_mode", "grammar": "grammar_string",
    "ignore_eos_token_aphrodite": "ignore_eos_token", "n_aphrodite": "n",
}  # fmt: skip

MARKS = frozenset(
    {
        "temperature_last",
        "sampler_priority",
        "repetition_penalty_range",
        "dynamic_temperature",
        "tfs",
        "top_a",
    }
    | {
        "dry_multiplier",
        "xtc_probability",
        "mirostat_mode",
        "smoothing_factor",
        "top_n_sigma",
        "adaptive_target",
    }
)
"""Keys that a generation_config.json does not have."""

_WEBUI = "text-generation-webui"
_WEBUI_ORDER = """
    repetition_penalty presence_penalty frequency_penalty dry top_n_sigma temperature dynamic_temperature
    quadratic_sampling top_k top_p typical_p epsilon_cutoff eta_cutoff tfs top_a min_p adaptive_p mirostat xtc
    encoder_repetition_penalty no_repeat_ngram
"""
_PENALTIES = ["repetition_penalty", "presence_penalty", "frequency_penalty"]
_TEMPERATURES = ["temperature", "dynamic_temperature", "quadratic_sampling"]
_LLAMA_STAGES = {"penalties": _PENALTIES, "temperature": _TEMPERATURES, "typ_p": ["typical_p"]}
_KOBOLD_STAGES = [["top_k"], ["top_a"], ["top_p", "min_p"], ["tfs"], ["typical_p"], _TEMPERATURES, _PENALTIES]
"""By their numbers in sampler_order."""

_IGNORED = """
    name preset genamt max_length max_new_tokens truncation_length max_context_unlocked seed n streaming
    max_tokens_second add_bos_token skip_special_tokens spaces_between_special_tokens include_reasoning
    speculative_ngram legacy_api custom_model generic_model bypass_status_check openrouter_allow_fallbacks
    extensions json_schema_allow_empty negative_prompt rep_pen_size samplers_priorities streaming_kobold
    use_default_badwordsids samplers sampler_order sampler_priority temperature_last type
    best_of_aphrodite log_probs_aphrodite prompt_log_probs_aphrodite auto_max_new_tokens static_cache
    enable_thinking reasoning_effort prompt_lookup_num_tokens
"""
_LACKING: dict[str, list[Any]] = {
    "encoder_repetition_penalty": [1], "guidance_scale": [1], "penalty_alpha": [0], "skew": [0],
    "min_keep": [0, 1],
}  # fmt: skip
_CHAT_COMPLETION_KEYS = (
    "temperature frequency_penalty presence_penalty top_p top_k top_a min_p repetition_penalty"
)


def from_webui(data: Mapping[Any, Any]) -> Imported:
    return _read(_WEBUI, Values(data))


def from_sillytavern(data: Mapping[Any, Any]) -> Imported:
    if not data.keys() & {"chat_completion_source", "openai_max_tokens"}:
        return _read("SillyTavern", Values(data, TAVERN_NAMES))
    result = _read("SillyTavern", Values({key: data.get(key) for key in _CHAT_COMPLETION_KEYS.split()}))
    result.notes.append("it is a chat completion preset: its prompts are passed over, and it gives no order")
    return result


def _read(tool: str, values: Values) -> Imported:
    is_tavern = tool == "SillyTavern"
    notes: list[str] = []
    stages = _stages(values, is_tavern, notes)
    orders = _orders(values, is_tavern)
    chains = {backend: _chain(_on(backend, stages, values), order) for backend, order in orders.items()}
    backend, chain = next(iter(chains.items()))
    if backend == _WEBUI and (chain != _chain(_on("llama.cpp", stages, values), orders[backend])):
        notes.append(
            f"it is read as {_WEBUI}'s Transformers loader reads it. Under llama.cpp, a range of 0 "
            "turns a penalty or DRY off, and XTC does not spare line breaks and end tokens"
        )
    if not values.switch("do_sample", True):
        acting = ("penalties", "dry", "no_repeat_ngram", "xtc")
        chain = [*(each for each in chain if each["type"] in acting), {"type": "greedy"}]
    else:
        if others := [name for name, other in chains.items() if other != chain]:
            notes.append(f"its chain for {backend} is used, and that for {' and '.join(others)} differs")
        used = {each["type"] for each in chain}
        if idle := [own[0]["type"] for own in stages.values() if own and own[0]["type"] not in used]:
            notes.append(
                f"{', '.join(idle)} is left out: its order or a range of 0 turns it off in {backend}"
            )
    settings = imported.changed(
        {
            "beam_width": values.whole("num_beams", 1),
            "length_penalty": values.number("length_penalty", 1),
            "early_stopping": values.switch("early_stopping"),
            "min_tokens": values.whole("min_length", 0),
            "ignore_eos": values.switch("ban_eos_token") | values.switch("ignore_eos_token"),
        }
    )
    chain = _constraints(values) + chain
    # These two shape the repetition penalty, and do nothing without one.
    shaping = {"rep_pen_slope": [0, 1], "rep_pen_decay": [0]}
    values.refuse_the_rest(
        _LACKING | (shaping if stages["repetition_penalty"] else {}), [*_IGNORED.split(), *shaping]
    )
    return Imported(tool, chain, settings, notes)


def _stages(values: Values, is_tavern: bool, notes: list[str]) -> dict[str, list[Stage]]:
    """By their names in sampler_priority. A range of 0 is the whole context here: see `_on`."""
    number, whole = values.number, values.whole
    window = whole("repetition_penalty_range", 0 if is_tavern else 1024) or -1
    low, high = number("dynatemp_low", 0 if is_tavern else 1), number("dynatemp_high", 2 if is_tavern else 1)
    dynamic = stage(
        values.switch("dynamic_temperature"),
        "dynamic_temperature",
        t=round((low + high) / 2, 9),
        range=round((high - low) / 2, 9),
        exponent=number("dynatemp_exponent", 1),
    )
    temperature = imported.temperature(number("temperature", 1))
    multiplier, factor, size = (
        number("dry_multiplier", 0),
        number("smoothing_factor", 0),
        whole("no_repeat_ngram_size", 0),
    )
    sigmas, share, target = number("top_n_sigma", 0), number("top_a", 0), number("adaptive_target", 0)
    dry: dict[str, Any] = {
        "base": number("dry_base", 1.75),
        "allowed_length": whole("dry_allowed_length", 2),
        "last_n": whole("dry_penalty_last_n", 0 if is_tavern else window) or -1,
    }
    breakers = values.get("dry_sequence_breakers")
    if breakers is not None and multiplier > 0:
        dry["breakers"] = _breakers(values, breakers, notes)
    return {
        # In the order in which text-generation-webui makes them, which those that are not listed keep.
        "no_repeat_ngram": stage(size > 0, "no_repeat_ngram", n=size),
        "temperature": [] if dynamic and is_tavern else temperature,
        "top_k": imported.top_k(whole("top_k", 0)),
        "top_p": cutoff("top_p", number("top_p", 1), 1),
        "min_p": cutoff("min_p", number("min_p", 0), 0),
        "typical_p": cutoff("typical", number("typical_p", 1), 1),
        "epsilon_cutoff": cutoff("epsilon", round(number("epsilon_cutoff", 0) * 1e-4, 12), 0),
        "eta_cutoff": cutoff("eta", round(number("eta_cutoff", 0) * 1e-4, 12), 0),
        "dry": stage(multiplier > 0, "dry", multiplier=multiplier, **dry),
        "repetition_penalty": imported.penalties(window, repeat=number("repetition_penalty", 1)),
        "presence_penalty": imported.penalties(window, presence=number("presence_penalty", 0)),
        "frequency_penalty": imported.penalties(window, frequency=number("frequency_penalty", 0)),
        "tfs": cutoff("tail_free", number("tfs", 1), 1),
        "top_a": stage(share > 0, "top_a", a=share),
        "top_n_sigma": stage(sigmas > 0, "top_n_sigma", n=sigmas),
        "adaptive_p": stage(target > 0, "adaptive_p", p=target, decay=number("adaptive_decay", 0.9)),
        "xtc": imported.xtc(number("xtc_probability", 0), number("xtc_threshold", 0.1)),
        "dynamic_temperature": dynamic,
        "quadratic_sampling": stage(
            factor > 0, "quadratic_smoothing", factor=factor, curve=number("smoothing_curve", 1)
        ),
        "mirostat": imported.mirostat(
            whole("mirostat_mode", 0), number("mirostat_tau", 5), number("mirostat_eta", 0.1)
        ),
        "encoder_repetition_penalty": [],
    }


def _on(backend: str, stages: dict[str, list[Stage]], values: Values) -> dict[str, list[Stage]]:
    """The stages as this backend runs them."""
    if backend == _WEBUI:
        return stages | {"xtc": [each | {"spare_ends": True} for each in stages["xtc"]]}
    has_no_window = values.whole("repetition_penalty_range", -1) == 0
    off = list(_PENALTIES) if has_no_window else []
    if backend == "llama.cpp" and values.whole("dry_penalty_last_n", -1) == 0:
        off.append("dry")
    return stages | {name: [] for name in off}


def _breakers(values: Values, written: Any, notes: list[str]) -> list[str]:
    if isinstance(written, str):
        try:
            written = json.loads(
                written if written.lstrip().startswith("[") else f"[{written}]", strict=False
            )
        except (ValueError, RecursionError):
            raise values.wrong("dry_sequence_breakers", "quoted strings with commas between") from None
    if not isinstance(written, list) or not all(isinstance(breaker, str) for breaker in written):
        raise values.wrong("dry_sequence_breakers", "a list of strings")
    macros = [breaker for breaker in written if re.search(r"\{\{.+\}\}", breaker)]
    if macros:
        notes.append(f"the DRY breakers {', '.join(macros)} are left out: only SillyTavern can fill them in")
    return [breaker for breaker in dict.fromkeys(written) if breaker and breaker not in macros]


def _orders(values: Values, is_tavern: bool) -> dict[str, list[str]]:
    """SillyTavern keeps an order for each backend, and not which is in use. Its default backend is first."""
    orders = {}
    written = values.get("sampler_priority")
    if written or not ("samplers" in values or "sampler_order" in values):
        orders[_WEBUI] = _webui_order(values, written, is_tavern)
    # It lists typical sampling under its old name and its new one, of which llama.cpp knows one.
    if names := list(dict.fromkeys(llama.sampler_names(values.items("samplers", str)))):
        listed = [each for name in names for each in _LLAMA_STAGES.get(name, [name])]
        # Before it could order the penalties, llama.cpp ran them first.
        first = [name for name in (*_PENALTIES, "dry") if name not in listed and "tfs" in names]
        orders["llama.cpp"] = first + listed
    if numbers := values.items("sampler_order", int):
        if not set(numbers) <= set(range(len(_KOBOLD_STAGES))):
            raise values.wrong("sampler_order", "a list of the numbers 0 to 6")
        listed = [name for number in numbers for name in _KOBOLD_STAGES[number]]
        orders["KoboldCpp"] = ["dry", *listed, "top_n_sigma", "xtc", "adaptive_p"]
    if values.whole("mirostat_mode", 0):
        alone = {"llama.cpp": ["temperature"], "KoboldCpp": ["dry", *_PENALTIES, "temperature"]}
        orders |= {backend: [*before, "mirostat"] for backend, before in alone.items() if backend in orders}
    return orders or {_WEBUI: _webui_order(values, None, is_tavern)}


def _webui_order(values: Values, written: Any, is_tavern: bool) -> list[str]:
    known = _WEBUI_ORDER.split()
    if isinstance(written, str):
        order = written.replace(",", " ").split()
    elif written:
        order = list(values.items("sampler_priority", str))
    else:
        order = list(known)
        if is_tavern:
            order.insert(order.index("top_k") - 1, order.pop(order.index("top_n_sigma")))
    for name in order:
        if name not in known:
            raise InputError(f"sampler_priority: unknown sampler {name!r:.40}: {suggestion(name, known)}")
    if values.switch("temperature_last"):
        order = [name for name in order if name not in _TEMPERATURES] + _TEMPERATURES
    return [_UNLISTED, *dict.fromkeys(order)]


_UNLISTED = "*"
"""In an order, the place of every stage that it does not name."""


def _chain(stages: Mapping[str, list[Stage]], order: Sequence[str]) -> list[Stage]:
    unlisted = [name for name in stages if name not in order]
    chain: list[Stage] = []
    for each in (
        each for name in order for own in (unlisted if name == _UNLISTED else [name]) for each in stages[own]
    ):
        if chain and chain[-1]["type"] == each["type"] == "penalties" and each["repeat"] == 1:
            chain[-1] = chain[-1] | {key: chain[-1][key] + each[key] for key in ("frequency", "presence")}
        else:
            chain.append(each)
        if each["type"] in ("mirostat", "mirostat_v2", "adaptive_p"):
            # It leaves one token, which later stages cannot change.
            break
    return chain


def _constraints(values: Values) -> list[Stage]:
    bias: dict[str, float] = defaultdict(float)
    text: dict[str, float] = defaultdict(float)

    def add(written: str, amount: float, verbatim: bool) -> None:
        if re.fullmatch(r"\[[\d\s,]*\]", written):
            for token in re.findall(r"\d+", written):
                bias[token] = max(bias[token] + amount, BANNED)
        elif written:
            braced = written.startswith("{") and written.endswith("}") and not verbatim
            word = written[1:-1] if braced else written if verbatim else f" {written}"
            text[word] = max(text[word] + amount, BANNED)

    for entry in values.items("logit_bias", dict):
        add(str(entry.get("text", "")).strip(), Values(entry).number("value", 0), False)
    is_sent = values.switch("send_banned_tokens", True)
    for key in ("banned_tokens", "global_banned_tokens"):
        for line in str(values.get(key) or "").splitlines() * is_sent:
            if line.startswith('"') and line.endswith('"'):
                raise values.wrong(key, "tokens, as the workbench lacks a ban on whole strings")
            add(line, BANNED, True)
    grammar, schema = values.get("grammar_string"), values.get("json_schema")
    return [
        *(stage(schema, "json_schema", schema=schema) or stage(grammar, "grammar", grammar=grammar)),
        *stage(any([*bias.values(), *text.values()]), "logit_bias", bias=dict(bias), text=dict(text)),
    ]
