"""A LoRA adapter, which a context adds to its model's weights."""

import ctypes
import os
from pathlib import Path

import llama_cpp

from experiments.engine import library
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError, TrialError


def load_adapter(model: Model, name: str, path: Path) -> None:
    """For contexts whose `lora` is `name`. The model frees it, unless `free_adapter` does so first."""
    library.forget_complaints()
    pointer = llama_cpp.llama_adapter_lora_init(model.pointer, os.fsencode(path))
    if not pointer:
        cause = library.complaint().removeprefix("failed to apply lora adapter: ")
        raise InputError(f"lora: {name} is not an adapter for this model ({model.architecture}): {cause}")
    model.adapters[name] = pointer
    if llama_cpp.llama_adapter_get_alora_n_invocation_tokens(pointer):
        free_adapter(model, name)
        raise InputError(f"lora: {name} is an activated LoRA, which must start mid-prompt: use a plain one")


def free_adapter(model: Model, name: str) -> None:
    pointer = model.adapters.pop(name)
    if model.pointer:
        llama_cpp.llama_adapter_lora_free(pointer)


def apply_adapter(context: llama_cpp.llama_context_p, model: Model, settings: ContextSettings) -> None:
    if settings.lora is None:
        return
    adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(model.adapters[settings.lora])
    if llama_cpp.llama_set_adapters_lora(context, adapters, 1, (ctypes.c_float * 1)(settings.lora_scale)):
        raise TrialError(f"llama.cpp did not apply {settings.lora}: {library.complaint()}")
