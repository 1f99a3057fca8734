"""A configuration as a `llama-cli` command, and what of it will not carry over."""

import shlex

from experiments.sampling.llama_flags import LlamaFlags, llama_flags
from experiments.spec.settings import Settings

_FLAGS = {
    "max_tokens": "--n-predict",
    "context": "--ctx-size",
    "system": "--system-prompt",
    "gpu_layers": "--gpu-layers",
    "threads": "--threads",
    "rope_scaling": "--rope-scaling",
    "rope_freq_base": "--rope-freq-base",
    "rope_freq_scale": "--rope-freq-scale",
    "yarn_ext_factor": "--yarn-ext-factor",
    "yarn_attn_factor": "--yarn-attn-factor",
    "yarn_beta_fast": "--yarn-beta-fast",
    "yarn_beta_slow": "--yarn-beta-slow",
    "yarn_orig_ctx": "--yarn-orig-ctx",
}

_SWITCH = {True: "on", False: "off", None: "auto"}

_LOST = {
    "beam_width": "llama.cpp has no beam search",
    "rope": "llama.cpp computes RoPE itself",
    "min_tokens": "llama.cpp has no minimum length",
    "forced_tokens": "llama.cpp cannot force the start of an output",
    "thinking": "give the template's own switch to --chat-template-kwargs",
    "thinking_budget": "use --reasoning-budget, which counts in its own way",
    "template_args": "give them to --chat-template-kwargs",
    "heal": "llama.cpp has no token healing",
    "depth": "only llama-bench fills the cache first",
    "workers": "llama-cli is one process",
    "waiting": "set OMP_WAIT_POLICY instead",
}


def llama_cli(settings: Settings, cpus: list[int]) -> str:
    """Shell text. `settings` are a trial's resolved ones, and `cpus` where its threads were pinned."""
    result = llama_flags(settings.samplers, settings.context or settings.max_tokens)
    flags = [*_model(settings, result), "--flash-attn", _SWITCH[settings.flash_attention]]
    for name, flag in _FLAGS.items():
        if (value := getattr(settings, name)) is not None:
            flags += [flag, str(value)]
    if settings.kv_type:
        flags += ["--cache-type-k", settings.kv_type, "--cache-type-v", settings.kv_type]
    for stop in settings.stop:
        # llama-cli reads backslash escapes in it.
        flags += ["--reverse-prompt", stop.replace("\\", "\\\\").replace("\n", "\\n")]
    flags += ["--ignore-eos"] * settings.ignore_eos + ["--load-mode", "none"] * (not settings.mmap)
    if cpus:
        flags += ["--cpu-mask", f"{sum(1 << cpu for cpu in set(cpus)):x}", "--cpu-strict", "1"]
    if settings.template == "raw":
        result.lost.append("llama-cli applies the chat template: give the flags to llama-completion -no-cnv")
    defaults = Settings()
    for name, why in _LOST.items():
        if getattr(settings, name) != getattr(defaults, name):
            result.lost.append(f"{name}: {why}")
    comments = [f"# Will not carry over: {' '.join(line.split())}\n" for line in result.lost]
    return "".join(comments) + shlex.join(["llama-cli", *flags, *result.flags]) + "\n"


def _model(settings: Settings, result: LlamaFlags) -> list[str]:
    repo, colon, file = settings.model.partition(":")
    if not settings.model.lower().endswith(".gguf"):
        result.lost.append(
            f"{settings.model} is a checkpoint: use its {settings.quant} GGUF from WORKBENCH_CACHE"
        )
        return ["--model", "MODEL.gguf"]
    return ["--hf-repo", repo, "--hf-file", file] if colon and len(repo) > 1 else ["--model", settings.model]
