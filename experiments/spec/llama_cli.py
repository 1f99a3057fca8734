"""A configuration as a `llama-cli` command, and what of it will not carry over."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from experiments.decoding.method import JUDGE, MAIN
from experiments.engine.files import ollama
from experiments.engine.files.resolve import names_a_gguf
from experiments.engine.files.source import OLLAMA, HubSource, OllamaSource, locate
from experiments.engine.settings import BATCH, ModelSettings
from experiments.errors import InputError
from experiments.sampling.llama_flags import LlamaFlags, llama_flags
from experiments.spec.settings import ADAPTER, Settings

_FLAGS = {
    "context": "--ctx-size",
    "gpu_layers": "--gpu-layers",
    "threads": "--threads",
    "prefill_threads": "--threads-batch",
    "rope_scaling": "--rope-scaling",
    "rope_freq_base": "--rope-freq-base",
    "rope_freq_scale": "--rope-freq-scale",
    "yarn_ext_factor": "--yarn-ext-factor",
    "yarn_attn_factor": "--yarn-attn-factor",
    "yarn_beta_fast": "--yarn-beta-fast",
    "yarn_beta_slow": "--yarn-beta-slow",
    "yarn_orig_ctx": "--yarn-orig-ctx",
    "draft_tokens": "--spec-draft-n-max",
}

_SWITCH = {True: "on", False: "off", None: "auto"}
_SPECULATION = {"lookup": "ngram-simple", "draft": "draft-simple"}

LOST_IN_LLAMA_CPP = {
    "method": "llama.cpp has only plain decoding and speculation",
    "beam_width": "llama.cpp has no beam search",
    "rope": "llama.cpp computes RoPE itself",
    "min_tokens": "llama.cpp has no minimum length",
    "forced_tokens": "llama.cpp cannot force the start of an output",
    "thinking": "give the template's own switch to --chat-template-kwargs",
    "thinking_budget": "use --reasoning-budget, which counts in its own way",
    "heal": "llama.cpp has no token healing",
    "depth": "only llama-bench fills the cache first",
    "speculate": "llama.cpp drafts by its own rules, so the speed will differ",
    "workers": "llama-cli is one process",
    "waiting": "set OMP_WAIT_POLICY instead",
}


def in_use(settings: Settings, reasons: Mapping[str, str]) -> list[str]:
    """A sentence for each of these settings that is not at its default."""
    defaults = Settings()
    return [
        f"{name}: {why}"
        for name, why in reasons.items()
        if getattr(settings, name) != getattr(defaults, name)
    ]


def llama_cli(settings: Settings, cpus: list[int], files: Mapping[str, Path] | None = None) -> str:
    """Shell text. `settings` are a trial's resolved ones, and `cpus` where its threads were pinned.

    `files` are the converted checkpoints that it ran, by role.
    """
    result = llama_flags(settings.samplers, settings.context or settings.max_tokens)
    start = starting_flags(settings, cpus, files or {})
    flags = [*start.flags, "--n-predict", str(settings.max_tokens), *["--ignore-eos"] * settings.ignore_eos]
    if settings.system is not None:
        flags += ["--system-prompt", settings.system]
    if settings.template != "raw":
        flags += _template_flags(settings.template_args)
    for stop in settings.stops(chat=settings.template != "raw"):
        flags += ["--reverse-prompt", _escaped(stop)]
    if settings.template == "raw":
        result.lost.append("llama-cli applies the chat template: give the flags to llama-completion -no-cnv")
    lost = [*result.lost, *start.lost, *in_use(settings, LOST_IN_LLAMA_CPP)]
    comments = [f"# Will not carry over: {' '.join(line.split())}\n" for line in lost]
    return "".join(comments) + shlex.join(["llama-cli", *flags, *result.flags]) + "\n"


def _escaped(text: str) -> str:
    """llama-cli reads backslash escapes in a stop string, and none in the system message."""
    return text.replace("\\", "\\\\").replace("\n", "\\n")


def _template_flags(variables: Mapping[str, Any]) -> list[str]:
    flags, rest = ["--jinja"], dict(variables)
    if isinstance(rest.get("enable_thinking"), bool):
        flags += ["--reasoning", _SWITCH[rest.pop("enable_thinking")]]
    return [*flags, "--chat-template-kwargs", json.dumps(rest, ensure_ascii=False)] if rest else flags


def starting_flags(settings: Settings, cpus: list[int], files: Mapping[str, Path]) -> LlamaFlags:
    """What llama-cli and llama-server both take when they start: the models, the context and the threads."""
    result = LlamaFlags()
    for role, model in settings.models().items():
        if role == ADAPTER:
            _add_adapter(result, model.model, settings.lora_scale)
        elif not role.startswith(("method.", JUDGE)):
            _add_model(result, role, model, files.get(role))
    result.flags += ["--flash-attn", _SWITCH[settings.flash_attention]]
    if settings.speculate != "none":
        result.flags += ["--spec-type", _SPECULATION[settings.speculate]]
    for name, flag in _FLAGS.items():
        if (value := getattr(settings, name)) is not None:
            result.flags += [flag, str(value)]
    for flag, kind in zip(("--cache-type-k", "--cache-type-v"), settings.named_cache_types(), strict=True):
        if kind:
            result.flags += [flag, kind]
    if settings.ubatch != BATCH:
        result.flags += [
            "--ubatch-size",
            str(settings.ubatch),
            "--batch-size",
            str(max(BATCH, settings.ubatch)),
        ]
    if settings.cpu_moe:
        result.flags += ["--n-cpu-moe", str(settings.cpu_moe)]
    result.flags += ["--load-mode", "none"] * (not settings.mmap)
    if cpus:
        result.flags += ["--cpu-mask", f"{sum(1 << cpu for cpu in set(cpus)):x}", "--cpu-strict", "1"]
    return result


def _add_adapter(result: LlamaFlags, name: str, scale: float) -> None:
    path = os.path.expanduser(name)
    # llama.cpp splits the flag's value at commas and colons.
    if re.search("[,:]", path) or (not path.lower().endswith(".gguf") and not os.path.isfile(path)):
        path = "LORA.gguf"
        result.lost.append(f"lora: llama.cpp takes only a plain path, so save {name} as {path}")
    result.flags += ["--lora-scaled", f"{path}:{scale}"]


def _add_model(result: LlamaFlags, role: str, settings: ModelSettings, file: Path | None) -> None:
    flag = "--model" if role == MAIN else "--model-draft"
    if file:
        result.flags += [flag, str(file)]
    elif not names_a_gguf(settings.model, settings.revision):
        result.flags += [flag, f"{role.upper()}.gguf"]
        result.lost.append(
            f"{settings.model} is a checkpoint, and its {settings.quant} GGUF is not in the cache here: "
            "run or replay the experiment here, and export it again"
        )
    else:
        try:
            _add_gguf(result, role, flag, locate(settings.model))
        except InputError as error:
            # A path may be meant for another machine. A name of Ollama's means nothing to llama.cpp.
            result.flags += [flag, settings.model]
            if settings.model.startswith(OLLAMA):
                result.lost.append(str(error))


def _add_gguf(result: LlamaFlags, role: str, flag: str, source: Path | HubSource | OllamaSource) -> None:
    if not isinstance(source, HubSource):
        result.flags += [flag, str(ollama.weights(source) if isinstance(source, OllamaSource) else source)]
    elif not source.file:
        name = source.repo if source.tag in (None, "latest") else f"{source.repo}:{source.tag}"
        result.flags += ["--hf-repo" if role == MAIN else "--hf-repo-draft", name]
    elif role == MAIN:
        result.flags += ["--hf-repo", source.repo, "--hf-file", source.file]
    else:
        result.flags += [flag, source.file]
        result.lost.append(f"the draft is on the hub: download {source.file} from {source.repo}")
