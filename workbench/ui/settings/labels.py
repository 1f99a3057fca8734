"""What the page calls each setting, stage and method. Any other name, such as a plug-in's, is spelt out."""

_WORDS = {
    "cpus": "CPUs",
    "dry": "DRY",
    "gpu": "GPU",
    "json": "JSON",
    "kv": "KV",
    "lora": "LoRA",
    "ngram": "n-gram",
    "quant": "quantisation",
    "rope": "RoPE",
    "xtc": "XTC",
    "yarn": "YaRN",
}

_LABELS = {
    "amateur": "Amateur model",
    "ban": "Ban phrases",
    "best_of": "Best of N",
    "by": "Choose by",
    "context": "Context length",
    "cpu_moe": "Expert layers on CPU",
    "cpus": "CPUs",
    "depth": "Cache depth",
    "draft_tokens": "Max drafted tokens",
    "heal": "Token healing",
    "ignore_eos": "Ignore end tokens",
    "impl": "Implementation",
    "k_type": "Key cache type",
    "kv_type": "KV cache type",
    "last_n": "Window",
    "lora": "LoRA adapter",
    "min_p": "Min-p",
    "mmap": "Map the file",
    "n_best": "Beams to store",
    "p_less": "P-less",
    "power": "Power sampling",
    "rope": "RoPE backend",
    "rope_freq_base": "RoPE base frequency",
    "rope_freq_scale": "RoPE position scale",
    "speculate": "Speculation",
    "stop": "Stop strings",
    "system": "System message",
    "tail_free": "Tail-free",
    "template_args": "Template variables",
    "top_a": "Top-a",
    "top_h": "Top-H",
    "top_k": "Top-k",
    "top_n_sigma": "Top-nσ",
    "top_p": "Top-p",
    "ubatch": "Micro-batch size",
    "v_type": "Value cache type",
    "waiting": "Idle threads",
    "yarn_attn_factor": "YaRN attention",
    "yarn_ext_factor": "YaRN extrapolation",
    "yarn_orig_ctx": "YaRN original length",
}


def label_of(name: str) -> str:
    if name in _LABELS or len(name) == 1:
        return _LABELS.get(name, name)
    words = " ".join(_WORDS.get(word, word) for word in name.replace(".", "_").split("_"))
    return words[:1].upper() + words[1:]
